"""The one masked view pass: encode, denoise and decode, over a canvas or on its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from ..errors import InputError
from ..geometry.cameras import Camera, Lens
from ..geometry.filters import cell_centres, look_up, resize
from ..geometry.projection import extract
from ..geometry.sphere import Sphere
from ..prompts.places import STREET, place_of, sees_horizon, sphere_labels
from ..prompts.structure import Structure, guides, hints_for, hole_hints
from ..render.scene import Frame
from .backend import Backend, Batch
from .blending import HELD, match_tone, meet_border, release_ramp, without_masked
from .canvas import Canvas
from .noise import SEED_RANGE, Draw, derive_seed
from .panorama import draft_grid
from .passes import BandPass, Pass, ViewPass
from .wrapping import decode_wrapped, encode_wrapped

NEEDS_PLACES = "Make positive with a Street Prompt, which has text for the sky and the ground"
GROUP_PIXELS = 2**23  # of the views that are rendered from the canvas together


def expect(backend: Backend, passes: Sequence[Pass]) -> None:
    """Count the passes' pictures for the progress bar."""
    backend.expect(sum(1 if isinstance(one, BandPass) else len(one.cameras) for one in passes))


def require_text(backend: Backend, passes: Sequence[Pass]) -> None:
    """Refuse views that have no text to go by."""
    cameras = (c for one in passes if isinstance(one, ViewPass) and not one.has_subject for c in one.cameras.values())
    if not backend.places and not all(map(sees_horizon, cameras)):
        raise InputError(f"positive would paint a street into views that have no horizon. {NEEDS_PLACES}.")


def require_hole(structures: Sequence[Structure], passes: Sequence[Pass] = ()) -> None:
    """Refuse an inpainting prompt that none of the passes would use."""
    if len(guides(structures)) < len(structures) and not any(one.inpaints for one in passes):
        raise InputError(
            "structure has an inpaint prompt, but nothing here has a hole to fill. "
            "Connect the Structure Prompt before it, or bypass it."
        )


@dataclass(frozen=True)
class Painter:
    """For one scene of a batch. Its cameras are already at a size that the model takes."""

    backend: Backend
    structures: Sequence[Structure]
    first_seed: int
    scene: int
    view_size: int
    views_at_once: int = 1

    @property
    def seed(self) -> int:
        return (self.first_seed + self.scene) % SEED_RANGE

    @cached_property
    def _labels(self) -> Tensor | None:
        return sphere_labels(self.structures, self.scene)

    def place(self, camera: Camera, *, has_subject: bool = False) -> str:
        """Whose text a view takes."""
        return place_of(camera, self._labels) if self.backend.places and not has_subject else STREET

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
        holes: Tensor | None = None,
        rendered: Sequence[Frame] = (),
    ) -> Tensor:
        """Views (n, 3, h, w) painted over `starts`, or from pure noise if there are none. `release` is by cell."""
        hints = hints_for(self.structures, cameras, self.scene, rendered)
        batch = Batch(cameras, draws, hints, places=[place] * len(cameras))
        if starts:
            pictures = torch.stack(starts).clamp(0, 1)
            batch = self._over(replace(batch, noise_level=level, release=release), pictures, holes)
        return self.backend.decode(self.backend.denoise(batch))

    def _over(self, batch: Batch, pictures: Tensor, holes: Tensor | None) -> Batch:
        """A batch that starts from pictures (n, 3, h, w), with any holes (n, 1, h, w) to inpaint."""
        encode, scale = self.backend.encode, self.backend.family.latent_scale
        latents = encode_wrapped(encode, pictures, scale) if batch.wraps else encode(pictures)
        hints = [*batch.hints, *([] if holes is None else hole_hints(self.structures, pictures, holes))]
        return replace(batch, hints=hints, latents=latents, starts=pictures, holes=holes)

    def run(self, canvas: Canvas, passes: Sequence[Pass], kept: Sequence[Camera] = ()) -> dict[int, Tensor]:
        """Paint the passes in turn. Returns the views of the `kept` cameras, as they were last decoded."""
        raw: dict[int, Tensor] = {}
        for number, one in enumerate(passes):
            if isinstance(one, BandPass):
                self._paint_band(canvas, one, number)
                continue
            for index, view in self._paint_views(canvas, one, number):
                if index < len(kept) and kept[index] == one.cameras[index]:
                    raw[index] = view
        return raw

    def _paint_views(self, canvas: Canvas, one: ViewPass, number: int) -> Iterator[tuple[int, Tensor]]:
        mask, unheld = (None if each is None else canvas.sized(each) for each in (one.mask, one.unheld))
        if mask is not None and one.afresh:
            canvas.erase(mask)
        for cameras in _groups(one.cameras):
            starts = _starts(canvas, cameras, one, mask)
            for chunk, place in self.chunks(cameras, has_subject=one.has_subject):
                lenses = [cameras[index] for index in chunk]
                draws = [Draw(derive_seed(self.seed, number, index)) for index in chunk]
                release = torch.stack([starts[index].release(*self.cells(lenses[0])) for index in chunk])[:, None]
                holes = torch.stack([starts[index].hole() for index in chunk])[:, None] if one.inpaints else None
                pictures = [starts[index].picture for index in chunk]
                views = self.paint(lenses, draws, pictures, one.level, place, release, holes)
                for index, view in zip(chunk, views, strict=True):
                    canvas.paint(cameras[index], starts[index].joined(view), mask, unheld, flat=one.flat)
                    yield index, view

    def _paint_band(self, canvas: Canvas, one: BandPass, number: int) -> None:
        family, mask, sphere = self.backend.family, canvas.sized(one.mask), canvas.sphere
        canvas.erase(mask)
        width = draft_grid(family, self.view_size).width
        margin = max(0, (sphere.height - sphere.width // 4) // 2)
        rows, height = slice(margin, sphere.height - margin), sphere.height - 2 * margin
        size = family.fit(width, width * height / sphere.width)
        band, within = canvas.pixels[:, :, rows], mask[rows]
        lens = Sphere.of(band).resized(*size)
        release = adaptive_avg_pool2d(within[None, None], self.cells(lens))
        hole = (adaptive_avg_pool2d(within[None, None], (lens.height, lens.width)) > 0).float()
        hints, draws = hints_for(self.structures, [lens], self.scene), [Draw(derive_seed(self.seed, number))]
        batch = Batch([lens], draws, hints, release=release, wraps=True)
        batch = self._over(batch, resize(band, *size, wraps=True).clamp(0, 1), hole)
        decoded = decode_wrapped(self.backend.decode, self.backend.denoise(batch))
        painted = resize(decoded, sphere.width, height, wraps=True)
        band.lerp_(meet_border(painted[0], band[0], within), within)


@dataclass(frozen=True)
class _Start:
    """What one view is painted over."""

    picture: Tensor  # (3, h, w)
    mask: Tensor | None  # (h, w)
    unheld: Tensor | None  # (h, w)
    flat: bool

    def release(self, height: int, width: int) -> Tensor:
        """When each cell (height, width) is freed: see `schedule.is_free`."""
        ramp = release_ramp(cell_centres(height, width), flat=self.flat)
        release = ramp / ramp.max()
        if self.unheld is not None:
            release = release.maximum(adaptive_avg_pool2d(self.unheld[None], (height, width))[0])
        if self.mask is not None:
            release = release * adaptive_avg_pool2d(self.mask[None], (height, width))[0]
        return release

    def hole(self) -> Tensor:
        """What an inpainting model fills (h, w): all that is not held to the end."""
        return (self.release(*self.picture.shape[1:]) > HELD).float()

    def joined(self, view: Tensor) -> Tensor:
        """A painted view (3, h, w), made to meet what was held."""
        view = match_tone(view, self.picture, self.release(*view.shape[1:]))
        return view if self.mask is None else meet_border(view, self.picture, self.mask)


def _starts(canvas: Canvas, cameras: dict[int, Camera], one: ViewPass, mask: Tensor | None) -> dict[int, _Start]:
    lenses, starts = list(cameras.values()), {}
    masks = [None] * len(lenses) if mask is None else [seen[0, 0] for seen in extract(mask[None, None], lenses)]
    for (index, camera), picture, own_mask in zip(cameras.items(), canvas.render(lenses), masks, strict=True):
        if one.afresh and own_mask is not None:  # again in the view, where a pole is not pinched
            picture = without_masked(picture, own_mask)
        unheld = None
        if one.unheld is not None:
            unheld = look_up(one.unheld[None, None], canvas.sphere.locate(camera.rays()), "bilinear")[0, 0]
        starts[index] = _Start(picture, own_mask, unheld, one.flat)
    return starts


def _groups(cameras: dict[int, Camera]) -> Iterator[dict[int, Camera]]:
    """A pass may have thousands of views, which must not all be in memory at once."""
    items = list(cameras.items())
    count = max(1, GROUP_PIXELS // max(camera.width * camera.height for camera in cameras.values()))
    return (dict(items[first : first + count]) for first in range(0, len(items), count))
