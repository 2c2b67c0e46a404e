"""The on-disk data set: Parquet shards with one row per picture, as the `datasets` library reads them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from streetdiff_core.errors import InputError
from streetdiff_core.sampling.noise import derive_seed

DATA_VERSION = 1
LAYERS = ("image", "segmentation", "lines")
FEATURES = datasets.Features(
    {
        "format_version": datasets.Value("int32"),
        "scene": datasets.Value("string"),
        "camera": datasets.Value("string"),  # a rig of one camera as JSON; null for a panorama
        "caption": datasets.Value("string"),
        "labelled_by": datasets.Value("string"),
        **dict.fromkeys(LAYERS, datasets.Image()),
    }
)
datasets.disable_progress_bars()


def shard_path(folder: Path, index: int) -> Path:
    return folder / f"train-{index:05}.parquet"


def write_shard(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    """A shard appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    encoded = [FEATURES.encode_example({"format_version": DATA_VERSION, **row}) for row in rows]
    datasets.Dataset.from_list(encoded, FEATURES).to_parquet(partial)
    partial.replace(path)


def read_rows(folder: Path) -> datasets.Dataset:
    shards = sorted(map(str, folder.glob("train-*.parquet")))
    if not shards:
        raise InputError(f"{folder} holds no data set. Make one with `python -m training.render_streets`.")
    rows = datasets.load_dataset("parquet", data_files=shards, split="train")
    if max(rows.unique("format_version")) > DATA_VERSION:
        raise InputError(f"A newer StreetDiff wrote {folder}. Update your clone.")
    return rows


class Pictures:
    """Random batches from a data set, memory-mapped so that its size does not matter."""

    def __init__(self, folder: Path) -> None:
        self.rows = read_rows(folder)
        is_panorama = torch.tensor(self.rows.data["camera"].is_null().to_pylist())
        self.panoramas, self.views = is_panorama.nonzero()[:, 0], (~is_panorama).nonzero()[:, 0]

    def draw(self, size: int, *, panoramas: bool, layers: tuple[str, ...] = LAYERS) -> tuple[Tensor, list[str]]:
        """Layers of bytes (L, B, 3, H, W), mirrored at random and panoramas turned, with their captions."""
        pool = self.panoramas if panoramas else self.views
        rows = self.rows.select_columns([*layers, "caption"])[pool[torch.randint(len(pool), (size,))].tolist()]
        batch = []
        for images in zip(*(rows[layer] for layer in layers), strict=True):
            stack = torch.from_numpy(np.stack([image.convert("RGB") for image in images])).movedim(-1, 1)
            stack = stack.flip(-1) if torch.rand(()) < 0.5 else stack
            batch.append(stack.roll(int(torch.randint(stack.shape[-1], ())), -1) if panoramas else stack)
        return torch.stack(batch, 1), rows["caption"]


@dataclass
class Prefetcher(Dataset):
    """Draws the batches of successive passes in worker processes. Each depends on `seed` and its number alone."""

    draw: Callable[[int], Any]
    seed: int
    workers: int
    batches: Iterator[Any] | None = None

    def __getitem__(self, number: int) -> Any:
        with torch.random.fork_rng(devices=()):
            torch.default_generator.manual_seed(derive_seed(self.seed, number))
            return self.draw(number)

    def batch(self, number: int) -> Any:
        if self.batches is None:
            numbers = {"sampler": count(number), "generator": torch.Generator()}
            self.batches = iter(DataLoader(self, None, num_workers=self.workers, **numbers))
        return next(self.batches)
