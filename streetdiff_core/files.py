"""What all the pack's file formats share: limits, version numbers, and writing whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from .documents import Field
from .errors import InputError, reading

MAX_FILE_BYTES = 200 * 2**20
KEPT_LETTERS = 56  # of a name in its hidden one: at four bytes each, they still fit a file system's 255


def read_bytes(path: Path, most: int = MAX_FILE_BYTES) -> bytes:
    if path.stat().st_size > most:
        raise InputError(f"{path.name} is larger than {most >> 20} MB. Export a smaller part.")
    return path.read_bytes()


def read_json(path: Path, most: int = MAX_FILE_BYTES) -> Any:
    text = read_bytes(path, most)
    with reading(path.name, "JSON"):
        return json.loads(text)


def require_version(found: Any, newest: int) -> None:
    """For use under `reading`, which names the file."""
    if Field(found, "the version").number() > newest:
        raise InputError("a newer StreetDiff wrote it. Update the pack.")


def read_tensors(path: Path, version_key: str, newest: int, expected: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    """One of the pack's own safetensors files, and its metadata."""
    if not path.is_file():
        raise InputError(f"{path} is missing. It must be {expected}.")
    with reading(path.name, expected):
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
        except SafetensorError as error:
            raise ValueError(error) from None
        require_version(metadata[version_key], newest)
    return load_file(path), metadata


@contextmanager
def whole(path: Path, *, shared: bool = False) -> Iterator[Path]:
    """A hidden name to write a file or a new folder under. It takes its real name once the block has finished.

    The next attempt clears what a killed one left, unless the path is `shared` by processes that write at once.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[-KEPT_LETTERS:]}{f'.{os.getpid()}' * shared}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        yield partial
        partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole(path) as partial:
        partial.write_text(text, "utf-8", "replace")


def write_tensors(tensors: dict[str, Tensor], metadata: dict[str, str], path: Path, *, shared: bool = False) -> None:
    with whole(path, shared=shared) as partial:
        save_file({key: value.contiguous() for key, value in tensors.items()}, partial, metadata)
