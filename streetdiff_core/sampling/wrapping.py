"""Making a flat model see a cylinder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..geometry.filters import wrap_columns

MARGIN = 16  # latent columns
TURN_MARGIN, TOKEN_PIXELS = 4, 16  # tokens, and the side of one
GOLDEN_SHARE = 0.381966


class CircularConvolutions(TorchFunctionMode):
    """Within this context, and on this thread only, 2D convolutions wrap in x. No module is changed."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_circular_conv2d if func is torch.conv2d else func)(*args, **(kwargs or {}))


def _circular_conv2d(
    input: Tensor, weight: Tensor, bias: Any = None, stride: Any = 1, padding: Any = 0, *args: Any, **kwargs: Any
) -> Tensor:
    if padding == "same":
        padding = tuple(size // 2 for size in weight.shape[2:])
    rows, columns = (0, 0) if padding == "valid" else (padding, padding) if isinstance(padding, int) else padding
    return torch.conv2d(wrap_columns(input, columns), weight, bias, stride, (rows, 0), *args, **kwargs)


def encode_wrapped(encode: Callable[[Tensor], Tensor], pictures: Tensor, scale: int) -> Tensor:
    """Encode (B, 3, H, W) as a cylinder, with `scale` pixels to a latent cell."""
    margin = min(MARGIN, pictures.shape[-1] // scale)
    return encode(wrap_columns(pictures, margin * scale))[..., margin:-margin]


def decode_wrapped(decode: Callable[[Tensor], Tensor], latents: Tensor) -> Tensor:
    """Decode (B, C, h, w) as a cylinder, whether or not the decoder works in tiles.

    Both ends decode the columns round the join. They differ only where tiles normalise differently, and are
    feathered together just as the tiles are.
    """
    margin = min(MARGIN, latents.shape[-1])
    wide = decode(wrap_columns(latents, margin))
    scale = wide.shape[-1] // (latents.shape[-1] + 2 * margin)
    width, reach = latents.shape[-1] * scale, margin * scale // 2
    start = margin * scale - reach
    ramp = (torch.arange(2 * reach, device=wide.device) + 0.5) / (2 * reach)
    picture = wide[..., start : start + width].clone()
    picture[..., : 2 * reach] = wide[..., start + width :][..., : 2 * reach].lerp(picture[..., : 2 * reach], ramp)
    return picture.roll(-reach, -1)


@dataclass(frozen=True)
class Turn:
    """What a transformer, which has no padding to wrap, sees of a cylinder at one step.

    The cut moves on by the golden angle each step, after SpotDiffusion (Frolov et al., 2024), and a margin is repeated
    past both ends, so that no column is ever painted at an edge.
    """

    width: int  # latent columns
    patch: int  # latent columns in a token
    step: int

    @classmethod
    def of(cls, width: int, latent_scale: int, step: int) -> "Turn":
        return cls(width, max(1, TOKEN_PIXELS // latent_scale), step)

    def scaled(self, factor: int) -> "Turn":
        """The same turn on a finer grid, such as the pixels'."""
        return Turn(self.width * factor, self.patch * factor, self.step)

    @property
    def shift(self) -> int:
        return self.patch * int(self.step * GOLDEN_SHARE % 1 * (self.width // self.patch))

    def cells(self, latents: Tensor) -> Tensor:
        return wrap_columns(latents.roll(self.shift, -1), TURN_MARGIN * self.patch)

    def tokens(self, tokens: Tensor) -> Tensor:
        """The same for tokens (B, h * w, C)."""
        grid = tokens.mT.unflatten(2, (-1, self.width // self.patch))
        return wrap_columns(grid.roll(self.shift // self.patch, -1), TURN_MARGIN).flatten(2).mT

    def back(self, latents: Tensor) -> Tensor:
        return latents.narrow(-1, TURN_MARGIN * self.patch, self.width).roll(-self.shift, -1)
