"""The files that training writes, found and checked against a loaded model."""

from pathlib import Path

from torch import Tensor

from ..attention.modules import Architecture
from ..attention.weights import FOLDERS, load_weights, require_base
from ..errors import InputError
from .models import Parts

Stored = tuple[dict[str, Tensor], Architecture]


def base_of(parts: Parts) -> Architecture:
    return Architecture(parts.family.name, tuple(parts.unet.config.block_out_channels), ())


def load_for(parts: Parts, path: Path, kind: str) -> Stored:
    (tensors, trained_for), base = load_weights(path, kind), base_of(parts)
    require_base(f"The weights in {path.name}", trained_for, base.base, base.widths)
    return tensors, trained_for


def load_set(parts: Parts, path: Path) -> dict[str, Stored]:
    """A stage's three files by kind: those in its folder, or those that go with a -coupling file."""
    if path.is_file():
        name, folder = path.name.removesuffix("-coupling.safetensors"), path.absolute().parent.parent
        loras = {kind: folder / FOLDERS[kind] / f"{name}-{kind}.safetensors" for kind in ("views", "panorama")}
        files = {"coupling": path, **loras}
    else:
        files = {kind: _only_file(path, kind) for kind in FOLDERS}
    return {kind: load_for(parts, file, kind) for kind, file in files.items()}


def _only_file(folder: Path, kind: str) -> Path:
    found = list((folder / FOLDERS[kind]).glob(f"*-{kind}.safetensors"))
    if len(found) != 1:
        raise InputError(
            f"{folder} must hold one {FOLDERS[kind]}/*-{kind}.safetensors, not {len(found)}. "
            "Name the --out folder of a finished stage, or its -coupling file."
        )
    return found[0]
