"""Training that overflows, and training that is resumed after a change."""

import math
import shutil

import datasets
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from streetdiff_core.errors import InputError
from streetdiff_core.files import write_tensors
from streetdiff_core.formats.resuming import digest
from streetdiff_core.mini.architecture import BUNDLED_STAGES
from training import render_streets, train_autoencoder, train_camera, train_refiner, train_streetdiff
from training.data import read_rows
from training.loop import Run, train
from training.settings import settings_of

from .scripts import run


class Spoilt(torch.nn.Module):
    """A sound loss, which `spoil(loss, pass_number)` changes."""

    def __init__(self, spoil):
        super().__init__()
        self.weight, self.spoil = torch.nn.Parameter(torch.ones(4)), spoil

    def forward(self, number):
        return self.spoil(self.weight.square().mean(), number)


@pytest.mark.parametrize(("steps", "message"), [(3, "Nothing was trained"), (40, "step 17: fp16 keeps overflowing")])
def test_fp16_that_always_overflows_exports_nothing_and_the_remedy_works(tmp_path, monkeypatch, steps, message):
    def overflowing(job, _number):
        ones = torch.ones(2, 2)
        return ((300 * ones) @ (300 * ones)).mean() * next(job.parameters()).sum()

    monkeypatch.setattr(train_refiner.Carving, "forward", overflowing)
    options = "--out", tmp_path, "--steps", steps, "--save-every", 2, "--pairs", 1, "--precision"
    with pytest.raises(SystemExit, match=f"{message}.*--precision bf16"):
        run(train_refiner, *options, "fp16")
    assert not list(tmp_path.glob("*.safetensors"))
    run(train_refiner, *options, "bf16")
    assert (tmp_path / "refiner.safetensors").exists()


def test_fp16_may_skip_a_few_steps_but_not_every_other_one(tmp_path, capsys):
    job = Spoilt(lambda loss, number: loss * math.inf if number % 2 == 0 else loss)
    assert train(job, Run(tmp_path, 6, 0.1, precision="fp16")) and (job.weight < 1).all()
    assert "overflowed in 3 of 6 steps" in capsys.readouterr().out
    with pytest.raises(InputError, match="step 33: fp16 keeps overflowing"):
        train(job, Run(tmp_path, 100, 0.1, precision="fp16"))


@pytest.mark.parametrize(
    ("precision", "spoil"),
    [
        ("no", lambda loss: loss * math.nan),
        ("bf16", lambda loss: (loss - loss.detach()).sqrt()),  # only the gradient
        ("no", lambda loss: loss + math.inf),  # only the loss
        ("fp16", lambda loss: loss + math.nan),
    ],
)
def test_a_step_that_is_not_finite_stops_the_run_at_its_last_sound_checkpoint(tmp_path, precision, spoil):
    job = Spoilt(lambda loss, number: spoil(loss) if number == 2 else loss)
    with pytest.raises(InputError, match=r"step 3: the loss or its gradients are NaN.*--rate"):
        train(job, Run(tmp_path, 5, 0.1, save_every=1, precision=precision))
    assert load_file(tmp_path / "checkpoint.safetensors")["optimiser/adamw.0.step"] == 2


def test_weights_too_large_to_export_are_not_saved(tmp_path):
    with pytest.raises(InputError, match="A trained weight holds NaN or infinite"):
        train(Spoilt(lambda loss, _: loss), Run(tmp_path, 1, 1e8))
    assert not list(tmp_path.glob("*.safetensors"))


def test_a_run_goes_on_only_with_the_same_options_and_data(rings, tmp_path):
    data, out = shutil.copytree(rings, tmp_path / "moved"), tmp_path / "out"
    options = "--out", out, "--batch", 1, "--data", data, "--steps", 2
    run(train_autoencoder, *options, "--data", rings, "--steps", 1)
    run(train_autoencoder, *options, "--save-every", 1)
    before = (out / "checkpoint.safetensors").read_bytes()
    for change, message in (
        (["--seed", 1, "--rate", 1], r"begun with --rate 0\.002; --seed 0\."),
        (["--precision", "bf16"], "begun with --precision no"),
        (["--steps", 1], "has taken 2 steps"),
    ):
        with pytest.raises(SystemExit, match=message):
            run(train_autoencoder, *options, *change)
    shutil.copy(data / "train-00000.parquet", data / "train-00001.parquet")
    with pytest.raises(SystemExit, match=r"--data .*moved, whose contents were different"):
        run(train_autoencoder, *options)
    assert (out / "checkpoint.safetensors").read_bytes() == before


def test_a_stage_notices_other_weights_in_its_start(rings, tmp_path):
    start = shutil.copytree(BUNDLED_STAGES, tmp_path / "start")

    def settings(*more):
        line = ["--data", rings, "--out", "o", "--stage", 3, "--start", start, *more]
        return settings_of(train_streetdiff.parser().parse_args(map(str, line)))

    begun = settings()
    assert not begun.changes_to(settings("--sample-every", 1, "--gradient-checkpointing"))
    write_tensors({"other": torch.ones(1)}, {}, next(start.glob("loras/*-views.safetensors")))
    assert begun.changes_to(settings()) == [f"--start {start}, whose contents were different"]


def test_weights_that_are_exported_again_are_the_same_contents(tmp_path):
    files = [tmp_path / f"{number}.safetensors" for number in range(4)]
    for path in files:
        write_tensors({"a": torch.ones(2), "b": torch.zeros(2)}, dict.fromkeys("cdefgh", ""), path)
    assert len({digest([path]) for path in files}) == 1


def test_priors_of_a_run_that_saved_nothing_are_made_again(tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "photo.png")
    write_tensors({"latents": torch.zeros(3, 4, 16, 16)}, {}, priors := tmp_path / "out/priors.safetensors")
    sizes = "--width", 32, "--height", 32, "--priors", 3
    run(train_camera, "--data", tmp_path, "--out", tmp_path / "out", "--steps", 1, *sizes)
    assert load_file(priors)["latents"].shape == (3, 4, 8, 8)


@pytest.mark.parametrize(("option", "begun"), [(["--size", 64], "--ring"), (["--ring"], "--size 64")])
def test_rendering_goes_on_only_at_the_same_size_and_cameras(rings, option, begun):
    with pytest.raises(SystemExit, match=rf"begun with {begun}\."):
        run(render_streets, "--out", rings, "--scenes", 2, *option)


@pytest.mark.parametrize(("column", "value"), [("format_version", [1]), ("format_version", None), ("camera", 3)])
def test_a_wrongly_typed_column_is_named(rings, tmp_path, column, value):
    rows = read_rows(rings).select([0]).remove_columns(column)
    datasets.concatenate_datasets([rows, datasets.Dataset.from_dict({column: [value]})], axis=1).to_parquet(
        tmp_path / "train-0.parquet"
    )
    with pytest.raises(InputError, match=f"cannot be read.*{column}"):
        read_rows(tmp_path)
