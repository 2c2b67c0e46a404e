"""Exact visibility for rays that share an origin.

Rays go in square tiles. A primitive meets only the tiles whose cone it can touch, and those pairs are tested in bulk.
"""

from collections.abc import Callable, Iterator
from itertools import chain

import torch
from einops import rearrange
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..mesh.mesh import Mesh

RAYS_PER_BLOCK, RAYS_PER_CHUNK = 2**20, 2**17
INDEX_BITS = 32
LAYER_LIFT = 1e-5  # relative; far above rounding error, far below a pixel's depth
_Pairs = Iterator[tuple[Tensor, Tensor]]
# Tile axes (T, 3) and spreads (T,) to index pairs; tiles (N, 3, R) and candidates (N,) to nearness (N, R) and number.
_Tests = tuple[Callable[[Tensor, Tensor], _Pairs], Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]]


def cast(mesh: Mesh, origin: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest primitive (H, W) and its distance (H, W; infinite for sky) along unit rays (H, W, 3)."""
    tile, tests = 8 if rays[..., 0].numel() <= 2**18 else 16, (_quad_tests(mesh, origin), _ball_tests(mesh, origin))
    blocks = rays.split(tile * max(1, RAYS_PER_BLOCK // tile // rays.shape[1]))
    primitives, distances = zip(*(_cast_tiles(mesh, tests, block, tile) for block in blocks), strict=True)
    return torch.cat(primitives), torch.cat(distances)


def _cast_tiles(mesh: Mesh, tests: tuple[_Tests, ...], rays: Tensor, tile: int) -> tuple[Tensor, Tensor]:
    height, width = rays.shape[:2]
    padded = pad(rays.permute(2, 0, 1), (0, -width % tile, 0, -height % tile), mode="replicate")
    tiles = rearrange(padded, "c (h i) (w j) -> (h w) c (i j)", i=tile, j=tile).contiguous()
    axes = normalize(tiles.mean(2), dim=1)
    spreads = (tiles - axes[..., None]).square().sum(1).amax(1).sqrt() + 1e-6

    # Nearness (1 / distance) is positive, so its bits sort as integers; the low bits carry the primitive.
    best = torch.full((len(tiles), tile * tile), len(mesh.surfaces) - 1)
    for pairs, nearness in tests:
        batches = (torch.stack(found).split(RAYS_PER_CHUNK // tile**2, 1) for found in pairs(axes, spreads))
        for t, p in chain.from_iterable(batches):
            near, number = nearness(tiles[t], p)
            keys = (near.view(torch.int32).long() << INDEX_BITS) | number[:, None]
            best.scatter_reduce_(0, t[:, None].expand_as(keys), keys, "amax")

    best = rearrange(best, "(h w) (i j) -> (h i) (w j)", i=tile, w=padded.shape[2] // tile)[:height, :width]
    primitive = best & (2**INDEX_BITS - 1)
    lift = pad(1 + LAYER_LIFT * mesh.layers, (0, len(mesh.balls) + 1), value=1)
    return primitive, lift[primitive] / (best >> INDEX_BITS).int().view(torch.float32)


def _overlapping(axes: Tensor, spreads: Tensor, centres: Tensor, radii: Tensor) -> _Pairs:
    """Index pairs of tiles and primitives whose caps on the unit sphere overlap; sizes are chord lengths."""
    for chunk in torch.arange(len(axes)).split(256):
        own, reach = axes[chunk], spreads[chunk].max() + radii
        middle = own.mean(0)
        near = ((centres - middle).norm(dim=1) <= reach + (own - middle).norm(dim=1).max() + 1e-3).nonzero()[:, 0]
        tiles, primitives = (own @ centres[near].T >= 1 - reach[near].square() / 2 - 1e-6).nonzero(as_tuple=True)
        yield chunk[tiles], near[primitives]


def _quad_tests(mesh: Mesh, origin: Tensor) -> _Tests:
    offsets = ((mesh.quads[:, 0] - origin) * mesh.normals).sum(1)
    facing = (offsets < -1e-6).nonzero()[:, 0]
    corners = mesh.quads[facing].double() - origin
    edges = normalize(torch.cross(corners.roll(-1, 1), corners, dim=2), dim=2).float()  # inward planes
    edges[(corners.roll(-1, 1) == corners).all(2)] = 0
    lift = 1 + LAYER_LIFT * mesh.layers[facing]
    planes = torch.cat([edges, (mesh.normals[facing] / offsets[facing, None] * lift[:, None])[:, None]], 1)
    outward = normalize(corners, dim=2).float()
    centres = normalize(outward.sum(1), dim=1)
    radii = (outward - centres[:, None]).norm(dim=2).amax(1)
    radii[radii > 1.4] = 2  # a cap past a hemisphere no longer holds the whole quad

    def pairs(axes: Tensor, spreads: Tensor) -> _Pairs:
        for tiles, quads in _overlapping(axes, spreads, centres, radii):
            touching = (edges[quads] * axes[tiles, None]).sum(2).amin(1) >= -spreads[tiles]
            yield tiles[touching], quads[touching]

    def nearness(tiles: Tensor, quads: Tensor) -> tuple[Tensor, Tensor]:
        dots = planes[quads] @ tiles
        return torch.where(dots[:, :4].amin(1) >= -1e-7, dots[:, 4], 0), facing[quads]

    return pairs, nearness


def _ball_tests(mesh: Mesh, origin: Tensor) -> _Tests:
    centres, radii = mesh.balls[:, :3] - origin, mesh.balls[:, 3]
    caps = 2 * ((radii / centres.norm(dim=1)).clamp(max=1).asin() / 2).sin()

    def pairs(axes: Tensor, spreads: Tensor) -> _Pairs:
        return _overlapping(axes, spreads, normalize(centres, dim=1), caps)

    def nearness(tiles: Tensor, balls: Tensor) -> tuple[Tensor, Tensor]:
        along = (centres[balls, None] @ tiles)[:, 0]
        depth_squared = along.square() - (centres[balls].square().sum(1) - radii[balls].square())[:, None]
        distance = along - depth_squared.clamp(min=0).sqrt()
        return torch.where((depth_squared > 0) & (distance > 0), 1 / distance, 0), balls + len(mesh.quads)

    return pairs, nearness
