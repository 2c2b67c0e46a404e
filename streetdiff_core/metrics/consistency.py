"""Seams, detail and agreement. Blur flatters seams and agreement, so always report detail beside them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations, product

import torch
from torch import Tensor

from ..geometry.cameras import Camera
from ..geometry.filters import look_up, off_centre, row_blocks, wrap_columns
from ..geometry.rigs import Rig, cube
from ..geometry.stops import at_first_stop
from ..render.transfer import Painted

CENTRAL_DEGREES = 22.5
SHARED_PART = 0.98  # of a view, from its centre: the rest is too near the edge to look up
PROBE_SIZE = 48


def psnr(error: Tensor) -> float:
    return _decibels(error.square().mean())


def _decibels(mean_square: Tensor) -> float:
    return float(-10 * mean_square.clamp(min=1e-12).log10())


def _mean_square(parts: Iterable[Tensor]) -> Tensor:
    """Over values that come a few at a time; NaN if there are none."""
    total, count = torch.zeros((), dtype=torch.float64), 0
    for part in parts:
        total, count = total + float(part.square().sum()), count + part.numel()
    return total / count


def _rows_of(picture: Tensor) -> list[slice]:
    return row_blocks(slice(0, picture.shape[-2]), picture.shape[-1])


def _columns_after(headings: Sequence[float], width: int) -> Tensor:
    return ((torch.tensor(headings) / 360 + 0.5) * width).round().long() % width


def column_steps(panorama: Tensor) -> Tensor:
    """The colour step (W,) into each column of a panorama (..., H, W), summed down it."""
    steps = panorama.new_zeros(panorama.shape[-1])
    for rows in _rows_of(panorama):  # a list of small sums would keep the heap from reusing each block's memory
        block = panorama[..., rows, :]
        steps += (block - block.roll(1, -1)).abs_().flatten(0, -2).sum(0)
    return steps


def step_ratio(steps: Tensor, headings: Sequence[float] = (180,)) -> float:
    """The mean of the steps (W,) at `headings`, over the mean of all."""
    return float(steps[_columns_after(headings, len(steps))].mean() / steps.mean().clamp(min=1e-12))


def seam_ratio(panorama: Tensor, headings: Sequence[float] = (180,)) -> float:
    """The mean colour step across the joins at `headings`, over the mean step between any neighbouring columns."""
    return step_ratio(column_steps(panorama), headings)


def cube_edge_ratios(faces: Sequence[Tensor]) -> dict[str, float]:
    """The seam ratio on each of the twelve edges of a cubemap's faces (C, s, s), in the `cube` rig's order."""
    cameras, ratios = cube(side := faces[0].shape[-1]).cameras, dict[str, list[float]]()
    axes = torch.stack([camera.rotation[:, 2] for camera in cameras])
    for face, camera in zip(faces, cameras, strict=True):
        beyond = camera.reframed(side + 2, side + 2).rays()
        for axis, end in product((0, 1), (0, -1)):
            rays = beyond.select(axis, end)[None, 1:-1]
            other = int((axes @ rays.mean((0, 1))).argmax())
            across = look_up(faces[other][None], cameras[other].locate(rays), "nearest")[0, :, 0] - face.select(
                axis + 1, end
            )
            steps = [float(across.abs().mean()), float(face.diff(dim=axis + 1).abs().mean())]
            ratios.setdefault("-".join(sorted((camera.name, cameras[other].name))), []).extend(steps)
    return {edge: (a + c) / max(b + d, 1e-12) for edge, (a, b, c, d) in ratios.items()}


def laplacian(pictures: Tensor) -> Tensor:
    """(..., H, W) to (..., H - 2, W - 2)."""
    return pictures.diff(n=2, dim=-1)[..., 1:-1, :] + pictures.diff(n=2, dim=-2)[..., 1:-1]


def join_detail(panorama: Tensor, headings: Sequence[float] = (180,)) -> float:
    """Laplacian RMS within 2° of the joins, over that from 2° to 6° away. A cross-fade lowers it."""
    energy = laplacian(wrap_columns(panorama, 1)).square().flatten(0, -2).mean(0)
    reach = max(1, round(len(energy) / 180))
    near = energy[(_columns_after(headings, len(energy))[:, None] + torch.arange(-3 * reach, 3 * reach)) % len(energy)]
    left, at, right = near.mean(0).view(3, -1).mean(1)
    return float((2 * at / (left + right).clamp(min=1e-12)).sqrt())


def detail(views: Iterable[Tensor], rig: Rig) -> float:
    """Laplacian RMS over the central 45° of each view (C, h, w), across and down. NaN if one has no pixels there."""
    energies = [_mean_square(parts) for parts in map(_central_laplacian, views, rig.cameras)]
    return float(torch.stack(energies).mean().sqrt())


def _central_laplacian(view: Tensor, camera: Camera) -> Iterator[Tensor]:
    height, width = view.shape[-2:]
    camera = camera.resized(width, height)
    for rows in row_blocks(slice(1, height - 1), width):
        rays = camera.rays(rows)[:, 1:-1] @ camera.rotation
        central = torch.atan2(off_centre(rays[..., :2]), rays[..., 2]).rad2deg() <= CENTRAL_DEGREES
        if central.any():
            yield laplacian(view[:, rows.start - 1 : rows.stop + 1])[:, central]


def edge_match(views: Sequence[Tensor], references: Sequence[Tensor]) -> float:
    """How well edges fall where the references have theirs, whatever the colours: a correlation, 1 at best."""

    def edges(pictures: Sequence[Tensor]) -> Tensor:
        stack = torch.stack(list(pictures))
        return (stack.diff(dim=-1)[..., 1:, :].abs() + stack.diff(dim=-2)[..., 1:].abs()).mean(1).flatten()

    return float(torch.stack([edges(views), edges(references)]).corrcoef()[0, 1])


def shared_surface_psnr(pairs: Iterable[tuple[Painted, Painted]]) -> float:
    """Between views from different places, over the surfaces that the first shows about as sharply as the second."""
    errors = []
    for first, second in pairs:
        colours, sharpness = first.seen_from(second.frame)
        errors.append((colours - second.picture)[:, sharpness > 0.5])
    return psnr(torch.cat(errors, 1))


@lru_cache(maxsize=8)
def overlapping_pairs(rig: Rig) -> tuple[tuple[int, int], ...]:
    """The numbers of cameras at one stop that see the same directions, each pair in its order round the rig."""
    probes = torch.stack([camera.resized(PROBE_SIZE, PROBE_SIZE).rays() for camera in rig.cameras])
    sees = torch.stack([(off_centre(camera.locate(probes)) < 1).flatten(1).any(1) for camera in rig.cameras])
    overlaps = (sees | sees.T).tolist()
    pairs = [(a, b) for a, b in combinations(range(len(rig)), 2) if overlaps[a][b] and _share_a_stop(rig, a, b)]
    return tuple((a, b) if 2 * (b - a) <= len(rig) else (b, a) for a, b in pairs)


def _share_a_stop(rig: Rig, first: int, second: int) -> bool:
    return len(at_first_stop(Rig((rig.cameras[first], rig.cameras[second])))) == 2


def overlap_psnr(views: Sequence[Tensor], rig: Rig) -> float:
    """Between views (C, h, w) from one stop, where they see the same directions. NaN if they nowhere do."""
    errors = (
        error
        for a, b in overlapping_pairs(rig)
        for error in _disagreement(views[a], rig.cameras[a], views[b], rig.cameras[b])
    )
    return _decibels(_mean_square(errors))


def _disagreement(view: Tensor, camera: Camera, other: Tensor, other_camera: Camera) -> Iterator[Tensor]:
    """Another view's colours less this one's (C, n), at this one's pixels."""
    camera = camera.resized(view.shape[-1], view.shape[-2])
    for rows in _rows_of(view):
        positions = other_camera.locate(camera.rays(rows))
        if (shared := off_centre(positions) < SHARED_PART).any():
            yield (look_up(other[None], positions)[0] - view[:, rows])[:, shared]


def at_real_detail(overlap: float, detail_share: float) -> float:
    """Overlap PSNR as if the views were scaled up to real ones' detail. Blur and haze do not raise it."""
    return overlap + 20 * math.log10(min(1, max(detail_share, 1e-9)))
