"""Attention within a small window round each query's anchor (equation 1), a tile of queries at a time."""

import math
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

HEAD_WIDTH = 32
KEY_ALIGNMENT = 8  # fused GPU kernels want a multiple
NO_KEY = 2**31 - 1
SPREAD = 0.5  # the Gaussian's deviation, as a share of the radius

Grid = tuple[int, int]  # height and width, in cells


def neighbours(positions: Tensor, grid: Grid, radius: int, *, wraps: bool) -> tuple[Tensor, Tensor]:
    """Cell numbers and Gaussian biases (..., (2r + 1)²) round anchors (..., 2) from -1 to 1.

    Windows wrap in x at most. Cells off the grid, and all cells of an anchor that is off it, have a bias of -inf.
    """
    size = torch.tensor(grid[::-1])
    anchors = ((positions + 1) * size / 2 - 0.5)[..., None, :]
    steps = torch.arange(-radius, radius + 1)
    cells = anchors.round().clamp(min=0).minimum(size - 1).long() + torch.cartesian_prod(steps, steps)
    bias = (cells - anchors).square().sum(-1) / (-2 * (SPREAD * radius) ** 2)
    x, y = cells.unbind(-1)
    x = x % grid[1] if wraps else x
    valid = (x >= 0) & (x < grid[1]) & (y >= 0) & (y < grid[0]) & (positions.abs().amax(-1, keepdim=True) <= 1)
    return y * grid[1] + x, bias.masked_fill(~valid, -math.inf)


@dataclass(frozen=True)
class Windows:
    """Which keys each query sees. T tiles of q queries each share one gathered patch of K keys."""

    queries: Tensor  # (T, q)
    places: Tensor  # (T * q,) the inverse of `queries`
    keys: Tensor  # (T, K)
    bias: Tensor | None  # (T, 1, q, K)
    reached: Tensor  # (T * q, 1) 0 for a query with no key

    @classmethod
    def tiled(cls, keys: Tensor, bias: Tensor, side: int) -> "Windows":
        """From each query's own key numbers and biases (pictures, h, w, M), in tiles of up to `side` by `side`."""
        tile = {"y": math.gcd(keys.shape[1], side), "x": math.gcd(keys.shape[2], side)}
        numbers = torch.arange(keys[..., 0].numel()).view(keys.shape[:3])
        queries = rearrange(numbers, "n (h y) (w x) -> (n h w) (y x)", **tile)
        reached = bias.isfinite().any(-1).view(-1, 1)
        keys, bias = keys.masked_fill(bias.isinf(), NO_KEY).flatten(0, 2)[queries], bias.flatten(0, 2)[queries]

        ordered, order = keys.flatten(1).sort()
        rank = (ordered.diff(prepend=ordered[:, :1]) > 0).cumsum(1)
        width = KEY_ALIGNMENT * (int(rank.max()) // KEY_ALIGNMENT + 1)
        patch = rank.new_zeros(len(keys), width).scatter_(1, rank, ordered.masked_fill(ordered == NO_KEY, 0))
        slots = torch.empty_like(rank).scatter_(1, order, rank).view_as(keys)
        dense = bias.new_full((*queries.shape, width), -math.inf).scatter_reduce_(2, slots, bias, "amax")
        # A row of -inf would give NaN.
        return cls(queries, queries.flatten().argsort(), patch, dense.where(reached[queries], 0)[:, None], reached)

    @classmethod
    def whole(cls, query_count: int, key_count: int, bias: Tensor | None = None) -> "Windows":
        """Every query sees every key, with an optional bias (queries, keys)."""
        queries, reached = torch.arange(query_count), torch.ones(query_count, 1)
        return cls(
            queries[None], queries, torch.arange(key_count)[None], bias if bias is None else bias[None, None], reached
        )

    def to(self, device: torch.device, dtype: torch.dtype) -> "Windows":
        bias = self.bias if self.bias is None else self.bias.to(device, dtype)
        queries, places, keys = (index.to(device) for index in (self.queries, self.places, self.keys))
        return Windows(queries, places, keys, bias, self.reached.to(device, dtype))


def attend(queries: Tensor, keys: Tensor, values: Tensor, windows: Windows) -> Tensor:
    """Queries (B, Q, D) over keys and values (B, S, D), to (B, Q, D). A query with no key gets zero."""

    def gathered(tokens: Tensor, index: Tensor) -> Tensor:
        picked = tokens.transpose(0, 1).index_select(0, index.flatten())
        return picked.view(*index.shape, -1, HEAD_WIDTH).transpose(1, 2)  # (T, B * heads, q or K, HEAD_WIDTH)

    tiles = gathered(queries, windows.queries), gathered(keys, windows.keys), gathered(values, windows.keys)
    attended = rearrange(_attention(*tiles, windows.bias), "t (b h) q d -> (t q) b (h d)", b=len(keys))
    return attended.index_select(0, windows.places).transpose(0, 1) * windows.reached


def _attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    if not (queries.is_cpu and queries.requires_grad):
        return scaled_dot_product_attention(queries, keys, values, bias)
    with torch.autocast("cpu", enabled=False):  # its backward pass is four times slower in half precision
        bias = bias if bias is None else bias.float()
        return scaled_dot_product_attention(queries.float(), keys.float(), values.float(), bias).to(queries.dtype)
