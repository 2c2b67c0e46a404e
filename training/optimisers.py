"""Muon for hidden weight matrices, AdamW for the rest."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.overrides import TorchFunctionMode

MIN_MUON_WIDTH = 16  # a narrower matrix is an input or output layer


class _StayFloat(TorchFunctionMode):
    """Muon iterates in bfloat16, which most CPUs emulate at a small fraction of float32's speed."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0].clone() if func is Tensor.bfloat16 else func(*args, **(kwargs or {}))


def _as_matrix(weight: Tensor) -> Tensor:
    """A 2D view of a linear or channels-last convolution weight."""
    return weight.movedim(1, -1).view(len(weight), -1)


class Optimiser:
    """Build it after the model has reached its device; it makes convolution weights channels-last."""

    def __init__(self, model: nn.Module, rate: float, *, bfloat16: bool) -> None:
        model.to(memory_format=torch.channels_last)
        self.rate, self.skipped = rate, 0
        self.hidden: list[Tensor] = []
        self.others: list[Tensor] = []
        for name, weight in model.named_parameters():
            is_hidden = weight.ndim > 1 and min(weight.shape[:2]) >= MIN_MUON_WIDTH and "embeddings" not in name
            if weight.requires_grad:
                (self.hidden if is_hidden else self.others).append(weight)
        self.everything = torch.optim.SGD(self.hidden + self.others)  # never steps; the scaler reads gradients from it
        self.matrices = [_as_matrix(weight.detach()) for weight in self.hidden]
        self.stays_float = next(model.parameters()).is_cpu and not bfloat16
        self.parts: dict[str, torch.optim.Optimizer] = {}
        if self.others:
            self.parts["adamw"] = torch.optim.AdamW(self.others, rate, betas=(0.9, 0.99), weight_decay=0, fused=True)
        if self.matrices:
            self.parts["muon"] = torch.optim.Muon(
                self.matrices, rate, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"
            )

    @property
    def has_stepped(self) -> bool:
        """In this run, or in one that it resumes."""
        return any(part.state for part in self.parts.values())

    def step(self, rate_scale: float, scaler: GradScaler) -> None:
        """Clip, apply and clear the gradients. If they are not finite, skip the step and, in fp16, lower the scale."""
        scaler.unscale_(self.everything)
        if nn.utils.clip_grad_norm_(self.hidden + self.others, 1.0).isfinite():
            self._apply(rate_scale)
        else:
            self.skipped += 1
        scaler.update()
        self.everything.zero_grad()

    def _apply(self, rate_scale: float) -> None:
        for matrix, weight in zip(self.matrices, self.hidden, strict=True):
            matrix.grad = None if weight.grad is None else weight.grad.movedim(1, -1).reshape(matrix.shape)
        with _StayFloat() if self.stays_float else nullcontext():
            for part in self.parts.values():
                part.param_groups[0]["lr"] = self.rate * rate_scale
                part.step()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{name}.{index}.{key}": value
            for name, part in self.parts.items()
            for index, state in part.state_dict()["state"].items()
            for key, value in state.items()
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        for name, part in self.parts.items():
            weights, state = part.param_groups[0]["params"], part.state_dict()
            for entry, value in tensors.items():
                owner, index, key = entry.split(".")
                if owner == name:
                    # Fused AdamW needs its moments laid out in memory as the weights are.
                    laid_out = torch.empty_like(weights[int(index)]).copy_(value) if value.ndim else value
                    state["state"].setdefault(int(index), {})[key] = laid_out
            part.load_state_dict(state)
