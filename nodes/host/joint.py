"""The joint backend for ComfyUI: a stock sampler steps one pack, and each branch is guided on its own."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import comfy.model_patcher
import comfy.samplers
import node_helpers
import torch
from comfy.patcher_extension import merge_nested_dicts
from torch import Tensor

from ...streetdiff_core.attention.lockstep import Pass
from ...streetdiff_core.errors import InputError
from ...streetdiff_core.sampling.backend import Batch
from ...streetdiff_core.sampling.joint import Ensemble, pack
from ...streetdiff_core.sampling.noise import initial_noise
from ...streetdiff_core.sampling.wrapping import CircularConvolutions
from .backend import ComfyBackend
from .conditioning import require_unplaced, without_sizes
from .families import Concat
from .guiding import Guider
from .noise import sampler_for
from .resident import Resident
from .sites import Records, attach
from .weights import Weights


class _Lockstep(Guider):
    """Its conditions are keyed by branch number and prompt name."""

    def __init__(self, resident: Resident, ensemble: Ensemble, records: Records, views: ComfyBackend) -> None:
        super().__init__(resident.model, views.cfg, views.least_guided_sigma)
        self.resident, self.ensemble, self.records = resident, ensemble, records

    def predict_noise(self, x: Tensor, timestep: Tensor, model_options: Any, seed: Any = None) -> Tensor:
        self.records.clear()
        by_branch = [self._guided(*item, timestep, model_options, seed) for item in enumerate(self.ensemble.unpack(x))]
        guided, unwanted = map(pack, zip(*by_branch, strict=True))
        # Only what the sampler itself added is left in these options: CFG++ listens there for the negative estimate.
        return comfy.samplers.cfg_function(self.inner_model, guided, unwanted, 1.0, x, timestep, model_options)

    def _guided(self, number: int, x: Tensor, sigma: Tensor, outer: dict[str, Any], seed: Any) -> tuple[Tensor, Tensor]:
        """One branch's guided and negative estimates, under that branch's own patches."""
        branch, heard = self.resident.activate(number), list[Tensor]()

        def listen(arguments: dict[str, Any]) -> Tensor:
            heard.append(arguments["uncond_denoised"])  # the rest holds this function, and would make a cycle
            return arguments["denoised"]

        of_run = {"wrappers": branch.wrappers, "sample_sigmas": outer["transformer_options"]["sample_sigmas"]}
        options = merge_nested_dicts(branch.model_options, {"transformer_options": of_run})
        everyone = [outer, *(each.model_options for each in self.resident.branches)]
        needs_negative = any(each.get("disable_cfg1_optimization") for each in everyone)
        options = comfy.model_patcher.set_model_options_post_cfg_function(options, listen, needs_negative)
        prompts = self.conds[f"{number} negative"], self.conds[f"{number} positive"]
        with CircularConvolutions() if number < len(self.resident.branches) - 1 else nullcontext():
            guided = comfy.samplers.sampling_function(
                self.inner_model, x, sigma.expand(len(x)), *prompts, self.cfg_at(sigma, *everyone), options, seed
            )
        return guided, heard[-1]


@dataclass
class JointComfy:
    views: ComfyBackend
    panorama: ComfyBackend
    weights: Weights
    strength: float = 1.0

    def denoise(self, ensemble: Ensemble, batches: Sequence[Batch]) -> Tensor:
        records: Records = {}
        guider, views, last = self._guider(ensemble, batches, records), self.views, batches[-1]
        sigmas, white = views.sigmas(last.noise_level), ensemble.white_shape(views.channels)
        noise = ensemble.noise(initial_noise(last.draws, white))
        start = torch.zeros_like(noise) if last.latents is None else pack([last.latents])
        sampler = sampler_for(views.sampler_name, last.draws, white, sigmas, ensemble.noise)
        try:
            with views.progress.call(len(last.lenses), lambda clean: ensemble.unpack(clean)[0]) as report:
                return guider.sample(noise, start, sampler, sigmas, None, report, True, last.draws[0].seed).cpu()
        finally:
            records.clear()

    def _guider(self, ensemble: Ensemble, batches: Sequence[Batch], records: Records) -> _Lockstep:
        branches, conditions = [], {}
        for number, batch in enumerate(batches):
            backend = self.panorama if batch.wraps else self.views
            if backend.concat is not Concat.NOTHING:
                raise InputError(
                    "model takes a picture beside its latent, which trained weights cannot. Load its base."
                )
            branches.append(model := backend.model.clone())
            for name, entries in backend.prompts.items():
                require_unplaced(name, entries)
            size = {"width": batch.lenses[0].width, "height": batch.lenses[0].height}
            for name, entries in zip(backend.prompts, backend.conditioned(model, batch), strict=True):
                conditions[f"{number} {name}"] = node_helpers.conditioning_set_values(without_sizes(entries), size)
            begin = partial(Pass, self.weights.patcher.model, ensemble.correspondence, batch.wraps, self.strength)
            attach(model, begin, records, batch.wraps)
        resident = Resident(self.views.model, branches)
        resident.model.set_additional_models("streetdiff_weights", [self.weights.patcher])
        guider = _Lockstep(resident, ensemble, records, self.views)
        guider.inner_set_conds(conditions)
        return guider
