"""The on-disk data set: Parquet shards with one row per picture, as the `datasets` library reads them."""

import glob
import random
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import datasets
import pyarrow.parquet
import torch
from torch import Tensor

from streetdiff_core.errors import InputError, reading
from streetdiff_core.files import require_version, whole
from streetdiff_core.pictures import to_tensor

DATA_VERSION = 1
EXPECTED = "a data set of whole Parquet files, as in docs/training.md"
PASSES_KEPT = 3  # the last, this one and the next, since the next may be read before this one is taken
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


def shard_path(folder: Path, index: int, split: str = "train") -> Path:
    return folder / f"{split}-{index:05}.parquet"


def shards_in(folder: Path, split: str = "train") -> list[Path]:
    return sorted(folder.glob(f"{split}-*.parquet"))


def encoded(rows: Iterable[dict[str, Any]], features: datasets.Features = FEATURES) -> datasets.Dataset:
    examples = [features.encode_example({"format_version": DATA_VERSION, **row}) for row in rows]
    return datasets.Dataset.from_list(examples, features)


def write_shard(path: Path, rows: datasets.Dataset) -> None:
    """A shard appears whole or not at all."""
    with whole(path) as partial:
        rows.to_parquet(partial)


def _require_columns(features: datasets.Features) -> None:
    """For use under `reading`. Other tools write other widths of integer and of string."""
    for name in ("format_version", "scene", "camera", "caption"):
        kind = "int" if name == "format_version" else "string"
        if not any(word in getattr(features[name], "dtype", "") for word in (kind, "null")):
            raise ValueError(f"its column {name} is not of type {kind}")
    if not isinstance(features["image"], datasets.Image):
        raise ValueError("its column image holds no pictures")


def first_scene(shard: Path) -> list[dict[str, Any]]:
    """Its rows, without the cache that reading a whole data set fills."""
    with reading(str(shard), EXPECTED):
        table = pyarrow.parquet.read_table(shard)
        features = datasets.Features.from_arrow_schema(table.schema)
        _require_columns(features)
        rows = table.to_pylist()
        scene = rows[0]["scene"]
        return [features.decode_example(row) for row in rows if row["scene"] == scene]


def read_rows(folder: Path, split: str = "train") -> datasets.Dataset:
    shards = list(map(str, shards_in(folder.absolute(), split)))  # so that all of the path is escaped
    if not shards:
        raise InputError(
            f"{folder} holds no {split} scenes. Make them with `training.prepare` or `training.render_streets`."
        )
    with reading(str(folder), EXPECTED):
        rows = datasets.load_dataset("parquet", data_files=list(map(glob.escape, shards)), split="train")
        _require_columns(rows.features)
        if None in (versions := rows.unique("format_version")):
            raise ValueError("a row has no format_version")
        require_version(max(versions), DATA_VERSION)
    return rows


class Pictures:
    """Random batches from a data set, memory-mapped so that its size does not matter."""

    def __init__(self, folder: Path, layers: tuple[str, ...] = LAYERS) -> None:
        rows = read_rows(folder)
        self.rows, self.layers = rows.select_columns([*layers, "caption"]), layers
        is_panorama = torch.tensor(rows.data["camera"].is_null().to_pylist())
        self.panoramas, self.views = is_panorama.nonzero()[:, 0].tolist(), (~is_panorama).nonzero()[:, 0].tolist()
        self.draw = lru_cache(PASSES_KEPT)(self._draw)

    def _draw(self, seed: int, count: int, panoramas: bool = False) -> tuple[Tensor, list[str]]:
        """Layers (L, B, 3, H, W), mirrored at random and panoramas turned, with their captions."""
        rng, batch = random.Random(f"pictures {seed}"), []
        rows = self.rows[rng.choices(self.panoramas if panoramas else self.views, k=count)]
        for images in zip(*(rows[layer] for layer in self.layers), strict=True):
            stack = torch.stack([to_tensor(image) for image in images])
            stack = stack.flip(-1) if rng.random() < 0.5 else stack
            batch.append(stack.roll(rng.randrange(stack.shape[-1]), -1) if panoramas else stack)
        return torch.stack(batch, 1), rows["caption"]
