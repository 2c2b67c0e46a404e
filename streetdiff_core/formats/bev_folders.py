"""The folder that `bev` writes: which files are its own, and a data set's settings."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..files import read_json
from .resuming import Document, SettingsFile

COCO = "coco.json"
FRAME_DOCUMENTS = ("rig.json", "plan.json", "labels.json")
LABEL_ENDINGS = (".seg.png", ".class.png", ".instance.png", ".depth.png")
HINT_ENDINGS = (".lines.png", ".depth-hint.png", ".shaded.png")


def _migrated(document: Document, _folder: Path) -> Document:
    """0.3.0 had no presets, and sampled as `fine` does.

    Version 1 kept `--bare` as its opposite, and had no LoRAs or hints.
    """
    for name in ("variant", "lora", "camera_lora"):
        document.setdefault(name, None)
    document.setdefault("preset", "standard" if document.get("steps") else "fine")
    document.setdefault("hints", False)
    if "dress" in document:
        document["bare"] = not document.pop("dress")
    return document


SETTINGS = SettingsFile("settings.json", "streetdiff_bev_settings_version", 2, _migrated)


def frame_folders(folder: Path) -> list[Path]:
    """A data set's finished frames."""
    return sorted(path.parent for path in folder.glob("*/labels.json") if path.parent.name.isdecimal())


def camera_files(folder: Path, stem: str, *, is_painted: bool, has_hints: bool) -> list[Path]:
    endings = (*LABEL_ENDINGS, *[".png"] * is_painted, *HINT_ENDINGS * has_hints)
    return [folder / f"{stem}{ending}" for ending in endings]


def _frame_files(folder: Path) -> Iterator[Path]:
    """Those that its `labels.json` lists. A damaged one lists none, and can still be overwritten."""
    if not (folder / "labels.json").is_file():
        return
    yield from (folder / name for name in FRAME_DOCUMENTS)
    with suppress(InputError):
        match read_json(folder / "labels.json"):
            case {"images": list(images), "prompt": prompt, **others}:
                names = (image.get("file_name") for image in images if isinstance(image, dict))
                for name in (name for name in names if isinstance(name, str)):
                    stem, has_hints = Path(name).name.removesuffix(".png"), others.get("hints") is True
                    yield from camera_files(folder, stem, is_painted=prompt is not None, has_hints=has_hints)


def result_files(folder: Path) -> Iterator[Path]:
    """The files that one set of cameras, or a data set, may have left there."""
    yield folder / COCO
    yield from _frame_files(folder)
    with suppress(InputError):  # another program's settings
        if SETTINGS.read(folder):
            yield folder / SETTINGS.name
            for frame in frame_folders(folder):
                yield from _frame_files(frame)
