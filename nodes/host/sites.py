"""Attaches the trained modules to one branch's UNet calls."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ...streetdiff_core.attention.lockstep import Pass, Record, rows_of

CURRENT = "streetdiff_pass"
Records = dict[int, tuple[Record, int]]  # the panorama's record and its row, by prompt


def attach(model: Any, begin: Callable[[Tensor, Record], Pass], records: Records, is_panorama: bool) -> None:
    """Patch a clone. `begin` makes a call's pass from its sigma and its record."""
    blocks = [count + 1 for count in model.model.diffusion_model.num_res_blocks]
    downs = {index: f"down{level}" for level, index in enumerate(accumulate(blocks[:-1], initial=0))}
    ups = {index: f"up{len(blocks) - 1 - i}" for i, index in enumerate(accumulate(blocks[:0:-1], initial=0))}

    def call(
        apply: Any, x: Tensor, sigma: Tensor, concat: Any, text: Any, control: Any, options: Any, **others: Any
    ) -> Tensor:
        prompts, record = options["cond_or_uncond"], {}
        if records and not is_panorama:
            record = rows_of([records.get(prompt, next(iter(records.values()))) for prompt in prompts])
        coupled = begin(sigma[0], record)
        # Copied now, since the UNet empties these lists as it goes.
        controls = [x for key in ("output", "middle") for x in (control or {}).get(key, ()) if x is not None]
        clean = coupled.finish(
            apply(x, sigma, concat, text, control, options | {CURRENT: (coupled, controls)}, **others)
        )
        for row, prompt in enumerate(prompts if is_panorama else ()):
            records.setdefault(prompt, (record, row))  # a later call is a perturbed one, such as PAG's
        return clean

    def visit(sites: dict[int, str], features: Tensor, options: dict[str, Any]) -> Tensor:
        coupled, controls = options[CURRENT]
        return coupled.at(sites.get(options["block"][1], ""), features, controls)

    model.add_wrapper(WrappersMP.APPLY_MODEL, call)
    model.set_model_input_block_patch(lambda features, options: visit(downs, features, options))
    model.set_model_output_block_patch(lambda features, skip, options: (visit(ups, features, options), skip))
