"""Streets that no model was trained on, as every benchmark of the mini sets them up."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import torch
from torch import Tensor

from streetdiff_core.geometry.rigs import ring
from streetdiff_core.prompts.places import STREET, Wording
from streetdiff_core.prompts.structure import plan_structures
from streetdiff_core.sampling.joint import JOINT_STEPS, Ensemble, JointSampler
from streetdiff_core.sampling.panorama import PANORAMA_STEPS
from streetdiff_core.sampling.views import Street360, ViewSampler, ViewSettings
from streetdiff_core.scene.looks import Look
from streetdiff_core.scene.plan import Viewpoint
from streetdiff_core.scene.presets import PRESETS, Street
from streetdiff_core.scene.render import Scene
from streetdiff_core.scene.shading import Shader
from streetdiff_core.standalone.backend import DiffusersBackend
from streetdiff_core.standalone.models import Parts
from training.branches import Branches

GOLDEN_ANGLE = 137.5  # turns each street, so that its vanishing points do not sit on the joins


def print_spread(streets: Sequence[dict[str, float]]) -> None:
    print("| Measure | Mean | Lowest | Highest | Streets |\n|---|---|---|---|---|")
    for name in dict.fromkeys(name for street in streets for name in street):
        values = [street[name] for street in streets if name in street]
        print(f"| {name} | {fmean(values):.2f} | {min(values):.2f} | {max(values):.2f} | {len(values)} |")


def print_seeds(rows: dict[str, list[dict[str, float]]], columns: dict[str, str]) -> None:
    """Each row's mean and range over its seeds, in each column's format."""

    def cell(values: list[float], form: str) -> str:
        return f"{fmean(values):{form}}" + f" ({min(values):{form}} to {max(values):{form}})" * (len(values) > 1)

    print(f"| Row | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for row, seeds in rows.items():
        print(f"| {row} | {' | '.join(cell([seed[name] for seed in seeds], form) for name, form in columns.items())} |")


class UnseenStreet:
    def __init__(self, mini: Parts, seed: int, turned: bool = True) -> None:
        self.mini, self.seed, self.look, self.rig = mini, seed, Look.drawn(seed), ring(mini.family.view_size)
        preset = list(PRESETS)[seed % len(PRESETS)]
        self.scene = Scene(Street(preset, seed, viewpoint=Viewpoint(heading=turned * seed * GOLDEN_ANGLE % 360)).plan())
        self.structures = plan_structures(self.scene, mini.controlnet, mini.controlnet)
        wording = Wording("", f"{self.look.time}, {self.look.weather}").by_place()
        self.places = {place: mini.encode_text(text) for place, text in wording.items()}
        self.texts = self.places[STREET], mini.encode_text("")

    def backend(self, steps: int = PANORAMA_STEPS) -> DiffusersBackend:
        return DiffusersBackend(self.mini, *self.texts, steps, self.mini.family.cfg, places=self.places)

    def uncoupled_views(self) -> list[Tensor]:
        sampler = ViewSampler(self.backend(), self.rig, self.structures, ViewSettings(False, views_at_once=8))
        return sampler.sample(None, self.seed)[0].views

    def jointly(self, branches: Branches, ensemble: Ensemble, strength: float = 1.0) -> Street360:
        backend = replace(branches.backend(*self.texts, JOINT_STEPS, self.mini.family.cfg), strength=strength)
        return JointSampler(backend, self.rig, ensemble, [self.structures] * len(ensemble.branches)).sample(self.seed)[
            0
        ]

    def true_views(self) -> list[Tensor]:
        """Renders, through the autoencoder."""
        shader, codec = Shader(self.scene, self.look), self.backend()
        return list(codec.decode(codec.encode(torch.stack([shader.picture(camera) for camera in self.rig.cameras]))))
