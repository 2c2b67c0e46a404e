"""The one masked view pass: encode, denoise and decode, over a canvas or on its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from ..geometry.cameras import Camera, Lens
from ..geometry.filters import cell_centres, resize
from ..geometry.projection import extract
from ..geometry.sphere import Sphere
from ..prompts.places import STREET, place_of, pole_of
from ..prompts.structure import Structure, hints_for
from .backend import Backend, Batch
from .blending import match_tone, meet_border, release_ramp, without_masked
from .canvas import Canvas
from .noise import Draw, derive_seed
from .panorama import panorama_beside
from .passes import BandPass, ViewPass
from .wrapping import decode_wrapped, encode_wrapped


@dataclass(frozen=True)
class Painter:
    """For one scene of a batch. Its cameras are already at a size that the model takes."""

    backend: Backend
    structures: Sequence[Structure]
    scene: int
    labels: Tensor | None  # see `sphere_labels`
    views_at_once: int = 1

    def place(self, camera: Camera, *, has_subject: bool = False) -> str:
        if not self.backend.places:
            return STREET
        return pole_of(camera) if has_subject else place_of(camera, self.labels)

    def cells(self, lens: Lens) -> tuple[int, int]:
        return lens.height // self.backend.family.latent_scale, lens.width // self.backend.family.latent_scale

    def chunks(self, cameras: dict[int, Camera], *, has_subject: bool = False) -> Iterator[tuple[list[int], str]]:
        """A few cameras at a time that share a size and a text."""
        alike: dict[tuple[int, int, str], list[int]] = {}
        for index, camera in cameras.items():
            place = self.place(camera, has_subject=has_subject)
            alike.setdefault((camera.width, camera.height, place), []).append(index)
        for (_, _, place), members in alike.items():
            for first in range(0, len(members), self.views_at_once):
                yield members[first : first + self.views_at_once], place

    def paint(
        self,
        cameras: list[Camera],
        draws: list[Draw],
        starts: list[Tensor],
        level: float,
        place: str,
        release: Tensor | None = None,
    ) -> Tensor:
        """Views (n, 3, h, w) painted over `starts`, or from pure noise if there are none. `release` is by cell."""
        latents = self.backend.encode(torch.stack(starts).clamp(0, 1)) if starts else None
        hints = hints_for(self.structures, cameras, self.scene)
        batch = Batch(cameras, draws, hints, latents, level if starts else 1, release, place=place)
        return self.backend.decode(self.backend.denoise(batch))

    def paint_views(self, canvas: Canvas, one: ViewPass, seed: tuple[int, ...]) -> dict[int, Tensor]:
        """Returns the views as decoded."""
        cameras, mask = list(one.cameras.values()), None if one.mask is None else canvas.sized(one.mask)
        if mask is not None and one.afresh:
            canvas.erase(mask)
        before, masks = dict(zip(one.cameras, canvas.render(cameras), strict=True)), {}
        if mask is not None:
            masks = {i: seen[0, 0] for i, seen in zip(one.cameras, extract(mask[None, None], cameras), strict=True)}
        if one.afresh:  # again in the view, where a pole is not pinched
            before = {index: without_masked(view, masks[index]) for index, view in before.items()}

        def release(index: int, height: int, width: int) -> Tensor:
            ramp = release_ramp(cell_centres(height, width), flat=one.flat)
            return ramp / ramp.max() * (adaptive_avg_pool2d(masks[index][None], (height, width))[0] if masks else 1)

        raw: dict[int, Tensor] = {}
        for chunk, place in self.chunks(one.cameras, has_subject=one.has_subject):
            lenses, draws = [one.cameras[i] for i in chunk], [Draw(derive_seed(*seed, i)) for i in chunk]
            by_cell = torch.stack([release(i, *self.cells(lenses[0])) for i in chunk])[:, None]
            views = self.paint(lenses, draws, [before[i] for i in chunk], one.level, place, by_cell)
            raw.update(zip(chunk, views, strict=True))
        for index, camera in one.cameras.items():
            view = match_tone(raw[index], before[index], release(index, camera.height, camera.width))
            view = meet_border(view, before[index], masks[index]) if masks else view
            canvas.paint(camera, view, mask, flat=one.flat)
        return raw

    def paint_band(self, canvas: Canvas, one: BandPass, view_size: int, seed: tuple[int, ...]) -> None:
        family, mask, sphere = self.backend.family, canvas.sized(one.mask), canvas.sphere
        canvas.erase(mask)
        default = panorama_beside(family, view_size)
        margin = max(0, (sphere.height - sphere.width // 4) // 2)
        rows, height = slice(margin, sphere.height - margin), sphere.height - 2 * margin
        size = family.fit(default.width, default.width * height / sphere.width)
        band, within = canvas.pixels[:, :, rows], mask[rows]
        lens = Sphere.of(band).resized(*size)
        latents = encode_wrapped(self.backend.encode, resize(band, *size, wraps=True).clamp(0, 1), family.latent_scale)
        release = adaptive_avg_pool2d(within[None, None], self.cells(lens))
        hints = hints_for(self.structures, [lens], self.scene)
        batch = Batch([lens], [Draw(derive_seed(*seed))], hints, latents, 1, release, wraps=True)
        painted = resize(
            decode_wrapped(self.backend.decode, self.backend.denoise(batch)), sphere.width, height, wraps=True
        )
        band.lerp_(meet_border(painted[0], band[0], within), within)
