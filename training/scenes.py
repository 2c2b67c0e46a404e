"""A data set as whole scenes: a panorama and a rig's views, with their latents cached on disk."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import datasets
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import interpolate

from streetdiff_core.diffusers_backend.models import Parts
from streetdiff_core.errors import InputError
from streetdiff_core.files import write_tensors
from streetdiff_core.geometry.cameras import Lens
from streetdiff_core.geometry.filters import resize
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import Rig
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.pictures import to_tensor
from streetdiff_core.prompts.structure import Render
from streetdiff_core.sampling.joint import Ensemble
from streetdiff_core.sampling.panorama import panorama_beside
from streetdiff_core.sampling.wrapping import encode_wrapped

from .data import LAYERS, PASSES_KEPT, read_rows


@dataclass(frozen=True)
class Layer:
    """One kind of picture of a scene, or its latents. It serves a Structure as its source."""

    panorama: Tensor  # (1, C, H, W)
    views: Tensor  # (N, C, h, w)
    kind: str = ""
    scenes = 1

    def hints(self, lenses: Sequence[Lens], _scene: int, _render: Render) -> tuple[Tensor, Tensor]:
        pictures = self.panorama if isinstance(lenses[0], Sphere) else self.views
        return pictures, torch.ones_like(pictures[:, :1])

    def labels(self, _sphere: Sphere, _scene: int) -> None:
        return None

    def turned(self, share: float) -> "Layer":
        """With the panorama alone turned by a share of the circle."""
        return replace(self, panorama=self.panorama.roll(round(share * self.panorama.shape[-1]), -1))


class Scenes:
    def __init__(
        self, folder: Path, parts: Parts, size: int = 0, contours: str = "lines", split: str = "train"
    ) -> None:
        """Views are brought to the area of a square of `size`, by default the model's own, and panoramas to match."""
        self.rows, self.parts, family = read_rows(folder, split), parts, parts.family
        if contours not in self.rows.column_names:
            raise InputError(f"--contours: {folder} has no {contours}. Leave the option out.")
        self.layers = {"segmentation": "segmentation", "contour": contours}  # by kind of hint
        cameras = self.rows.data["camera"].to_pylist()
        by_scene: dict[str, list[int]] = {}
        for row, scene in enumerate(self.rows.data["scene"].to_pylist()):
            by_scene.setdefault(scene, []).append(row)
        self.scenes = [sorted(rows, key=lambda row: cameras[row] is not None) for rows in by_scene.values()]
        panorama, *views = layout = [cameras[row] for row in self.scenes[0]]
        is_alike = all([cameras[row] for row in rows] == layout for rows in self.scenes)
        rig = tuple(Rig.from_json(view).cameras[0] for view in views if view)
        if panorama or not all(views) or not is_alike or len({(c.width, c.height) for c in rig}) != 1:
            raise InputError(
                f"--data: each scene in {folder} must have one panorama and the same, equally sized cameras. "
                "`training.prepare` and `training.render_streets --ring` make such sets."
            )
        self.rig, size = Rig(rig), size or family.view_size
        self.ensemble = Ensemble(family, self.rig, panorama_beside(family, size), size)
        self.cache = Path(datasets.config.HF_DATASETS_CACHE) / "streetdiff_latents" / self._fingerprint()
        self.pictures = lru_cache(PASSES_KEPT * len(LAYERS))(self._pictures)

    def __len__(self) -> int:
        return len(self.scenes)

    def captions(self, scene: int) -> list[str]:
        """The panorama's, then each view's."""
        return [self.rows.data["caption"][row].as_py() or "" for row in self.scenes[scene]]

    def hints(self, scene: int, kind: str) -> Layer:
        return replace(self.pictures(scene, self.layers[kind]), kind=kind)

    def read(self, scene: int, kinds: Iterable[str]) -> None:
        """Decode ahead what these hints and the latents will need."""
        for layer in [*map(self.layers.__getitem__, kinds), *["image"] * (not self._latents_file(scene).exists())]:
            self.pictures(scene, layer)

    def _latents_file(self, scene: int) -> Path:
        return self.cache / f"{scene}.safetensors"

    def latents(self, scene: int) -> Layer:
        if not (path := self._latents_file(scene)).exists():
            pictures = self.pictures(scene, "image")
            panorama = encode_wrapped(self._encode, pictures.panorama, self.parts.family.latent_scale)
            write_tensors({"panorama": panorama, "views": self._encode(pictures.views)}, {}, path, shared=True)
        stored = {name: x.to(self.parts.unet.device, torch.float32) for name, x in load_file(path).items()}
        return Layer(stored["panorama"], stored["views"])

    def _pictures(self, scene: int, layer: str) -> Layer:
        panorama, *others = map(to_tensor, self.rows.select_columns(layer)[self.scenes[scene]][layer])
        views, camera, is_labels = torch.stack(others), self.ensemble.cameras[0], layer == "segmentation"
        if is_labels:
            views = interpolate(views, (camera.height, camera.width), mode="nearest-exact")
        (band,) = extract(panorama[None], self.ensemble.branches[0], nearest=is_labels)
        return Layer(band, resize(views, camera.width, camera.height))

    @torch.no_grad()
    def _encode(self, pictures: Tensor) -> Tensor:
        device = self.parts.unet.device
        with torch.autocast(device.type, enabled=False):
            return torch.cat([self.parts.encode(2 * one.to(device) - 1).half().cpu() for one in pictures.split(1)])

    def _fingerprint(self) -> str:
        """It changes with the data, the sizes and the autoencoder."""
        probe = self._encode(torch.linspace(0, 1, 3 * 32 * 32).view(1, 3, 32, 32))
        return hashlib.sha256(
            repr((self.rows.cache_files, self.ensemble.branches, probe.tolist())).encode()
        ).hexdigest()[:24]
