"""Trained weights on their way from the training code into ComfyUI."""

import shutil

import torch

from streetdiff_core.attention.lockstep import Pass
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.prompts.structure import hints_for
from streetdiff_core.sampling.joint import Ensemble
from streetdiff_core.sampling.panorama import panorama_beside


def install(server, folder):
    """As the manual says: copy both folders into `models`."""
    for name in ("loras", "model_patches"):
        shutil.copytree(folder / name, server.folder / "models" / name, dirs_exist_ok=True)


@torch.no_grad()
def prediction_errors(g, branches, name, model, text, structures, **options):
    """By how much each prediction in a run of the PAM Sampler differs from training's, at most."""
    models = {key: g.ProbeEstimates(model=link, name=name + key) for key, link in g.loras(name, model).items()}
    done = g.pam(**models, weights=g.weights(name), steps=4, scheduler="simple", cfg=1, **options)[2]
    logs = g.run(*(g.ProbeCalls(after=done, name=name + key) for key in ("panorama_model", "model")))
    family, size = branches.views.family, options["sample_size"]
    ensemble, differences = Ensemble(family, ring(), panorama_beside(family, size), size), []
    for step in zip(*logs, strict=True):
        record = {}
        for lenses, (noisy, sigmas, theirs) in zip(ensemble.branches, step, strict=True):
            sigma = sigmas.flatten()[0]
            coupled = Pass(branches.coupling, ensemble.correspondence, len(lenses) == 1, 1, sigma, record)
            ours = branches.estimate(noisy, hints_for(structures, lenses, 0), text, coupled)
            differences.append(float((ours - theirs).abs().max() / branches.views.clean_per_prediction(sigma)))
    return differences
