"""A prepared folder: one shard for each scene, and one record for each source, each written whole or not at all."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import datasets
import pyarrow.parquet
from PIL import Image

from streetdiff_core.errors import reading
from streetdiff_core.files import read_json, write_text
from streetdiff_core.formats.resuming import Document, Settings, SettingsFile

from ..data import EXPECTED, FEATURES, encoded, first_scene, write_shard
from .duplicates import HEIGHT, WIDTH

NO_CAPTIONER = "none"
LABELLERS = re.compile(r"segmentation by (.*?)(?:, captions by (.*?))?(?:, rewritten by .*)?$")
PREPARED_FEATURES = datasets.Features({**FEATURES, "boundaries": datasets.Image()})
SPLITS = ("train", "test")
STORED_TYPES = {"size": int, "signature": list} | dict.fromkeys(
    ("source", "skipped", "split", "not_rewritten", "digest"), str
)


@dataclass(frozen=True)
class Record:
    source: str
    size: int  # in bytes; a source that has changed is read again
    skipped: str = ""  # the reason
    split: str = ""
    signature: tuple[float, ...] = ()
    not_rewritten: str = ""  # the reason
    digest: str = ""  # of the source; version 1 has none

    @classmethod
    def read(cls, path: Path) -> "Record":
        stored = read_json(path)
        with reading(str(path), "a record that `training.prepare` wrote. Delete it to have its source read again"):
            if not isinstance(stored, dict):
                raise ValueError("it is no JSON object")
            values = {"digest": "", **stored}
            for name, kind in STORED_TYPES.items():
                if not isinstance(values[name], kind):
                    raise ValueError(f"{name} has the wrong type")
            signature = tuple(values["signature"])
            is_whole = len(signature) == HEIGHT * WIDTH and all(isinstance(x, int | float) for x in signature)
            if not values["skipped"] and not (is_whole and values["split"] in SPLITS):
                raise ValueError("its split or signature is damaged")
            return replace(cls(**{name: values[name] for name in STORED_TYPES}), signature=signature)

    def skipped_for(self, reason: str) -> "Record":
        return Record(self.source, self.size, reason, digest=self.digest)

    @property
    def scene(self) -> str:
        return scene_of(self.source)


def scene_of(source: str) -> str:
    return hashlib.sha256(source.encode(errors="surrogateescape")).hexdigest()[:16]


def split_of(source: str, test_share: float) -> str:
    """By the name alone, so that the same folder always gives the same split."""
    return SPLITS[int(scene_of(source), 16) < test_share * 16**16]


def _migrated(document: Document, folder: Path) -> Document:
    """Version 1 did not record the models, but its rows name them."""
    if "segmenter" in document or not (shards := sorted(folder.glob("*.parquet"))):
        return document
    if not (models := LABELLERS.search(str(first_scene(shards[0])[0]["labelled_by"]))):
        raise ValueError(f"{shards[0].name} does not name its models")
    return document | {"segmenter": models[1], "captioner": models[2] or NO_CAPTIONER}


SETTINGS = SettingsFile("preparation.json", "streetdiff_preparation_version", 2, _migrated, results="*.parquet")


class Prepared:
    def __init__(self, folder: Path, settings: Settings) -> None:
        SETTINGS.begin_or_resume(folder, settings)
        self.folder, records = folder, map(Record.read, sorted(folder.glob("records/*.json")))
        self.records = {record.source: record for record in records}

    @property
    def kept(self) -> list[Record]:
        return [record for record in self.records.values() if not record.skipped and self.shard(record).exists()]

    def is_done(self, fresh: Record) -> bool:
        """Whether this source, as it now is, has been made a scene or skipped."""
        earlier = self.records.get(fresh.source)
        if earlier is None or earlier.size != fresh.size or earlier.digest not in ("", fresh.digest):
            return False
        return bool(earlier.skipped) or self.shard(earlier).exists()

    def note(self, record: Record) -> None:
        write_text(self.folder / "records" / f"{record.scene}.json", json.dumps(asdict(record), allow_nan=False))
        self.records[record.source] = record

    def shard(self, record: Record) -> Path:
        return self.folder / f"{record.split}-{record.scene}.parquet"

    def write(self, record: Record, rows: list[dict[str, Any]]) -> None:
        write_shard(self.shard(record), encoded(rows, PREPARED_FEATURES))
        for other in set(SPLITS) - {record.split}:  # where a run that was killed just here may have put it
            self.shard(replace(record, split=other)).unlink(missing_ok=True)
        self.note(record)

    def drop(self, record: Record, reason: str) -> None:
        self.shard(record).unlink(missing_ok=True)
        self.note(record.skipped_for(reason))

    def band(self, record: Record) -> Image.Image:
        return datasets.Image().decode_example(self._first(record, "image"))

    def read(self, record: Record) -> list[dict[str, Any]]:
        return first_scene(self.shard(record))

    def labelled_by(self, record: Record) -> str:
        return self._first(record, "labelled_by")

    def _first(self, record: Record, column: str) -> Any:
        with reading(str(self.shard(record)), EXPECTED):
            return pyarrow.parquet.read_table(self.shard(record), columns=[column])[0][0].as_py()
