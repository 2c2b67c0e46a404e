"""StreetDiff's training stages (section III-C), as jobs for the loop."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from streetdiff_core.attention.lockstep import Pass, Record
from streetdiff_core.attention.modules import PARTS
from streetdiff_core.diffusers_backend.models import Parts
from streetdiff_core.geometry.filters import resize
from streetdiff_core.geometry.stitching import stitch_scene
from streetdiff_core.jobs.joint import Joint, sample_jointly
from streetdiff_core.prompts.headings import Text
from streetdiff_core.prompts.structure import PLAN_STRENGTHS, Structure, hints_for

from .branches import Branches
from .draws import hint_strength, hints_shown, pass_sigma
from .scenes import Scenes

WITHOUT_PANORAMA = 0.1  # of passes with PAM, so that the same weights also serve the Multi-View Sampler


@dataclass(frozen=True)
class Stage:
    parts: tuple[str, ...]  # the modules that it adds or goes on training
    both_branches: bool  # it trains both LoRAs; otherwise they are frozen and the panorama is left out
    follows: str = ""


STAGES = {
    "1": Stage(("fusion",), both_branches=True),
    "2": Stage(("caa",), both_branches=False, follows="1"),
    "3": Stage(PARTS, both_branches=True, follows="2"),
    "end-to-end": Stage(PARTS, both_branches=True),
}


def thinned(captions: list[str], rng: random.Random) -> list[str]:
    """A scene's captions with the same phrases dropped from all; sometimes all the panorama's, or all empty."""
    keep = 0.75 if rng.random() > 0.1 else 0
    chosen = [caption.split(", ") for caption in (captions if rng.random() < 0.5 else captions[:1] * len(captions))]
    kept = {phrase for phrase in sorted({phrase for phrases in chosen for phrase in phrases}) if rng.random() < keep}
    return [", ".join(phrase for phrase in phrases if phrase in kept) for phrases in chosen]


def structures_of(
    scenes: Scenes, scene: int, controls: Mapping[str, Any], strengths: Mapping[str, float], turn_share: float = 0
) -> list[Structure]:
    return [
        Structure(controls[kind], scenes.hints(scene, kind).turned(turn_share), strength)
        for kind, strength in strengths.items()
        if kind in controls
    ]


@torch.no_grad()
def batch_text(parts: Parts, captions: Sequence[str]) -> Text:
    known = {caption: parts.encode_text(caption) for caption in set(captions)}
    return Text.stacked([known[caption] for caption in captions])


class StageJob(nn.Module):
    """One pass is one scene, all at one timestep. Only trained weights are registered, so only they are saved."""

    def __init__(
        self,
        stage: Stage,
        branches: Branches,
        scenes: Scenes,
        controls: Mapping[str, Any],  # ControlNets by kind of hint
        panorama_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.stage, self.branches, self.scenes, self.controls = stage, branches, scenes, controls
        self.panorama_weight = panorama_weight
        modules = (*stage.parts, "clean")
        self.trained = branches.trainable(
            lambda kind, name: name.startswith(modules) if kind == "coupling" else stage.both_branches
        )

    def read(self, _number: int, seed: int) -> None:
        self.scenes.read(random.Random(seed).randrange(len(self.scenes)), self.controls)

    def forward(self, number: int) -> Tensor:
        """Equation 5, or equation 4 alone in a pass without the panorama."""
        rng, ensemble, coupling = random.Random(torch.initial_seed()), self.scenes.ensemble, self.branches.coupling
        scene, sigma = rng.randrange(len(self.scenes)), pass_sigma(self.branches.views, number)
        # Only a panorama that no view attends to is free to turn.
        turn = 0 if coupling.pam else rng.randrange(ensemble.branches[0][0].width // ensemble.scale)
        turn_share = turn * ensemble.scale / ensemble.branches[0][0].width
        kinds = [kind for index, kind in enumerate(PLAN_STRENGTHS) if index in hints_shown(number)]
        structures = structures_of(
            self.scenes, scene, self.controls, {kind: hint_strength(rng) for kind in kinds}, turn_share
        )
        latents, captions = self.scenes.latents(scene).turned(turn_share), thinned(self.scenes.captions(scene), rng)
        noises = ensemble.unpack(ensemble.noise(torch.randn(1, *ensemble.white_shape(latents.views.shape[1]))))
        record: Record = {}

        def branch_loss(branch: int, clean: Tensor, captions: Sequence[str]) -> Tensor:
            noisy, hints = clean + sigma * noises[branch].to(clean), hints_for(structures, ensemble.branches[branch], 0)
            coupled = Pass(coupling, ensemble.correspondence, branch == 0, 1.0, sigma.to(clean), record)
            estimate = self.branches.estimate(noisy, hints, batch_text(self.branches.views, captions), coupled)
            return self.branches.views.prediction_loss(estimate, clean, sigma)

        loss: Any = 0
        if self.stage.both_branches and not (coupling.pam and random.Random(-number - 1).random() < WITHOUT_PANORAMA):
            loss = self.panorama_weight * branch_loss(0, latents.panorama, captions[:1])
        return loss + branch_loss(1, latents.views, captions[1:])

    def sample(self) -> Tensor:
        """The first scene as it would now be painted (3, H, W): the panorama branch above the stitched views."""
        parts, structures = self.branches.views, structures_of(self.scenes, 0, self.controls, PLAN_STRENGTHS)
        texts = parts.encode_text(self.scenes.captions(0)[0]), parts.encode_text("")
        backend = self.branches.backend(*texts, 0, parts.family.cfg)
        (street,) = sample_jointly(backend, Joint(structures=structures, ensemble=self.scenes.ensemble))
        assert street.panorama is not None
        band = stitch_scene(street.views, self.scenes.rig)
        return torch.cat([street.panorama, resize(band[None], *street.panorama.shape[:0:-1])[0]], 1)
