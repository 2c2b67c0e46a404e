"""What a long run was begun with, and the one check that it goes on with the same."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError, reading
from ..files import read_json, require_version, write_text

Document = dict[str, Any]
CONTENTS = "contents"
POSITIONAL = {"plan": "the plan"}
CHUNK_BYTES = 2**20


def files_named(name: str | Path | None) -> list[Path]:
    """A file, or all in a folder but the hidden ones. A preset or a hub id has none."""
    if not name:
        return []
    if (path := Path(name)).is_file():
        return [path]
    visible = (each for each in path.rglob("*") if not any(part[0] == "." for part in each.relative_to(path).parts))
    return sorted(filter(Path.is_file, visible))


def digest(files: Iterable[Path]) -> str:
    """Of what these files hold, whatever their names."""
    total = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            if path.suffix == ".safetensors":  # the same weights get a header in another order each time
                header_bytes = int.from_bytes(file.read(8), "little")
                file.seek(min(8 + header_bytes, path.stat().st_size))
            while chunk := file.read(CHUNK_BYTES):
                total.update(chunk)
    return total.hexdigest()


def _spelled(name: str) -> str:
    return POSITIONAL.get(name, f"--{name.replace('_', '-')}")


def _as_given(name: str, value: Any) -> str:
    if value is None or value is False:
        return f"no {_spelled(name)}"
    return _spelled(name) if value is True else f"{_spelled(name)} {json.dumps(value) if value == '' else value}"


@dataclass(frozen=True)
class Settings:
    """All that a result depends on, by the name of each option."""

    options: Mapping[str, Any] = field(default_factory=dict)
    contents: Mapping[str, str] = field(default_factory=dict)  # digests, for the options that name files

    @classmethod
    def of(cls, options: Mapping[str, Any], files: Mapping[str, Iterable[Path]]) -> "Settings":
        for name, value in options.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{_spelled(name)} is {value}; set it to a number.")
        as_stored = json.loads(json.dumps(dict(options), default=str))
        return cls(as_stored, {name: digest(own) for name, paths in files.items() if (own := list(paths))})

    @classmethod
    def from_document(cls, document: object) -> "Settings":
        """For use under `reading`, which names the file."""
        if not isinstance(document, dict) or not isinstance(contents := document.get(CONTENTS, {}), dict):
            raise ValueError(f"the settings and their {CONTENTS} must be JSON objects")
        return cls({name: value for name, value in document.items() if name != CONTENTS}, contents)

    def to_document(self) -> Document:
        return {**self.options, CONTENTS: dict(self.contents)}

    def changes_to(self, now: "Settings") -> list[str]:
        """Files may move, if they hold the same. What an earlier release did not record is taken on trust."""
        changes = []
        for name in (name for name in self.options if name in now.options):
            begun = _as_given(name, self.options[name])
            if name in self.contents and name in now.contents:
                if self.contents[name] != now.contents[name]:
                    changes.append(f"{begun}, whose contents were different")
            elif self.options[name] != now.options[name]:
                changes.append(begun)
        return changes


def require_same(folder: Path, begun: Settings, now: Settings) -> None:
    if changes := begun.changes_to(now):
        raise InputError(f"{folder} was begun with {'; '.join(changes)}. Use the same, or choose another --out.")


@dataclass(frozen=True)
class SettingsFile:
    """The JSON file in which one kind of folder keeps its settings."""

    name: str
    version_key: str
    version: int
    migrated: Callable[[Document, Path], Document]  # any version's document, and its folder, to today's options
    results: str = "[!.]*"  # a pattern for the files that new results must not be mixed with

    def read(self, folder: Path) -> Settings | None:
        if not (path := folder / self.name).exists():
            return None
        document = read_json(path)
        with reading(str(path), "as StreetDiff wrote it. Restore it, or choose another --out"):
            if not isinstance(document, dict):
                raise ValueError("it is no JSON object")
            document = self.migrated(document, folder)
            if not isinstance(version := document.pop(self.version_key), int):
                raise ValueError(f"{self.version_key} is no whole number")
            require_version(version, self.version)
            return Settings.from_document(document)

    def begin_or_resume(self, folder: Path, now: Settings) -> None:
        """Record the settings. They are free to change until the folder holds a result."""
        begun = self.read(folder)
        if any(path.name != self.name for path in folder.glob(self.results)):
            if begun is None:
                raise InputError(f"{folder} holds other results or files. Choose an empty --out.")
            require_same(folder, begun, now)
        write_text(
            folder / self.name, json.dumps({self.version_key: self.version, **now.to_document()}, indent=2) + "\n"
        )
