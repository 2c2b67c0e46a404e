"""Making a transformer see a cylinder."""

from typing import Any

from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ...streetdiff_core.sampling.wrapping import Turn


def roll_each_step(model: Any) -> None:
    """Patch a clone. ControlNets have already seen the whole panorama, so their output turns with it."""
    patch = model.model.diffusion_model.patch_size

    def turned(
        executor: Any, x: Tensor, t: Tensor, concat: Any, text: Any, control: Any, options: Any, **rest: Any
    ) -> Any:
        turn = Turn(x.shape[-1], patch, step=int((options["sample_sigmas"] > t[0] * (1 + 1e-4)).sum()))
        if control is not None:
            control = {key: [r if r is None else turn.tokens(r) for r in levels] for key, levels in control.items()}
        return turn.back(executor(turn.cells(x), t, concat, text, control, options, **rest))

    model.add_wrapper_with_key(WrappersMP.APPLY_MODEL, "streetdiff_roll", turned)
