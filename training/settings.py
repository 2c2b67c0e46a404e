"""A script's options as the settings that a resumed run must keep."""

from argparse import Namespace
from collections.abc import Collection, Iterable
from pathlib import Path

from streetdiff_core.attention.weights import FOLDERS
from streetdiff_core.formats.resuming import Settings, files_named

from .data import shards_in

# They change no result. The options of a preset or a config are recorded one by one.
UNRECORDED = ("out", "preset", "config", "save_every", "sample_every", "gradient_checkpointing")
NAMING_FILES = ("model", "controlnet", "contour_controlnet", "autoencoder", "clip", "segmenter", "nuscenes")
NAMING_RUNS = ("start", "weights")


def _exported(run: Path) -> list[Path]:
    return [path for kind, subfolder in FOLDERS.items() for path in (run / subfolder).glob(f"*-{kind}.safetensors")]


def settings_of(args: Namespace, free: Collection[str] = (), data: Iterable[Path] | None = None) -> Settings:
    """`free` names more options that may change. `data` is what is read of --data, by default its training shards."""
    options = {name: value for name, value in vars(args).items() if name not in (*UNRECORDED, *free)}
    files: dict[str, Iterable[Path]] = {name: files_named(options.get(name)) for name in NAMING_FILES}
    files |= {name: _exported(options[name]) for name in NAMING_RUNS if options.get(name)}
    if "data" in options:
        files["data"] = shards_in(args.data) if data is None else data
    return Settings.of(options, files)
