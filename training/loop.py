"""The one training loop: seeded steps, atomic checkpoints, exact resume."""

import argparse
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from streetdiff_core.errors import InputError, require_range
from streetdiff_core.formats.folders import claimed
from streetdiff_core.formats.resuming import Settings
from streetdiff_core.sampling.noise import derive_seed

from .checkpoints import Checkpoint
from .divergence import require_sound_step, require_sound_weights, require_trained
from .optimisers import Optimiser
from .settings import settings_of

CHECKPOINT = "checkpoint.safetensors"
WARM_UP_STEPS = 40
DECAY_SHARE = 0.6  # the rate falls linearly to zero over this last part of a run
PRECISIONS = {"no": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Run:
    out: Path
    steps: int
    rate: float
    batch: int = 1
    accumulate: int = 1
    seed: int = 0
    save_every: int = 200
    sample_every: int = 0
    precision: str = "no"
    settings: Settings = field(default_factory=Settings)  # what must not change when it is resumed

    def __post_init__(self) -> None:
        for name in ("steps", "batch", "accumulate", "save_every"):
            require_range(f"--{name.replace('_', '-')}", getattr(self, name), 1, 10**9)
        require_range("--rate", self.rate, 0, 10**9)

    @staticmethod
    def parser(
        description: str | None,
        steps: int,
        rate: float,
        batch: int = 0,
        data: str = "a folder that prepare or render_streets wrote",
    ) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=description)
        if data:
            parser.add_argument("--data", type=Path, required=True, help=data)
        parser.add_argument("--out", type=Path, required=True, help="a checkpoint found here is resumed")
        parser.add_argument("--steps", type=int, default=steps)
        if batch:
            parser.add_argument("--batch", type=int, default=batch, help="for each process")
        parser.add_argument("--accumulate", type=int, default=1, help="passes in each step, for each process")
        parser.add_argument("--rate", type=float, default=rate)
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--save-every", type=int, default=200)
        parser.add_argument("--precision", choices=list(PRECISIONS), default="no", help="mixed precision")
        return parser

    @classmethod
    def of(cls, args: argparse.Namespace, data: Iterable[Path] | None = None) -> "Run":
        """`data` is what is read of --data, if that is no data set."""
        given = {each.name: getattr(args, each.name) for each in fields(cls) if each.name in args}
        return cls(**given, settings=settings_of(args, free=["steps"], data=data))

    def rate_scale(self, step: int) -> float:
        return min(1, (step + 1) / WARM_UP_STEPS, (self.steps - step) / (DECAY_SHARE * self.steps))

    def is_due(self, every: int, done: int) -> bool:
        return every > 0 and (done % every == 0 or done == self.steps)


def mixed_precision(precision: str, device: torch.device) -> AbstractContextManager[object]:
    return nullcontext() if precision == "no" else torch.autocast(device.type, PRECISIONS[precision])


def join_processes() -> Accelerator:
    """Join the other processes of `accelerate launch`, and make this one's device the current one."""
    sharing = DistributedDataParallelKwargs(find_unused_parameters=True)  # a step may leave out the ControlNet
    on_cpu = not torch.accelerator.is_available()  # or CPU processes would each train alone
    return Accelerator(mixed_precision="no", cpu=on_cpu, kwargs_handlers=[sharing])


@contextmanager
def sole_run(out: Path) -> Iterator[None]:
    """Keep other runs out of the folder. The main process holds it for all, which wait until it does."""
    accelerator = join_processes()
    with claimed(out) if accelerator.is_main_process else nullcontext():
        accelerator.wait_for_everyone()
        yield


def _resume(checkpoint: Checkpoint, run: Run) -> int:
    if (taken := checkpoint.resume()) > run.steps:
        raise InputError(f"{run.out} has taken {taken} steps. Set --steps to that or more, or choose another --out.")
    return taken


def train(job: nn.Module, run: Run, sample: Callable[[], Tensor] | None = None) -> bool:
    """Minimise `job(pass_number)`, which draws its own batch from torch's seeded generator.

    A job's `read(pass_number, seed)`, if it has one, runs a pass ahead on another thread, so that it can cache data.
    `sample` gives a picture (3, H, W) for the log, which also takes the job's `figures`, if it has any.
    Returns True in the main process.
    """
    accelerator = join_processes()
    device, is_main = accelerator.device.type, accelerator.is_main_process
    optimiser = Optimiser(job.to(accelerator.device), run.rate, bfloat16=run.precision == "bf16")
    scaler = GradScaler(device, enabled=run.precision == "fp16")
    settings = replace(run.settings, options={**run.settings.options, "num_processes": accelerator.num_processes})
    checkpoint = Checkpoint(run.out / CHECKPOINT, job, optimiser, scaler, settings)
    first = _resume(checkpoint, run)
    # A second move, even to "cpu:0", would copy the weights away from the optimiser's views of them.
    prepared, mean_loss = accelerator.prepare(job, device_placement=[False]), None
    reader, read = ThreadPoolExecutor(1), getattr(job, "read", lambda _number, _seed: None)
    reading: Future[object] = reader.submit(lambda: None)

    def backward(number: int) -> float:
        nonlocal reading
        seed, next_seed = (derive_seed(run.seed, number + ahead, accelerator.process_index) for ahead in (0, 1))
        reading.result()
        reading = reader.submit(read, number + 1, next_seed)
        torch.manual_seed(seed)
        with accelerator.no_sync(prepared) if (number + 1) % run.accumulate else nullcontext():
            with mixed_precision(run.precision, accelerator.device):
                loss = prepared(number) / run.accumulate
            accelerator.backward(scaler.scale(loss))
        return loss.item()

    steps = tqdm(range(first, run.steps), initial=first, total=run.steps, disable=not is_main)
    with reader, SummaryWriter(run.out / "logs", purge_step=first + 1) if is_main else nullcontext() as log:
        for step in steps:
            loss = sum(map(backward, range(step * run.accumulate, (step + 1) * run.accumulate)))
            skipped_before = optimiser.skipped
            optimiser.step(run.rate_scale(step), scaler)
            require_sound_step(step + 1, loss, scaler, skipped=optimiser.skipped > skipped_before)
            if math.isfinite(loss):
                mean_loss = loss if mean_loss is None else 0.99 * mean_loss + 0.01 * loss
                steps.set_postfix(loss=f"{mean_loss:.4f}", refresh=False)
            if log is None:
                continue
            for name, value in {"loss": loss, **getattr(job, "figures", {})}.items():
                log.add_scalar(name, value, step + 1)
            if run.is_due(run.save_every, step + 1) and optimiser.has_stepped:
                require_sound_weights(optimiser)
                checkpoint.save(step + 1)
            if sample and run.is_due(run.sample_every, step + 1):
                with torch.no_grad():
                    log.add_image("sample", sample(), step + 1)
    require_trained(optimiser)
    if optimiser.skipped and is_main:
        steps.write(f"fp16 overflowed in {optimiser.skipped} of {run.steps - first} steps, which were skipped.")
    return is_main
