"""The one training loop: seeded steps, atomic checkpoints, exact resume."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn
from tqdm import tqdm

from streetdiff_core.errors import InputError, require_range
from streetdiff_core.sampling.noise import derive_seed

from .optimisers import Optimiser

VERSION_KEY, VERSION = "streetdiff_checkpoint_version", 1
WARM_UP_STEPS = 40
DECAY_SHARE = 0.6  # the rate falls linearly to zero over this last part of a run


@dataclass(frozen=True)
class Run:
    data: Path
    out: Path
    steps: int
    batch: int
    rate: float
    seed: int = 0
    save_every: int = 200
    precision: str = "no"

    def __post_init__(self) -> None:
        for name in ("steps", "batch", "save_every"):
            require_range(f"--{name}", getattr(self, name), 1, 10**9)

    @staticmethod
    def parser(description: str | None, steps: int, batch: int, rate: float) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--data", type=Path, required=True, help="a folder that render_streets wrote")
        parser.add_argument("--out", type=Path, required=True, help="a checkpoint found here is resumed")
        parser.add_argument("--steps", type=int, default=steps)
        parser.add_argument("--batch", type=int, default=batch, help="for each process")
        parser.add_argument("--rate", type=float, default=rate)
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--save-every", type=int, default=200)
        parser.add_argument("--precision", choices=("no", "bf16"), default="no", help="mixed precision")
        return parser

    @property
    def checkpoint(self) -> Path:
        return self.out / "checkpoint.safetensors"

    def rate_scale(self, step: int) -> float:
        return min(1, (step + 1) / WARM_UP_STEPS, (self.steps - step) / (DECAY_SHARE * self.steps))


def train(job: nn.Module, run: Run) -> bool:
    """Minimise `job(step)`, which draws its own batch from torch's seeded generator. True in the main process."""
    sharing = DistributedDataParallelKwargs(find_unused_parameters=True)  # a step may leave out the ControlNet
    on_cpu = not torch.accelerator.is_available()  # or CPU processes would each train alone
    accelerator = Accelerator(mixed_precision=run.precision, cpu=on_cpu, kwargs_handlers=[sharing])
    optimiser = Optimiser(job.to(accelerator.device), run.rate, bfloat16=run.precision == "bf16")
    first = _resume(job, optimiser, run.checkpoint) if run.checkpoint.exists() else 0
    # A second move, even to "cpu:0", would copy the weights away from the optimiser's views of them.
    prepared, mean_loss = accelerator.prepare(job, device_placement=[False]), None
    steps = tqdm(range(first, run.steps), initial=first, total=run.steps, disable=not accelerator.is_main_process)
    for step in steps:
        torch.manual_seed(derive_seed(run.seed, step, accelerator.process_index))
        loss = prepared(step)
        accelerator.backward(loss)
        nn.utils.clip_grad_norm_(job.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step(run.rate_scale(step))
        job.zero_grad()
        mean_loss = loss.item() if mean_loss is None else 0.99 * mean_loss + 0.01 * loss.item()
        steps.set_postfix(loss=f"{mean_loss:.4f}", refresh=False)
        if accelerator.is_main_process and ((step + 1) % run.save_every == 0 or step + 1 == run.steps):
            _save(job, optimiser, step + 1, run.checkpoint)
    return accelerator.is_main_process


def _save(job: nn.Module, optimiser: Optimiser, step: int, path: Path) -> None:
    groups = {"job": job.state_dict(), "optimiser": optimiser.state_dict()}
    tensors = {f"{group}/{key}": value.contiguous() for group, state in groups.items() for key, value in state.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, path.with_suffix(".partial"), {VERSION_KEY: str(VERSION), "step": str(step)})
    path.with_suffix(".partial").replace(path)


def _resume(job: nn.Module, optimiser: Optimiser, path: Path) -> int:
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    if int(metadata[VERSION_KEY]) > VERSION:
        raise InputError(f"A newer StreetDiff wrote {path}. Update your clone.")
    tensors = load_file(path)
    job_state, optimiser_state = (
        {key.removeprefix(group): value for key, value in tensors.items() if key.startswith(group)}
        for group in ("job/", "optimiser/")
    )
    if job_state.keys() != job.state_dict().keys():
        raise InputError(f"{path} belongs to another training script. Choose another --out.")
    job.load_state_dict(job_state)
    optimiser.load_state_dict(optimiser_state)
    return int(metadata["step"])
