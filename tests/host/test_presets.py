"""Presets, and batches that follow the memory."""

from uuid import uuid4

import pytest
import torch

from streetdiff_core.sampling.schedule import sigma_at
from tools.comfy_server import WorkflowError


def calls(g, sampler, model=None, **options):
    """Sigma and batch size of each UNet call."""
    name = uuid4().hex
    done = sampler(model=g.ProbeRecord(model=model or g.mini, name=name), **options)
    return g.run(g.ProbeCalls(after=done, name=name))[:, :2].T


@pytest.mark.parametrize(("preset", "steps", "level"), [("draft", 8, 0.5), ("standard", 20, 0.2), ("fine", 25, 0)])
def test_a_preset_sets_the_steps_and_where_guidance_stops(g, preset, steps, level):
    sigmas, batches = calls(g, g.pano, preset=preset, width=128)
    is_guided = sigmas >= (sigma_at(level) if level else 0)
    assert len(sigmas) == steps and torch.equal(batches, 1.0 + is_guided) and is_guided.all() == (not level)


def test_view_passes_and_both_joint_branches_follow_the_preset(g):
    grey = g.image(torch.full((1, 3, 32, 128), 0.5))
    sigmas, batches = calls(g, g.views, preset="draft", panorama=grey, sample_size=32)
    assert len(sigmas) == 2 * 5 and torch.equal(batches, 4.0 + 4 * (sigmas >= sigma_at(0.5)))
    sigmas, batches = calls(g, g.pam, preset="draft", panorama_model=None)
    assert torch.equal(batches, torch.tensor([1.0, 8] * 8) * (1 + (sigmas >= sigma_at(0.5))))


def test_your_own_steps_and_patches_on_guidance_stay_guided_to_the_end(g):
    draft, patched = {"preset": "draft"}, g.APG(model=g.mini)
    assert set(calls(g, g.pam, patched, **draft, panorama_model=None)[1].tolist()) == {2, 16}
    for options in ({"steps": 20}, draft | {"sampler_name": "euler_cfg_pp"}, draft | {"model": patched}):
        assert (calls(g, g.pano, width=128, **options)[1] == 2).all()
    assert (calls(g, g.pano, width=128, steps=4, cfg=1)[1] == 1).all()
    with pytest.raises(WorkflowError, match="steps is 0; set it between 1"):
        g.run(g.pano(steps=g.PrimitiveInt(value=0)))


def test_views_that_run_out_of_memory_are_halved_and_the_picture_stays_the_same(g):
    options = {"panorama": g.image(torch.rand(1, 3, 64, 256)), "structure": g.planned(), "cfg": 1}
    small = g.ProbeRecord(model=g.ProbeSmallMemory(model=g.mini, most=1), name=(name := uuid4().hex))
    cramped = g.views(model=small, **options)
    roomy, halved, log = g.run(g.views(**options), cramped, g.ProbeCalls(after=cramped, name=name))
    assert log[:, 1].tolist() == [4, 2] + [1] * 8 * 3 and (roomy - halved).abs().max() < 1e-3
    with pytest.raises(WorkflowError, match="out of memory"):
        g.run(g.views(model=g.ProbeSmallMemory(model=g.mini, most=0), **options))
