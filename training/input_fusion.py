"""The paper's two simpler ways in for a structure prompt (section III-E), which only its ablation uses."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from streetdiff_core.diffusers_backend.models import Parts
from streetdiff_core.errors import require_choice

MODES = ("add", "concatenation")


class InputFusion(nn.Module):
    """Called as a ControlNet is, but the encoded hint goes into the next call's first layer instead.

    `add` adds it to the noisy latents. `concatenation` gives that layer extra input channels, which is the same as
    adding a second convolution to its output. Both start at zero.
    """

    def __init__(self, mode: str, parts: Parts, unets: Iterable[Any]) -> None:
        require_choice("The fusion mode", mode, MODES)
        super().__init__()
        self.parts, self.waiting, config = parts, list[Tensor](), parts.unet.config
        width = config.in_channels if mode == "add" else config.block_out_channels[0]
        self.convolution = nn.Conv2d(config.in_channels, width, 3, padding=1, bias=False)
        nn.init.zeros_(self.convolution.weight)
        self.no_residuals = [torch.zeros(())] * (len(config.block_out_channels) * (config.layers_per_block + 1))
        for unet in unets:
            if mode == "add":
                unet.conv_in.register_forward_pre_hook(lambda _layer, inputs: self._joined(*inputs))
            else:
                unet.conv_in.register_forward_hook(lambda _layer, _inputs, output: self._joined(output), prepend=True)

    def forward(self, *_unused: Any, controlnet_cond: Tensor, conditioning_scale: float) -> tuple[list[Tensor], Tensor]:
        with torch.no_grad():
            latents = self.parts.encode(2 * controlnet_cond - 1)
        self.waiting.append(conditioning_scale * self.convolution(latents))
        return self.no_residuals, self.no_residuals[0]

    def _joined(self, features: Tensor) -> Tensor:
        return features + self.waiting.pop() if self.waiting else features
