"""The three training stages, on two small scenes."""

import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks import ablations
from streetdiff_core.attention.lockstep import Pass
from streetdiff_core.attention.modules import PARTS
from streetdiff_core.attention.weights import FOLDERS
from streetdiff_core.diffusers_backend.denoiser import estimate_clean
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.prompts.structure import hints_for, plan_structures
from streetdiff_core.render.scene import Scene
from streetdiff_core.sampling.joint import Ensemble
from streetdiff_core.sampling.panorama import panorama_beside
from streetdiff_core.sampling.wrapping import CircularConvolutions
from tools.run import ROOT
from training import render_streets, train_streetdiff
from training.branches import Branches
from training.configs import PRESETS, parse_with_configs
from training.scenes import Scenes
from training.stages import STAGES

from .scripts import disturb, run
from .small_models import cache_as

DIES_WHILE_SAVING = """
import os, signal
from streetdiff_core import files
from training import train_streetdiff

def save_file(tensors, path, metadata, whole=files.save_file):
    whole(tensors, path, metadata)
    if metadata.get("step") == "4":
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)

files.save_file = save_file
train_streetdiff.main()
"""


def options(rings, out, *more, stage="end-to-end", steps=2):
    quick = ["--size", 32, "--sample-every", 0, "--steps", steps, "--rate", 0.2]
    return list(map(str, ["--data", rings, "--out", out, "--stage", stage, *quick, *more]))


def job_for(*arguments, **named):
    return train_streetdiff.prepare(train_streetdiff.parser().parse_args(options(*arguments, **named)))


def stored(folder):
    files = {kind: next(folder.glob(f"*/*-{kind}.safetensors")) for kind in FOLDERS}
    return {f"{kind}/{name}": x for kind, path in files.items() for name, x in load_file(path).items()}


def changed(before, after):
    """The LoRAs and kinds of module that are new or different."""
    names = (name for name, x in after.items() if name not in before or not torch.equal(x, before[name]))
    return {name.split("/")[1].split(".")[0] if name.startswith("coupling") else name.split("/")[0] for name in names}


def test_each_stage_trains_what_the_paper_says(rings, tmp_path):
    run(train_streetdiff, *options(rings, tmp_path / "0", "--rate", 0, stage=1))
    run(train_streetdiff, *options(rings, tmp_path / "1", stage=1))
    run(train_streetdiff, *options(rings, tmp_path / "2", "--start", tmp_path / "1", stage=2))
    run(train_streetdiff, *options(rings, tmp_path / "3", "--start", tmp_path / "2", "--sample-every", 2, stage=3))
    results = [stored(tmp_path / stage) for stage in "0123"]
    assert changed(*results[0:2]) == {"views", "panorama", "fusion"}
    assert changed(*results[1:3]) == {"caa", "clean"}
    assert changed(*results[2:4]) == {"views", "panorama", "fusion", "caa", "clean", "pam"}
    assert all(x.any() for name, x in results[3].items() if name.endswith("output.weight"))
    log = EventAccumulator(str(tmp_path / "3/logs")).Reload()
    assert [event.step for event in log.Scalars("loss")] == [1, 2]
    assert [(picture.width, picture.height) for picture in log.Images("sample")] == [(128, 64)]


@torch.no_grad()
def test_fresh_modules_and_loras_change_nothing(mini):
    branches, ensemble = (
        Branches(mini, None, PARTS),
        Ensemble(mini.family, ring(), panorama_beside(mini.family, 32), 32),
    )
    structures, text = plan_structures(Scene(PresetStreet().plan()), mini.controlnet, None), mini.encode_text("night")
    record, sigma = {}, torch.tensor(2.0)
    for lenses, x in zip(ensemble.branches, (torch.randn(1, 4, 8, 32), torch.randn(8, 4, 8, 8)), strict=True):
        hints, is_panorama = hints_for(structures, lenses, 0), len(x) == 1
        ours = branches.estimate(
            x, hints, text, Pass(branches.coupling, ensemble.correspondence, is_panorama, 1, sigma, record)
        )
        with CircularConvolutions() if is_panorama else torch.no_grad():
            torch.testing.assert_close(ours, estimate_clean(mini, x, sigma, hints, text, text, None), atol=1e-5, rtol=0)
    assert record.keys() == branches.coupling.pam.keys()


def gradients(job):
    disturb(job.branches)
    torch.manual_seed(1)
    job(0).backward()
    return {name: weight.grad for name, weight in job.named_parameters()}


def test_gradient_checkpointing_changes_no_gradient(rings, tmp_path):
    plain, replayed = (gradients(job_for(rings, tmp_path, *flag)) for flag in ([], ["--gradient-checkpointing"]))
    assert all(gradient.any() for gradient in plain.values())
    torch.testing.assert_close(replayed, plain, atol=1e-6, rtol=1e-3)


def test_the_loss_is_equation_5(rings, tmp_path):
    job = job_for(rings, tmp_path)

    def loss(panorama_weight):
        job.panorama_weight = panorama_weight
        torch.manual_seed(1)
        return job(0).item()

    views, both, doubled = map(loss, (0, 1, 2))
    assert 0 < views < both and doubled - both == pytest.approx(both - views, rel=1e-4)


def test_a_run_killed_in_the_middle_of_a_save_resumes_to_the_same_weights(rings, tmp_path):
    more = ["--save-every", 2, "--accumulate", 2]
    broken = options(rings, tmp_path / "broken", *more, steps=5)
    assert subprocess.run([sys.executable, "-c", DIES_WHILE_SAVING, *broken], cwd=ROOT).returncode == -signal.SIGKILL
    run(train_streetdiff, *broken)
    run(train_streetdiff, *options(rings, tmp_path / "whole", *more, steps=5))
    whole, resumed = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
    logged = EventAccumulator(str(tmp_path / "broken/logs")).Reload().Scalars("loss")
    assert [event.step for event in logged] == [1, 2, 3, 4, 5] and not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_trains_float32_weights_and_resumes(rings, tmp_path, precision):
    for steps in (1, 3):
        run(train_streetdiff, *options(rings, tmp_path, "--precision", precision, steps=steps))
    weights = {name: x for name, x in load_file(tmp_path / "checkpoint.safetensors").items() if name.startswith("job/")}
    assert all(x.dtype == torch.float32 and x.isfinite().all() for x in weights.values())
    # A view's middle block has one cell at this size, so its own queries and keys get no gradient.
    idle = "job/trained.views/lora_unet_mid_block_attentions_0_transformer_blocks_0_attn1_to_{}/lora_up/weight"
    assert {name for name, x in weights.items() if not x.any()} <= {idle.format("q"), idle.format("k")}


def test_accelerate_launch_joins_two_cpu_processes(rings, saved, tmp_path):
    """It also loads the model by hub id, from a cache."""
    folder, _ = saved("SD1.5")
    environment = (
        os.environ | cache_as(folder / "model", "someone/small", tmp_path / "hub") | {"CUDA_VISIBLE_DEVICES": ""}
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port, "-m", "training.train_streetdiff"]
    more = ["--size", 64, "--accumulate", 2]
    pair = options(rings, tmp_path / "pair", *more, "--model", "someone/small")
    subprocess.run([*launch, *pair], check=True, cwd=ROOT, env=environment)
    run(train_streetdiff, *options(rings, tmp_path / "alone", *more, "--model", folder / "model"))
    assert changed(stored(tmp_path / "alone"), stored(tmp_path / "pair")) == {
        "views",
        "panorama",
        "caa",
        "pam",
        "clean",
    }


@pytest.mark.parametrize("family", ["SD1.5", "SDXL"])
def test_stock_models_train_and_refuse_each_others_weights(rings, saved, tmp_path, family):
    folder, _ = saved(family)
    model = ["--model", folder / "model", "--controlnet", folder / "control", "--size", 128, "--gradient-checkpointing"]
    run(train_streetdiff, *options(rings, tmp_path / "stock", *model, steps=4))
    assert all(x.any() for x in stored(tmp_path / "stock").values())
    with pytest.raises(SystemExit, match=f"trained for {family}, but the model is the mini"):
        run(train_streetdiff, *options(rings, tmp_path / "mini", "--start", tmp_path / "stock"))


def test_latents_are_encoded_once(rings, mini):
    calls = []
    counting = replace(mini, encode=lambda pictures: calls.append(len(pictures)) or mini.encode(pictures))
    first = Scenes(rings, counting, 96).latents(1)
    encoded, again = len(calls), Scenes(rings, counting, 96).latents(1)
    assert (encoded, len(calls)) == (10, 11)  # each Scenes also probes the autoencoder
    assert first.views.shape == (8, 4, 24, 24) and torch.equal(first.panorama, again.panorama)


def test_the_command_line_overrides_a_config_which_overrides_its_preset(tmp_path):
    config = tmp_path / "run.yaml"
    config.write_text("preset: sd15\ndata: d\nstage: 2\nprecision: no\nrank: 4\nseed: 5\nstages:\n  2: {steps: 7}\n")
    args = parse_with_configs(train_streetdiff.parser(), ["--config", str(config), "--out", "o", "--seed", "6"])
    assert (args.steps, args.precision, args.rank, args.seed, args.gradient_checkpointing) == (7, "no", 4, 6, True)
    for preset in PRESETS:
        lines = (["--preset", preset, "--data", "d", "--out", "o", "--stage", stage] for stage in STAGES)
        *staged, whole = (parse_with_configs(train_streetdiff.parser(), line).steps for line in lines)
        assert sum(staged) == whole


def test_mistakes_are_named(rings, tmp_path):
    run(render_streets, "--out", tmp_path / "loose", "--scenes", 2, "--size", 32, "--workers", 1)
    (tmp_path / "bad.yaml").write_text("- steps")
    for arguments, message in (
        (options(rings, tmp_path / "out", stage=2), "builds on stage 1"),
        (options(rings, tmp_path / "out", "--start", tmp_path, stage=2), "finished stage"),
        (options(tmp_path / "loose", tmp_path / "out"), "render_streets --ring"),
        (options(rings, tmp_path / "out", "--config", tmp_path / "bad.yaml"), "Cannot read"),
    ):
        with pytest.raises(SystemExit, match=message):
            run(train_streetdiff, *arguments)


@pytest.mark.parametrize(
    "name", [name for name, v in ablations.VARIANTS.items() if v.is_naive or v.fusion != "attention"]
)
def test_an_ablations_own_parts_learn(rings, tmp_path, name):
    variant = ablations.VARIANTS[name]
    job = ablations.trained(variant, ["--data", rings, "--size", 32], tmp_path, steps=2)
    assert ("fusion" in job.branches.coupling.architecture.parts) == variant.is_naive
    own = [x for key, x in job.named_parameters() if key.startswith("controls") or "pam/up0/output" in key]
    assert len(own) == (3 if variant.fusion in ablations.MODES else 1) and all(x.any() for x in own)
