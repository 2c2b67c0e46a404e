"""What a GPU would mind, as far as the meta device shows it. It holds no values, so any wait for one raises."""

import copy
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from streetdiff_core.attention.modules import PARTS, Architecture, Coupling
from streetdiff_core.diffusers_backend.backend import DiffusersBackend, JointDiffusers
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.mini.architecture import WIDTHS
from streetdiff_core.prompts.headings import HeadingText, Text
from streetdiff_core.prompts.structure import PictureSource, Structure, hints_for
from streetdiff_core.sampling.backend import Batch
from streetdiff_core.sampling.joint import Ensemble
from streetdiff_core.sampling.noise import Draw


class Traffic(TorchDispatchMode):
    """Counts the tensors, other than single numbers, that go to the device, and notes the types that are there."""

    def __init__(self):
        super().__init__()
        self.uploads, self.dtypes = 0, set()

    def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        given, made = (list(filter(torch.is_tensor, tree_leaves(x))) for x in (args, result))
        self.dtypes |= {x.dtype for x in made if x.is_meta}
        self.uploads += any(x.is_meta for x in made) and any(x.is_cpu and x.numel() > 1 for x in given)
        return result


@torch.no_grad()
def traffic(mini, dtype, steps, joint):
    unet, control = (torch.nn.Module.to(copy.deepcopy(x), "meta", dtype) for x in (mini.unet, mini.controlnet))
    text = Text(mini.encode_text("day").tokens.to("meta"))
    backend = DiffusersBackend(replace(mini, unet=unet), text, text, steps, 2, [HeadingText(text, 0)])
    partial_hint = [Structure(control, PictureSource(torch.rand(1, 3, 16, 128), "depth"))]
    ensemble = Ensemble(mini.family, ring(32, 4), Sphere(128, 32), 32)
    panorama, views = (Batch(each, [Draw(0)], hints_for(partial_hint, each, 0)) for each in ensemble.branches)
    coupling = Coupling(Architecture("the mini", WIDTHS, PARTS)).to("meta")
    with Traffic() as seen:
        if joint:
            JointDiffusers(backend, backend, coupling).denoise(ensemble, [replace(panorama, wraps=True), views])
        else:
            held = {"latents": torch.zeros(4, 4, 8, 8, device="meta"), "release": torch.rand(4, 1, 8, 8)}
            backend.denoise(replace(views, draws=[Draw(0)] * 4, noise_level=0.6, **held))
    return seen


@pytest.mark.parametrize(("dtype", "joint"), [(torch.float16, False), (torch.bfloat16, False), (torch.float32, True)])
def test_a_step_uploads_nothing_waits_for_nothing_and_needs_no_float64(mini, dtype, joint):
    one, two = (traffic(mini, dtype, steps, joint) for steps in (1, 2))
    assert 0 < one.uploads == two.uploads
    assert dtype in two.dtypes and torch.float64 not in two.dtypes
