"""The RGB panorama that view passes read from and write to."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, interpolate

from ..geometry.cameras import Camera
from ..geometry.filters import blank_pictures, clamp_like, edge_fade, groups, look_up, resize, resize_into
from ..geometry.patches import patches, thinned
from ..geometry.projection import extract
from ..geometry.sphere import Sphere
from .blending import release_ramp, without_masked

OVERSAMPLING = 16  # canvas width per unit of focal length: 4096 for 90° views of 512 px
MAX_UPSCALED_WIDTH = 8192
UNCHANGED, PAINTED_OVER = 0.1, 0.25  # a highlight returns in part if its pixel changed by an amount between these
FADE = 0.25  # of the release ramp: the outer eighth of a ring view on each side


def lossless_width(cameras: Sequence[Camera]) -> int:
    """A canvas width at which trips to these cameras and back lose no detail."""
    return min(MAX_UPSCALED_WIDTH, 16 * round(OVERSAMPLING * max(camera.density for camera in cameras) / 16))


def _sized(plane: Tensor, size: torch.Size) -> Tensor:
    return plane if plane.shape == size else interpolate(plane[None, None], size, mode="bilinear")[0, 0]


class Canvas:
    def __init__(self, panorama: Tensor, width: int = 0, *, whole: bool = False) -> None:
        """A copy of a panorama (1, 3, H, W) at another width. With `whole`, a band's edges go on to the poles.

        Models know nothing brighter than white, so an HDR panorama is clipped until `restore_highlights`.
        """
        source, self.source = Sphere.of(panorama), panorama
        self.sphere, self.is_hdr = source.at_width(width or source.width), bool(panorama.amax() > 1)
        height, margin = self.sphere.height, 0
        if whole:
            self.sphere = Sphere.spanning(self.sphere.width)
            margin = (self.sphere.height - height) // 2
        (self.pixels,) = blank_pictures([(1, 3, self.sphere.height, self.sphere.width)])
        end = self.sphere.height - margin
        self.source_rows = slice(margin, end)
        band = resize_into(self.pixels[:, :, self.source_rows], panorama, wraps=True, ceiling=1)
        self.pixels[:, :, :margin], self.pixels[:, :, end:] = band[:, :, :1], band[:, :, -1:]
        self.touched = torch.zeros(self.sphere.height, self.sphere.width, dtype=torch.bool)
        self.unerased = torch.ones(()).expand(self.touched.shape)  # of the source's highlights

    def render(self, cameras: Sequence[Camera]) -> list[Tensor]:
        """One view (3, h, w) per camera."""
        return [view[0] for view in extract(self.pixels, cameras)]

    def sized(self, mask: Tensor) -> Tensor:
        """A mask (h, w) on the canvas's pixels."""
        return _sized(mask.to_dense(), self.touched.shape)

    def erase(self, mask: Tensor) -> None:
        """Replace what a mask (H, W) covers by the colours round it."""
        self.unerased = self.unerased * (1 - mask) if self.is_hdr else self.unerased
        marked = mask.any(1).nonzero()[:, 0]
        rows = slice(max(0, int(marked[0]) - 8), int(marked[-1]) + 9)
        for channels in groups([3 * mask[rows].numel()] * 3):  # filling holds about three copies
            self.pixels[0, channels, rows] = without_masked(self.pixels[0, channels, rows], mask[rows])

    def paint(
        self,
        camera: Camera,
        view: Tensor,
        mask: Tensor | None = None,
        unheld: Tensor | None = None,
        *,
        flat: bool = False,
    ) -> None:
        """Write a view (3, h, w), fading in from its edges but where `unheld` (H, W) is 1.

        No pixel outside the view, or outside the mask (H, W), changes.
        """
        source, peak = thinned(view[None], camera, self.sphere), view.amax()
        for (patch,) in map(dict.values, patches([camera], self.sphere)):
            opacity = (release_ramp(patch.positions, flat=flat) / (1 if flat else FADE)).clamp(max=1)
            if unheld is not None:
                opacity = opacity.maximum(edge_fade(patch.positions) * patch.read(unheld))
            opacity = opacity if mask is None else opacity * patch.read(mask)
            if opacity.any():
                patch.blend(self.pixels, clamp_like(look_up(source, patch.positions), peak), opacity)
                patch.add(self.touched, opacity > 0)

    def restore_highlights(self, *, everywhere: bool = False) -> None:
        """Add the source's light above white, unless what shone there has been painted over."""
        if not self.is_hdr:
            return
        band = self.pixels[0, :, self.source_rows]
        kept = 1 if everywhere else self._unchanged(band).mul_(self.unerased[self.source_rows])
        for channel, source in zip(band, self.source[0], strict=True):
            channel += _sized((source - 1).clamp_(min=0), channel.shape).mul_(kept)

    def _unchanged(self, band: Tensor) -> Tensor:
        """1 where (H, W) the canvas's rows (3, H, W) still show the clipped source, falling to 0 where they do not."""
        change = torch.zeros(band.shape[1:])
        for channel, source in zip(band, self.source[0], strict=True):
            torch.maximum(change, _sized(source.clamp(max=1), channel.shape).sub_(channel).abs_(), out=change)
        return change.sub_(PAINTED_OVER).div_(UNCHANGED - PAINTED_OVER).clamp_(0, 1)

    def finished(self, least_width: int) -> Tensor:
        """The panorama (3, H, W) without its oversampling. If only a part was painted, the rest is the source's."""
        source = Sphere.of(self.source)
        goes_round = self.touched[self.sphere.height // 2].all()
        is_same_span = abs(source.max_pitch - self.sphere.max_pitch) < 1
        if goes_round or not is_same_span or source == self.sphere:
            width = min(self.sphere.width, max(source.width, least_width))
            height = source.height if is_same_span and width == source.width else self.sphere.at_width(width).height
            return resize(self.pixels, width, height, wraps=True)[0]
        touched = adaptive_max_pool2d(self.touched[None].float(), (source.height, source.width)) > 0
        return resize(self.pixels, source.width, source.height, wraps=True).where(touched, self.source)[0]
