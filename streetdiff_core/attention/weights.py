"""The files that training writes: safetensors, with a format version and the base architecture in the metadata."""

import json
from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from ..documents import Field
from ..errors import InputError, reading, require_choice
from ..files import read_tensors, write_tensors
from .modules import Architecture

VERSION_KEY, VERSION = "streetdiff_weights_version", 1
KINDS = {
    "coupling": "the attention modules",
    "views": "the view LoRA",
    "panorama": "the panorama LoRA",
    "camera": "a camera's LoRA",
}
FOLDERS = {"views": "loras", "panorama": "loras", "coupling": "model_patches"}  # as in ComfyUI's models folder
HOW_TO_TRAIN = "Train some with `python -m training.train_streetdiff` (see docs/training.md)"


def save_weights(tensors: dict[str, Tensor], kind: str, architecture: Architecture, path: Path) -> None:
    metadata = {VERSION_KEY: str(VERSION), "kind": kind, "architecture": json.dumps(asdict(architecture))}
    write_tensors(tensors, metadata, path)


def load_weights(path: Path, kind: str) -> tuple[dict[str, Tensor], Architecture]:
    expected = f"a whole StreetDiff weights file. {HOW_TO_TRAIN}"
    tensors, metadata = read_tensors(path, VERSION_KEY, VERSION, expected)
    with reading(path.name, expected):
        require_choice("its kind", metadata["kind"], KINDS)
        if metadata["kind"] != kind:
            raise InputError(f"it holds {KINDS[metadata['kind']]}. Choose the file that ends in -{kind}.")
        fields = Field(json.loads(metadata["architecture"]), "architecture")
        widths = tuple(width.integer() for width in fields["widths"].each())
        parts = tuple(part.text() for part in fields["parts"].each())
        return tensors, Architecture(fields["base"].text(), widths, parts)


def require_base(name: str, trained_for: Architecture, base: str, widths: tuple[int, ...]) -> None:
    if (trained_for.base, trained_for.widths) != (base, widths):
        theirs, ours = trained_for.base, base
        if theirs == ours:
            theirs, ours = f"{theirs} with widths {trained_for.widths}", f"{ours} with widths {widths}"
        raise InputError(
            f"{name} were trained for {theirs}, but the model is {ours}. "
            f"Load a model of that kind, or weights that were trained for {ours}."
        )
