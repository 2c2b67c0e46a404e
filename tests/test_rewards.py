import math

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import avg_pool2d

from streetdiff_core.geometry.rigs import ring
from streetdiff_core.metrics.consistency import detail, overlap_psnr
from streetdiff_core.mini.architecture import BUNDLED_STAGES
from training import optimisers, rewards, train_judges, train_reward
from training.branches import Branches
from training.evaluation.results import Result
from training.evaluation.scores import Judges, Tally
from training.policy import Policy, ancestral, log_probability
from training.pretrained import Segmenter, TextMatcher
from training.rewards import advantages, clipped_loss, geometric_reward

from .scripts import run


def options(rings, out, *more):
    sizes = ["--size", 32, "--group", 4, "--rollout-steps", 4, "--semantic-weight", 0]
    return ["--data", rings, "--start", BUNDLED_STAGES, "--out", out, *sizes, *more]


def job_of(rings, tmp_path, *more):
    return train_reward.prepare(train_reward.parser().parse_args(map(str, options(rings, tmp_path, *more))))[0]


@pytest.mark.parametrize(
    "more", [[], ["--at-once", 3, "--tune", "weights", "--detail-floor", "start"], ["--method", "ddpo", "--at-once", 2]]
)
def test_the_ratio_is_one_before_the_first_update_and_moves_after_it(rings, tmp_path, more):
    job = job_of(rings, tmp_path, *more)
    for number in range(job.tuning.passes):
        job(number).backward()
        assert job.figures["largest change of the ratio"] < 1e-6 and job.figures.get("KL", 0) < 1e-9
    for weight in (weight for weight in job.parameters() if weight.grad is not None):
        weight.data -= 0.01 * weight.grad.sign()
    assert job(1) < 1 and job.figures["largest change of the ratio"] > 1e-5 and job.figures.get("KL", 1) > 1e-8


def test_dpo_starts_at_ln_2_and_learns_to_prefer_its_winners(rings, tmp_path):
    job = job_of(rings, tmp_path, "--method", "dpo")
    job(0)

    def loss():
        torch.manual_seed(0)
        return job(1)

    (first := loss()).backward()
    job.gains.weight.data -= 0.01 * job.gains.weight.grad.sign()
    assert first.item() == pytest.approx(math.log(2), abs=1e-3) and loss().item() < first.item()


def test_the_log_probability_and_the_step_equal_their_references():
    x, mean = torch.randn(2, 3, 8, 4, 2, 2)
    assert torch.allclose(
        log_probability(x, mean, 0.7), torch.distributions.Normal(mean, 0.7).log_prob(x).flatten(1).mean(1)
    )
    down, up = ancestral(5, 3)
    assert (down, up) == pytest.approx((3**2 / 5, 3 * 4 / 5)) and math.hypot(down, up) == pytest.approx(3)


def test_the_field_and_the_action_together_are_the_samplers_unit_noise(rings, tmp_path):
    policy = job_of(rings, tmp_path).policy
    torch.manual_seed(0)
    assert policy.noise(40).views.var() == pytest.approx(1, abs=0.03)
    assert policy.noise(40, private_views=False).views.var() == pytest.approx(0.9, abs=0.03)


def test_equation_6_stops_pushing_past_its_clip():
    ratio = torch.tensor([1.0, 1.3, 1.3, 0.7, 0.7], requires_grad=True)
    clipped_loss(ratio, torch.tensor([1.0, 1, -1, 1, -1]), 0.2).backward()
    assert (5 * ratio.grad).tolist() == pytest.approx([-1, 0, 1, -1, 0])
    assert advantages(torch.tensor([1.0, 2, 3])).tolist() == pytest.approx([-1, 0, 1], abs=1e-3)
    assert not advantages(torch.full((4,), 30.0)).any()


def test_neither_blur_nor_haze_wins_reward(rings, mini):
    from training.scenes import Scenes

    scenes = Scenes(rings, mini, 64)
    with torch.no_grad():
        views = mini.decode(scenes.latents(0).views + 0.1 * torch.randn(8, 4, 16, 16)) / 2 + 0.5
    real, rig = detail(list(views), scenes.rig), scenes.rig
    for cheat in (avg_pool2d(views, 3, 1, 1, count_include_pad=False), 0.5 * views + 0.25):
        assert overlap_psnr(list(cheat), rig) > overlap_psnr(list(views), rig) + 1
        assert geometric_reward(list(cheat), rig, real) < geometric_reward(list(views), rig, real) + 0.01
        assert geometric_reward(list(cheat), rig, real, 2) < geometric_reward(list(views), rig, real, 2) - 1


def test_a_resumed_run_ends_on_the_same_weights_and_the_file_holds_the_tuned_policy(rings, tmp_path, monkeypatch, mini):
    common = ["--steps", 4, "--save-every", 1, "--rate", 1]
    run(train_reward, *options(rings, tmp_path / "whole", *common))
    real_step, steps = optimisers.Optimiser.step, []

    def step_or_die(self, *arguments):
        steps.append(0)
        if len(steps) == 4:
            raise KeyboardInterrupt
        real_step(self, *arguments)

    monkeypatch.setattr(optimisers.Optimiser, "step", step_or_die)
    with pytest.raises(KeyboardInterrupt):
        run(train_reward, *options(rings, tmp_path / "broken", *common))
    run(train_reward, *options(rings, tmp_path / "broken", *common))
    whole, resumed = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ("whole", "broken"))
    assert len(steps) == 6 and torch.equal(whole["job/gains.weight"], resumed["job/gains.weight"])

    job = job_of(rings, tmp_path / "other")
    job(0)
    job.gains.weight.data = whole["job/gains.weight"]
    state, saved = job.policy.noise(1), Policy(Branches(mini, tmp_path / "whole"), job.policy.ensemble)
    with torch.no_grad():
        tuned, loaded, before = (
            p.estimate(state, torch.tensor(1.0), job.group.brief).views for p in (job.policy, saved, job.reference)
        )
    assert (tuned - loaded).abs().max() < 0.05 * (tuned - before).abs().max()


@pytest.mark.parametrize("family", ["SD1.5", "SDXL"])
def test_stock_models_are_tuned_with_clip_in_half_precision(saved, rings, labellers, tmp_path, family):
    from training import train_streetdiff

    folder, _ = saved(family)
    base = ["--model", folder / "model", "--controlnet", folder / "control", "--size", 64, "--precision", "bf16"]
    run(
        train_streetdiff,
        *base,
        "--data",
        rings,
        "--out",
        tmp_path / "base",
        "--stage",
        "end-to-end",
        "--steps",
        2,
        "--sample-every",
        0,
    )
    own = ["--start", tmp_path / "base", "--clip", labellers / "clip", "--semantic-weight", 1, "--tune", "weights"]
    run(
        train_reward,
        *options(rings, tmp_path / "tuned", *base, *own, "--steps", 2, "--group", 2, "--gradient-checkpointing"),
    )
    for kind, changes in (("loras/{}-views", True), ("loras/{}-panorama", False), ("model_patches/{}-coupling", True)):
        before, after = (load_file(tmp_path / name / f"{kind.format(name)}.safetensors") for name in ("base", "tuned"))
        assert any(not torch.equal(before[key], after[key]) for key in before) == changes


@pytest.mark.parametrize("method", ["grpo", "dpo"])
def test_a_reward_that_is_not_finite_stops_the_run(rings, tmp_path, monkeypatch, method):
    monkeypatch.setattr(rewards, "geometric_reward", lambda *_: math.nan)
    with pytest.raises(SystemExit, match="The reward holds NaN"):
        run(train_reward, *options(rings, tmp_path, "--method", method, "--steps", 1))
    assert not list(tmp_path.rglob("*.safetensors"))


def test_the_judges_load_as_any_transformers_model(rings, tmp_path):
    run(train_judges, "--data", rings, "--out", tmp_path, "--steps", 2, "--batch", 2)
    picture = torch.rand(3, 64, 64)
    assert Segmenter(str(tmp_path / "segmenter")).classes(picture, (20, 30)).shape == (20, 30)
    day, night, both, neither = TextMatcher(str(tmp_path / "words")).scores(
        [picture] * 4, ["Day", "night", "day, night", "x"]
    )
    assert day != night and both == pytest.approx(float(day + night) / 2, abs=1e-3) and neither == 0
    unknown = Result("", [picture] * 8, ring(64), ["words that it does not know"])
    assert Tally([unknown], Judges(matcher=TextMatcher(str(tmp_path / "words"))), 64).scores(None)["text_score"] is None
