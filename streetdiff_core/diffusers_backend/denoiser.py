"""One call of a diffusers UNet, as sampling and training both make it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..attention.lockstep import Pass
from ..prompts.headings import Text
from ..prompts.structure import Hint
from .controlnets import hint_arguments
from .loras import applied
from .models import Parts


@contextmanager
def _attached(unet: Any, coupled: Pass | None, residuals: Sequence[Tensor]) -> Iterator[None]:
    """Hooks at the sites. None is inside a block that gradient checkpointing replays."""
    if coupled is None:
        yield
        return

    def after(site: str, _module: Any, _args: Any, features: Tensor) -> Tensor:
        return coupled.at(site, features)

    def before(site: str, _module: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return args, kwargs | {"hidden_states": coupled.at(site, kwargs["hidden_states"], residuals)}

    starts = [unet.conv_in, *(block.downsamplers[0] for block in unet.down_blocks[:-1])]
    with ExitStack() as hooks:
        for level, (start, block) in enumerate(zip(starts, unet.up_blocks[::-1], strict=True)):
            hooks.enter_context(start.register_forward_hook(partial(after, f"down{level}")))
            hooks.enter_context(block.register_forward_pre_hook(partial(before, f"up{level}"), with_kwargs=True))
        yield


def estimate_clean(
    parts: Parts, x: Tensor, sigma: Tensor, hints: Sequence[Hint], whole: Text, by_region: Text, coupled: Pass | None
) -> Tensor:
    """The clean latents in x = clean + sigma * noise. ControlNets have no regions, so they read the whole text."""
    is_mixed = coupled is not None and parts.unet.dtype != torch.float32  # trained weights stay float32
    with torch.autocast(x.device.type, parts.unet.dtype) if is_mixed else nullcontext():
        clean = _unet_estimate(parts, x, sigma, hints, whole, by_region, coupled)
        return coupled.finish(clean) if coupled else clean


def _unet_estimate(
    parts: Parts, x: Tensor, sigma: Tensor, hints: Sequence[Hint], whole: Text, by_region: Text, coupled: Pass | None
) -> Tensor:
    unet, t = parts.unet, parts.timestep(sigma).to(x.device)
    scale = float((1 + sigma**2).rsqrt())
    sample = (x * scale).to(unet.dtype)
    extra: dict[str, Any] = {}
    if by_region.pooled is not None:
        size = [side * parts.family.latent_scale for side in x.shape[2:]]
        time_ids = sample.new_tensor([*size, 0, 0, *size]).expand(len(x), -1)
        extra = {
            "added_cond_kwargs": {"text_embeds": by_region.pooled.to(sample).expand(len(x), -1), "time_ids": time_ids}
        }
    outputs = []
    for hint in hints:
        arguments = hint_arguments(hint.structure, hint.pictures.to(sample))
        output = hint.structure.control(sample, t, whole.tokens.to(sample).expand(len(x), -1, -1), **arguments, **extra)
        outputs.append(list(map(hint.confine, (*output[0], output[1]))))
    residuals: list[Any] = [sum(level) for level in zip(*outputs, strict=True)]
    if residuals:
        extra |= {"down_block_additional_residuals": residuals[:-1], "mid_block_additional_residual": residuals[-1]}
    with _attached(unet, coupled, residuals), applied(parts.lora):
        prediction = unet(sample, t, by_region.tokens.to(sample).expand(len(x), -1, -1), **extra).sample.float()
    return (x * scale**2 if parts.predicts_v else x) - prediction * float(parts.clean_per_prediction(sigma))
