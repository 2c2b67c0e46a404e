"""Streets that no model was trained on, as every benchmark of the mini sets them up."""

from dataclasses import replace

import torch
from torch import Tensor

from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.diffusers_backend.models import Parts
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.jobs.independent import IndependentViews, paint_independently
from streetdiff_core.jobs.joint import Joint, sample_jointly
from streetdiff_core.plan.plan import Viewpoint
from streetdiff_core.plan.presets import PRESETS, PresetStreet
from streetdiff_core.prompts.places import STREET, Wording
from streetdiff_core.prompts.structure import plan_structures
from streetdiff_core.render.looks import Look
from streetdiff_core.render.scene import Scene
from streetdiff_core.render.shading import Shader
from streetdiff_core.sampling.joint import Ensemble
from streetdiff_core.sampling.views import Street360
from training.branches import Branches

GOLDEN_ANGLE = 137.5  # turns each street, so that its vanishing points do not sit on the joins


class UnseenStreet:
    def __init__(self, mini: Parts, seed: int, turned: bool = True, preset: str = "fine") -> None:
        self.mini, self.seed, self.look, self.rig = mini, seed, Look.drawn(seed), ring(mini.family.view_size)
        self.preset = preset
        street_type = list(PRESETS)[seed % len(PRESETS)]
        viewpoint = Viewpoint(heading=turned * seed * GOLDEN_ANGLE % 360)
        self.scene = Scene(PresetStreet(street_type, seed, viewpoint=viewpoint).plan())
        self.structures = plan_structures(self.scene, mini.controlnet, mini.controlnet)
        wording = Wording("", f"{self.look.time}, {self.look.weather}").by_place()
        self.places = {place: mini.encode_text(text) for place, text in wording.items()}
        self.texts = self.places[STREET], mini.encode_text("")

    def backend(self) -> DiffusersBackend:
        return DiffusersBackend(self.mini, *self.texts, 0, self.mini.family.cfg, places=self.places, preset=self.preset)

    def uncoupled_views(self) -> list[Tensor]:
        job = IndependentViews(structures=self.structures, seed=self.seed, rig=self.rig, views_at_once=8)
        return paint_independently(self.backend(), job)[0].views

    def jointly(self, branches: Branches, ensemble: Ensemble, strength: float = 1.0) -> Street360:
        backend = replace(branches.backend(*self.texts, 0, self.mini.family.cfg, self.preset), strength=strength)
        return sample_jointly(backend, Joint(structures=self.structures, seed=self.seed, ensemble=ensemble))[0]

    def true_views(self) -> list[Tensor]:
        """Renders, through the autoencoder."""
        shader, codec = Shader(self.scene, self.look), self.backend()
        return list(codec.decode(codec.encode(torch.stack([shader.picture(camera) for camera in self.rig.cameras]))))
