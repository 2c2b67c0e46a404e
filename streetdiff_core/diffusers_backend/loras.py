"""LoRAs that are switched on for one call, so that branches and cameras share one set of weights."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.functional import conv2d, linear

from ..prompts.headings import Text


@dataclass(frozen=True)
class LoraLayer:
    """A low-rank change to a linear layer or a convolution."""

    base: nn.Module
    down: Tensor  # (rank, inputs), and for a convolution its kernel's size
    up: Tensor  # (outputs, rank), times the strength

    def added(self, base: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        if isinstance(base, nn.Conv2d):
            narrow = conv2d(inputs[0], self.down, None, base.stride, base.padding)
            return output + conv2d(narrow, self.up[..., None, None])
        return output + linear(linear(inputs[0], self.down), self.up)


Lora = Sequence[LoraLayer]


@contextmanager
def applied(lora: Lora) -> Iterator[None]:
    """Its hooks run before all others, which must see the changed output."""
    with ExitStack() as hooks:
        for layer in lora:
            hooks.enter_context(layer.base.register_forward_hook(layer.added, prepend=True))
        yield


@dataclass(frozen=True)
class CameraLora:
    camera: str
    lora: Lora
    token: Text | None  # joined to that camera's prompt
