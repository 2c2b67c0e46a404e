"""Which sources become scenes, and in which split. It is all settled before any is labelled."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from streetdiff_core.errors import InputError
from streetdiff_core.formats.resuming import digest
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.pictures import to_tensor

from .drives import colours, drives
from .duplicates import CLEARLY_SHARPER, SHARPNESS_WIDTH, Seen, duplicate_of, sharpness, signature
from .folder import Prepared, Record, split_of
from .sources import Source, find_sources, read_source


@dataclass(frozen=True)
class Choice:
    source: Source
    record: Record  # without a split, until it has been given one
    colours: Tensor
    replaces: Record | None = None  # a finished scene that is a softer copy of it


def _band(panorama: Tensor, width: int) -> Tensor:
    return extract(panorama[None], [Sphere(width, width // 4)])[0][0]


class Chooser:
    def __init__(self, panoramas: Path, prepared: Prepared, size: int) -> None:
        self.panoramas, self.prepared, self.size = panoramas, prepared, size
        self.sources = {source.name: source for source in find_sources(panoramas)}
        self.kept = {record.source: record for record in prepared.kept}
        self.chosen: dict[str, Choice] = {}
        self.sharpness = cache(self._sharpness)
        self.seen = Seen()
        for record in self.kept.values():
            self.seen.add(record.source, torch.tensor(record.signature))

    def choose(self) -> list[Choice]:
        """Larger files go first, so that of two equally sharp copies the larger is kept."""
        for source in tqdm(sorted(self.sources.values(), key=lambda source: -source.size), "reading", unit="source"):
            record = Record(source.name, source.size, digest=digest(source.files))
            if self.prepared.is_done(record):
                continue
            try:
                self._consider(source, record)
            except InputError as error:
                self._skip(record, str(error).replace(f"{self.panoramas}{os.sep}", ""))
        return list(self.chosen.values())

    def _skip(self, record: Record, reason: str) -> None:
        if record.source not in self.kept:  # a finished scene outlives its source
            self.prepared.note(record.skipped_for(reason))

    def _consider(self, source: Source, record: Record) -> None:
        panorama = read_source(source, 8 * self.size)
        own = signature(_band(panorama, 512))
        softer = self._displaced(source.name, own)
        earlier = softer or self.kept.get(source.name)
        rounded = tuple(round(value, 4) for value in own.tolist())
        record = replace(record, signature=rounded, split=earlier.split if earlier else "")
        self.chosen[source.name] = Choice(source, record, colours(_band(panorama, 4 * self.size)), softer)
        self.seen.add(source.name, own)

    def _displaced(self, name: str, own: Tensor) -> Record | None:
        """Take the place of a softer twin, and return the finished scene that this makes redundant, if any."""
        twin = self.seen.twin_of(own)
        if twin is None or twin == name:
            return None
        if self.sharpness(name) <= CLEARLY_SHARPER * self.sharpness(twin):
            raise InputError(duplicate_of(twin))
        self.seen.rename(twin, name)
        rival = self.chosen.pop(twin, None)
        if rival:
            self._skip(rival.record, duplicate_of(name))
        return self.kept.get(twin) or (rival.replaces if rival else None)

    def _sharpness(self, name: str) -> float:
        """A finished scene whose source is gone cannot be beaten."""
        with suppress(KeyError, InputError):
            width = max(SHARPNESS_WIDTH, 4 * self.size)
            return sharpness(_band(read_source(self.sources[name], 2 * width), width))
        return math.inf


def with_splits(choices: Sequence[Choice], prepared: Prepared, test_share: float) -> list[Choice]:
    """A drive goes where its finished scenes are, which never move, or else where its first name sends it."""
    scenes = {record.source: colours(to_tensor(prepared.band(record))) for record in prepared.kept}
    scenes |= {choice.source.name: choice.colours for choice in choices}
    fixed = {record.source: record.split for record in (*prepared.kept, *(c.record for c in choices)) if record.split}
    splits: dict[str, str] = {}
    for drive in drives(scenes):
        sides = {fixed[name] for name in drive if name in fixed} or {split_of(min(drive), test_share)}
        if len(sides) > 1:
            tested = ", ".join(sorted(name for name in drive if fixed.get(name) == "test"))
            print(f"These test scenes have neighbours among the training scenes; a new --out mends that: {tested}")
        splits |= dict.fromkeys(drive, "train" if "train" in sides else "test")
    splits |= fixed
    return [replace(choice, record=replace(choice.record, split=splits[choice.source.name])) for choice in choices]
