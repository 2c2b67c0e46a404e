"""A folder of views: `00.png`, `01.png` ... in the order of the cameras in `rig.json`."""

from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path

from torch import Tensor

from ..errors import InputError
from ..files import write_text
from ..geometry.rigs import Rig, load_rig
from ..pictures import SUFFIXES, read_picture, write_picture


def view_files(folder: Path) -> list[Path]:
    numbered = (path for path in folder.glob("*") if path.stem.isdecimal() and path.suffix.lower() in SUFFIXES)
    return sorted(numbered, key=lambda path: int(path.stem))


def written_views(folder: Path) -> Iterator[Path]:
    """The files that `write_views` left in a folder. Other numbered pictures are the user's."""
    yield folder / "rig.json"
    yield from takewhile(Path.exists, (folder / f"{index:02}.png" for index in count()))


def write_views(folder: Path, views: Sequence[Tensor], rig: Rig) -> None:
    for index, view in enumerate(views):
        write_picture(view, folder / f"{index:02}.png")
    write_text(folder / "rig.json", rig.to_json() + "\n")


def read_views(folder: Path, rig_name: str | None, *, exact: bool = False) -> tuple[list[Tensor], Rig]:
    """Without a name, the rig is the folder's `rig.json`, or else the ring."""
    files, own = view_files(folder), folder / "rig.json"
    if not files:
        raise InputError(f"{folder} holds no views. Name a folder with 00.png, 01.png and so on.")
    rig = load_rig(rig_name or (str(own) if own.exists() else "ring"))
    if [int(path.stem) - int(files[0].stem) for path in files] != list(range(len(rig))):
        raise InputError(
            f"{folder} holds {len(files)} views ({', '.join(path.name for path in files)}), but the rig has "
            f"{len(rig)} cameras. Keep one numbered picture per camera, or name their rig with --rig."
        )
    return [read_picture(path, exact=exact) for path in files], rig
