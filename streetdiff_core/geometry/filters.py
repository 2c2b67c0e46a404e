"""Resizing, filtering and lookup of pictures (B, C, H, W)."""

import math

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


def blank(*shape: int) -> Tensor:
    """Memory for a large picture. NumPy asks for huge pages, which halve the time of filling it."""
    return torch.from_numpy(np.empty(shape, np.float32))


def row_blocks(rows: slice, width: int) -> list[slice]:
    step = max(1, BLOCK_PIXELS // max(1, width))
    return [slice(top, min(top + step, rows.stop)) for top in range(rows.start, rows.stop, step)]


def wrap_columns(picture: Tensor, margin: int) -> Tensor:
    """(..., W) to (..., W + 2 * margin), continued round the back."""
    return torch.cat([picture[..., -margin:], picture, picture[..., :margin]], -1) if margin else picture


def clamp_like(result: Tensor, source: Tensor) -> Tensor:
    """Remove a sharp filter's overshoot past black and white, in place. An HDR source keeps its range."""
    return result.clamp_(0, max(1, float(source.amax())))


def resize(pictures: Tensor, width: int, height: int, *, wraps: bool = False) -> Tensor:
    if pictures.shape[-2:] == (height, width):
        return pictures
    margin = cropped = 0
    if wraps:  # the margin must be a whole number of pixels at both sizes
        shared = math.gcd(pictures.shape[-1], width)
        units = math.ceil(3 * shared / min(pictures.shape[-1], width))
        margin, cropped = units * pictures.shape[-1] // shared, units * width // shared
    wide = interpolate(wrap_columns(pictures, margin), (height, width + 2 * cropped), mode="bicubic", antialias=True)
    return clamp_like(wide[..., cropped : cropped + width], pictures)


def prefilter(pictures: Tensor, ratio: float, *, wraps: bool) -> Tensor:
    """Remove what would alias when sampled at `ratio` times the pictures' density. The result may be smaller."""
    if ratio < 0.12:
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
        down = band @ pictures.index_select(2, torch.arange(top - radius, top + TILE + radius).clamp(0, height - 1))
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
