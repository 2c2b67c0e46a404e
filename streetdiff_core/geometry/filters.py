"""Resizing, filtering and lookup of pictures (B, C, H, W)."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate, pad

# Filters cut a little above the target's Nyquist rate, so that all the detail which it can hold arrives.
HEADROOM = 1.25
LOBES = 4
EDGE_FADE = 0.05
TILE = 32  # rows or columns that one matrix product filters
BLOCK_PIXELS = 2**18  # worked on at a time, so that temporaries stay in the processor's cache
STRIP_PIXELS = 2**22  # worked on at a time, where each part has a cost of its own
LARGE_PIXELS = 2**25  # an 8K sphere, 400 MB: more than this is never copied whole
SHRINK_RATIO = 0.12  # below it, a prefilter shrinks the pictures first


def blank(*shape: int) -> Tensor:
    """Memory for a large picture. NumPy asks for huge pages, which halve the time of filling it."""
    return torch.from_numpy(np.empty(shape, np.float32))


def blank_pictures(shapes: Sequence[tuple[int, ...]], *, delivered: bool = False) -> list[Tensor]:
    """Memory for batches (B, C, h, w). Those of one shape lie scene after scene, so `stacked` need not copy them.

    Large ones, and those that are `delivered` as they are, keep each pixel's channels together, as front ends do.
    Others keep them apart, which is faster to work on.
    """
    is_interleaved = delivered or sum(scenes * h * w for scenes, _, h, w in shapes) > LARGE_PIXELS

    def alike(count: int, scenes: int, channels: int, *size: int) -> list[Tensor]:
        if is_interleaved:
            block = blank(scenes, count, *size, channels).movedim(-1, 2)
        else:
            block = blank(scenes, count, channels, *size)
        return [block[:, number] for number in range(count)]

    return alike(len(shapes), *shapes[0]) if len(set(shapes)) == 1 else [alike(1, *shape)[0] for shape in shapes]


def stacked(pictures: Sequence[Tensor]) -> Tensor:
    """Pictures of one shape as a batch, to be read only: it shares their memory if they lie evenly spaced in it."""
    first, shape = pictures[0], (len(pictures), *pictures[0].shape)
    homes = {(picture.untyped_storage().data_ptr(), picture.stride()) for picture in pictures}
    steps = set(np.diff([picture.storage_offset() for picture in pictures]).tolist()) or {first.numel()}
    if len(homes) == len(steps) == 1 and min(steps) > 0:
        return first.as_strided(shape, (min(steps), *first.stride()))
    return torch.stack(list(pictures), out=blank(*shape))


def row_blocks(rows: slice, width: int, pixels: int = BLOCK_PIXELS) -> list[slice]:
    step = max(1, pixels // max(1, width))
    return [slice(top, min(top + step, rows.stop)) for top in range(rows.start, rows.stop, step)]


def strips(height: int, width: int) -> list[slice]:
    return row_blocks(slice(0, height), width, STRIP_PIXELS)


def bands(rows: slice, width: int) -> list[slice]:
    """As few parts as may each be copied."""
    return row_blocks(rows, width, LARGE_PIXELS)


def groups(pixels: Sequence[int]) -> Iterator[slice]:
    """Runs of pictures, given their pixel counts, that may be copied together."""
    first = 0
    for number in range(1, len(pixels)):
        if sum(pixels[first : number + 1]) > LARGE_PIXELS:
            yield slice(first, number)
            first = number
    yield slice(first, len(pixels))


def by_strips(local: Callable[..., Tensor], *pictures: Tensor, reach: int = 0) -> Tensor:
    """A function of pictures (..., H, W) that looks no further than `reach` rows, without its large temporaries."""
    parts = []
    for rows in strips(*pictures[0].shape[-2:]):
        top = max(0, rows.start - reach)
        part = local(*(picture[..., top : rows.stop + reach, :] for picture in pictures))
        parts.append(part[..., rows.start - top : rows.stop - top, :])
    return torch.cat(parts, -2)


def wrap_columns(picture: Tensor, margin: int) -> Tensor:
    """(..., W) to (..., W + 2 * margin), continued round the back."""
    return torch.cat([picture[..., -margin:], picture, picture[..., :margin]], -1) if margin else picture


def clamp_like(result: Tensor, source: Tensor) -> Tensor:
    """Remove a sharp filter's overshoot past black and white, in place. An HDR source keeps its range."""
    return result.clamp_(0, max(1, float(source.amax())))


def resize(pictures: Tensor, width: int, height: int, *, wraps: bool = False) -> Tensor:
    if pictures.shape[-2:] == (height, width):
        return pictures
    if _is_small(pictures, width, height):
        return clamp_like(_resampled(pictures, width, height, wraps), pictures)
    (result,) = blank_pictures([(*pictures.shape[:2], height, width)])
    return resize_into(result, pictures, wraps=wraps)


def resize_into(result: Tensor, pictures: Tensor, *, wraps: bool, ceiling: float = math.inf) -> Tensor:
    """Fill `result` with the pictures at its size. Values above `ceiling` are clipped first."""
    height, width = result.shape[2:]
    if pictures.shape == result.shape:
        return result.copy_(pictures).clamp_(max=ceiling)
    if _is_small(pictures, width, height):
        result.copy_(_resampled(pictures.clamp(max=ceiling), width, height, wraps))
    else:
        for scene, channel in np.ndindex(*pictures.shape[:2]):
            _resample_plane(result[scene, channel], pictures[scene, channel], wraps, ceiling)
    return clamp_like(result, pictures.amax().clamp(max=ceiling))


def _is_small(pictures: Tensor, width: int, height: int) -> bool:
    """Whether resizing in one call is safe. It holds several copies."""
    return 2 * len(pictures) * max(pictures[0, 0].numel(), width * height) <= LARGE_PIXELS


def _resampled(pictures: Tensor, width: int, height: int, wraps: bool) -> Tensor:
    margin = cropped = 0
    if wraps:  # the margin must be a whole number of pixels at both sizes
        shared = math.gcd(pictures.shape[-1], width)
        units = math.ceil(3 * shared / min(pictures.shape[-1], width))
        margin, cropped = units * pictures.shape[-1] // shared, units * width // shared
    wide = interpolate(wrap_columns(pictures, margin), (height, width + 2 * cropped), mode="bicubic", antialias=True)
    return wide[..., cropped : cropped + width]


def _resample_plane(result: Tensor, plane: Tensor, wraps: bool, ceiling: float) -> None:
    """One channel (H, W) into another (h, w): across, and then down."""
    across = blank(len(plane), result.shape[1])
    _resample_rows(across, plane, wraps, ceiling)
    _resample_rows(result.T, across.T, wraps=False, ceiling=math.inf)


def _resample_rows(result: Tensor, plane: Tensor, wraps: bool, ceiling: float) -> None:
    """(H, W) into (H, w), a strip at a time."""
    for rows in strips(len(plane), max(result.shape[1], plane.shape[1])):
        strip = plane[None, None, rows].clamp(max=ceiling)
        result[rows] = _resampled(strip, result.shape[1], strip.shape[2], wraps)[0, 0]


def prefilter(pictures: Tensor, ratio: float, *, wraps: bool) -> Tensor:
    """Remove what would alias when sampled at `ratio` times the pictures' density. The result may be smaller."""
    if ratio < SHRINK_RATIO:
        height, width = (max(8, round(2 * ratio * side)) for side in pictures.shape[-2:])
        ratio *= pictures.shape[-1] / width
        pictures = resize(pictures, width, height, wraps=wraps)
    cutoff = HEADROOM * ratio
    if cutoff > 0.95:
        return pictures
    return _convolved(pictures, _lanczos_band(cutoff, min(int(LOBES / cutoff), pictures.shape[-1])), wraps)


def _lanczos_band(cutoff: float, radius: int) -> Tensor:
    """The matrix (TILE, TILE + 2 * radius) that filters a run of pixels, given a margin."""
    offsets = torch.arange(-radius, TILE + radius) - torch.arange(TILE)[:, None]
    weights = (offsets * cutoff).sinc() * (offsets * cutoff / LOBES).sinc() * (offsets.abs() <= radius)
    return weights / weights.sum(1, keepdim=True)


def _convolved(pictures: Tensor, band: Tensor, wraps: bool) -> Tensor:
    """Down and then across. On a CPU, these matrix products are over ten times as fast as conv2d."""
    (height, width), radius, result = pictures.shape[2:], (band.shape[1] - TILE) // 2, blank(*pictures.shape)
    for top in range(0, height, TILE):
        first = max(0, top - radius)  # index_select would copy all of a picture that is not contiguous
        rows = torch.arange(top - radius, top + TILE + radius).clamp(0, height - 1) - first
        down = band @ pictures[:, :, first : top + TILE + radius].index_select(2, rows)
        wide = wrap_columns(down, radius) if wraps else pad(down, (radius, radius, 0, 0), "replicate")
        runs = pad(wide, (0, -width % TILE)).unfold(3, band.shape[1], TILE).contiguous()
        result[:, :, top : top + TILE] = (runs @ band.T).flatten(3)[:, :, : height - top, :width]
    return result


def look_up(pictures: Tensor, positions: Tensor, mode: str = "bicubic", beyond: str = "border") -> Tensor:
    """Values (B, C, h, w) at positions (h, w, 2) from -1 to 1. Past an edge lies its "border", or "zeros"."""
    # On a CPU, grid_sample spreads only its batch over threads.
    parts = math.gcd(positions.shape[0] * positions.shape[1], torch.get_num_threads())
    grids = positions.to(pictures).reshape(parts, 1, -1, 2)
    sampled = [grid_sample(p.expand(parts, -1, -1, -1), grids, mode, beyond, align_corners=False) for p in pictures]
    return torch.stack([part.transpose(0, 1) for part in sampled]).view(*pictures.shape[:2], *positions.shape[:2])


def pair(x: Tensor, y: Tensor) -> Tensor:
    """Positions (..., 2) from broadcastable parts; several times faster than stacking them."""
    return torch.view_as_real(torch.complex(x, y))


def cell_centres(height: int, width: int) -> Tensor:
    """(height, width, 2) from -1 to 1."""
    across, down = ((2 * torch.arange(count) + 1) / count - 1 for count in (width, height))
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), -1)


def nearest_known(known: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each pixel of a mask (H, W), the row and column of the nearest one that is set."""
    return tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))


def off_centre(positions: Tensor) -> Tensor:
    """For positions (..., 2): 0 at a picture's centre, and 1 all along its edges."""
    return torch.maximum(*positions.abs().unbind(-1))


def edge_fade(positions: Tensor) -> Tensor:
    """For positions (..., 2): 1 in a picture, falling to 0 over its last few pixels."""
    return ((1 + 1e-5 - off_centre(positions)) / EDGE_FADE).clamp(0, 1)


def is_inside(positions: Tensor) -> Tensor:
    return off_centre(positions) <= 1 + 1e-6
