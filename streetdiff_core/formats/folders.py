"""An output folder has one writer at a time, and a result in it is replaced whole or not at all."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError

LOCK, STAGING = ".streetdiff.lock", ".streetdiff.partial"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder and keep other runs out of it. The system ends the lock with the process, even a killed one."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait for it to end, or choose another --out.") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes no open file; there, filelock does it on release
                (folder / LOCK).unlink()
                if is_new:
                    folder.rmdir()  # only if the run wrote nothing


@contextmanager
def replacing(folder: Path, result_files: Callable[[Path], Iterable[Path]], *, overwrite: bool) -> Iterator[Path]:
    """An empty folder to write a result in. Once the block has finished, its files replace the earlier result's.

    `result_files(folder)` names the files that an earlier result may have left there. All others stay.
    """
    staging, new, old = folder / STAGING, folder / STAGING / "new", folder / STAGING / "old"
    with claimed(folder):
        earlier = _replaceable(result_files(folder), overwrite)
        shutil.rmtree(staging, ignore_errors=True)  # what a killed run left
        try:
            new.mkdir(parents=True)
            yield new
            written = [path.relative_to(new) for path in new.rglob("*") if path.is_file()]
            in_the_way = _replaceable((folder / name for name in written), overwrite)
            leaving = [path.relative_to(folder) for path in (*earlier, *in_the_way)]
            with ExitStack() as undo:
                _move(leaving, folder, old, undo)
                _move(written, new, folder, undo)
                undo.pop_all()
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        for subfolder in {path.parent for path in earlier} - {folder}:
            with suppress(OSError):  # it still holds something
                subfolder.rmdir()


def _replaceable(paths: Iterable[Path], overwrite: bool) -> list[Path]:
    found = sorted({path for path in paths if path.is_file()})
    if found and not overwrite:
        raise InputError(f"{found[0]} exists. Choose another --out, or add --overwrite.")
    return found


def _move(names: Iterable[Path], source: Path, target: Path, undo: ExitStack) -> None:
    """Two names may mean one file, which moves once: Windows and macOS ignore case."""
    for name in (name for name in names if (source / name).exists()):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(target / name)
        undo.callback((target / name).replace, source / name)
