"""One loaded UNet that serves several branches, each with its own LoRAs and patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from comfy.patcher_extension import WrappersMP

from ...streetdiff_core.errors import InputError
from .adapters import adapters_of
from .families import is_compiled
from .switching import Switch

# What a patcher applies to the loaded module itself, so that no branch can have its own.
SHARED = {
    "object_patches": "model sampling or other replaced parts",
    "weight_wrapper_patches": "weight wrappers",
    "injections": "injections, such as bypass LoRAs",
    "hook_patches": "hooks",
    "callbacks": "callbacks",
}
PER_CALL = (WrappersMP.CALC_COND_BATCH, WrappersMP.APPLY_MODEL, WrappersMP.DIFFUSION_MODEL)


def _is_same(a: Any, b: Any) -> bool:
    """Clones copy dictionaries and lists, and share what is in them."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_is_same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return a is b


def _require_compatible(first: Any, other: Any) -> None:
    if not first.is_clone(other):
        raise InputError("panorama_model and model come from different checkpoints. Feed both from one loader.")
    if adapters_of(first) or adapters_of(other):
        raise InputError("model has a Camera LoRA, but joint sampling paints all views in one call. Bypass that node.")
    for field, what in SHARED.items():
        if not _is_same(getattr(first, field), getattr(other, field)):
            raise InputError(
                f"panorama_model and model differ in their {what}, which both branches must share. "
                "Put that node before the point where the two part."
            )
    whole_run = [kind for kind, wrappers in other.wrappers.items() if kind not in PER_CALL and any(wrappers.values())]
    if whole_run or is_compiled(other):
        raise InputError(
            f"model has a patch on the whole run ({', '.join(whole_run) or 'torch.compile'}), such as a step cache, "
            "which cannot serve joint sampling. Bypass that node."
        )


@dataclass
class _Relay:
    """As a patch, it hears when the branches' own patches should move, load or tidy up."""

    branches: Sequence[Any]

    def to(self, target: Any) -> "_Relay":
        for branch in self.branches:
            branch.model_patches_to(target)
        return self

    def models(self) -> list[Any]:
        return [model for branch in self.branches for model in branch.model_patches_models()]

    def cleanup(self) -> None:
        for branch in self.branches:
            branch.model_patches_call_function("cleanup")


class Resident:
    """`model` is what ComfyUI loads. Nothing in it refers back here: the host takes a cycle for a leak."""

    def __init__(self, origin: Any, branches: Sequence[Any]) -> None:
        """`origin` is the input that the last branch was cloned from. The host needs a parent that outlives the run."""
        for branch in branches:
            _require_compatible(branches[-1], branch)
        self.branches, self.switch, self.model = branches, Switch(), origin.clone()
        self.model.wrappers = {}
        self.model.model_options = {"transformer_options": {"patches": {"streetdiff_relay": [_Relay(branches)]}}}
        for number, branch in enumerate(branches[:-1]):
            self.model.attachments = branch.attachments | self.model.attachments
            self.model.set_additional_models(f"streetdiff_branch_{number}", branch.get_additional_models())
        for key in {key for branch in branches for key in branch.patches}:
            by_branch = [branch.patches.get(key) for branch in branches]
            if not all(_is_same(patches, by_branch[-1]) for patches in by_branch):
                self.model.patches.pop(key, None)
                self.switch.install(self.model, key, by_branch, "Put it before the point where the two models part.")

    def activate(self, number: int) -> Any:
        """Give the model this branch's weights, and return the branch."""
        self.switch.active = number
        return self.branches[number]
