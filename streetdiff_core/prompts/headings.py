"""Text that belongs to one direction.

A picture is divided into regions: one per heading, which attends to the global text and its own, and one for the rest,
which attends to the global text alone. Regions ride through cross-attention as extra batch rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor

from ..errors import InputError, require_range
from ..geometry.cameras import Camera, Lens
from ..geometry.sphere import angles, turn

FEATHER = 10.0  # degrees over which one region gives way to the next


@dataclass(frozen=True)
class Text:
    tokens: Tensor  # (B, L, D), with one row for each picture or one for all
    pooled: Tensor | None = None  # (B, P)

    @classmethod
    def stacked(cls, texts: Sequence["Text"]) -> "Text":
        """One row for each of these texts."""
        pooled = [text.pooled for text in texts if text.pooled is not None]
        return cls(torch.cat(equally_long([text.tokens for text in texts])), torch.cat(pooled) if pooled else None)

    def joined(self, other: "Text") -> "Text":
        if other.tokens.shape[-1] != self.tokens.shape[-1]:
            raise InputError("A Heading Prompt or Camera LoRA uses another model's clip. Connect the prompt's own.")
        pooled = (
            self.pooled
            if self.pooled is None or other.pooled is None
            else (self.pooled + other.pooled.to(self.pooled)) / 2
        )
        added = other.tokens.to(self.tokens).expand(len(self.tokens), -1, -1)
        return Text(torch.cat([self.tokens, added], 1), pooled)


@dataclass(frozen=True)
class HeadingText:
    text: Text
    heading: float
    spread: float = 60.0

    def __post_init__(self) -> None:
        require_range("spread", self.spread, FEATHER, 360)

    def claim(self, headings: Tensor) -> Tensor:
        if self.spread >= 360:
            return torch.ones_like(headings)
        return ((self.spread / 2 - turn(headings - self.heading).abs()) / FEATHER + 0.5).clamp(0, 1)


def _headings(lens: Lens, height: int, width: int) -> Tensor:
    """(height * width,)"""
    if isinstance(lens, Camera):
        return angles(*lens.resized(width, height).ray_parts())[0].expand(height, width).flatten()
    return ((torch.arange(width) + 0.5) * (360 / width) - 180).repeat(height)


class Regions:
    """The regions of one batch of equally sized pictures. Headings that none of them sees are left out."""

    def __init__(self, texts: Sequence[HeadingText], lenses: Sequence[Lens], exempt: Sequence[int] = ()) -> None:
        """The pictures whose numbers are `exempt` take no heading's text."""
        self.lenses, self.exempt = lenses, list(exempt)
        seen = [_headings(lens, 32, 128) for row, lens in enumerate(lenses) if texts and row not in exempt]
        self.texts = [text for text in texts if any(text.claim(headings).any() for headings in seen)]
        self._routes: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}
        self._pending: tuple[Tensor, Tensor, int]

    def weights(self, height: int, width: int) -> Tensor:
        """Each region's share (B, R, height * width) of each cell; they sum to 1."""
        headings = torch.stack([_headings(lens, height, width) for lens in self.lenses])
        claims = torch.stack([text.claim(headings) for text in self.texts], 1)
        claims[self.exempt] = 0
        total = claims.sum(1, keepdim=True)
        return torch.cat([(1 - total).clamp(min=0), claims / total.clamp(min=1)], 1)

    def positive(self, text: Text) -> Text:
        """The context for `split`, and each view's own pooled vector. A panorama keeps the global one."""
        regions, pooled = [text, *(text.joined(local.text) for local in self.texts)], text.pooled
        if pooled is not None and isinstance(self.lenses[0], Camera):
            by_region = torch.stack([region.pooled for region in regions if region.pooled is not None], 1)
            shares = self.weights(32, 32).mean(2).to(pooled)
            pooled = (shares[..., None] * by_region).sum(1)
        return Text(_interleave([region.tokens for region in regions]), pooled)

    def negative(self, text: Text) -> Text:
        return Text(_interleave([text.tokens] * (len(self.texts) + 1)), text.pooled)

    def split_context(self, context: Tensor) -> Tensor:
        return rearrange(context, "b (l r) d -> (b r) l d", r=len(self.texts) + 1)

    def split(self, queries: Tensor) -> Tensor:
        """Queries (k * B, N, C) to (k * B * R, n, C), where n is the size of the largest region."""
        rows, cells, channels = queries.shape
        if (rows, cells) not in self._routes:
            weights = self.weights(*self._grid(cells)).repeat(rows // len(self.lenses), 1, 1)
            shares, index = weights.topk(int((weights > 0).sum(2).max()))
            self._routes[rows, cells] = index.flatten(1)[..., None].to(queries.device), shares.to(queries)
        index, shares = self._routes[rows, cells]
        self._pending = index.expand(-1, -1, channels), shares, cells
        return queries.gather(1, self._pending[0]).view(-1, shares.shape[2], channels)

    def merge(self, attended: Tensor) -> Tensor:
        """The inverse of the latest `split`."""
        index, shares, cells = self._pending
        weighted = (attended * shares.view(*attended.shape[:2], 1)).to(attended.dtype).reshape(index.shape)
        return attended.new_zeros(len(index), cells, index.shape[2]).scatter_add_(1, index, weighted)

    def _grid(self, cells: int) -> tuple[int, int]:
        ideal = math.sqrt(cells * self.lenses[0].height / self.lenses[0].width)
        height = min((h for h in range(1, cells + 1) if cells % h == 0), key=lambda h: abs(h - ideal))
        return height, cells // height


def equally_long(contexts: Sequence[Tensor]) -> list[Tensor]:
    """Contexts (1, L_r, D) repeated to a common length, which leaves attention to each unchanged."""
    length = math.lcm(*(context.shape[1] for context in contexts))
    return [context.repeat(1, length // context.shape[1], 1) for context in contexts]


def _interleave(contexts: list[Tensor]) -> Tensor:
    """R contexts as one (1, L * R, D). The layout stays valid when a host repeats the result."""
    return torch.stack(equally_long(contexts), 2).flatten(1, 2)
