"""Reading a folder of results: ours, a peer's, loose pictures, or a data set's test scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from torch import Tensor

from streetdiff_core.errors import InputError, reading
from streetdiff_core.files import read_json
from streetdiff_core.formats.labels import stem
from streetdiff_core.formats.views import read_views, view_files
from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import Rig, load_rig, one_view, ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.pictures import SUFFIXES, open_picture, read_picture, to_tensor
from streetdiff_core.plan.file import plan_from_document
from streetdiff_core.prompts.palettes import read_segmentation
from streetdiff_core.render.scene import Scene

from ..data import read_rows


@dataclass(frozen=True)
class Result:
    name: str
    views: Sequence[Tensor]
    rig: Rig
    prompts: Sequence[str] = ()  # one for all views, or one each
    raw: tuple[Sequence[Tensor], Rig] | None = None  # views that no canvas has made agree
    panorama: Tensor | None = None
    labels: Sequence[Tensor] = ()  # the ADE20K ids that each view was meant to show

    @property
    def prompt(self) -> str:
        return " | ".join(dict.fromkeys(self.prompts))


def _is_wide(path: Path) -> bool:
    width, height = open_picture(path).size
    return width >= 2 * height - 2


def _pictures(folder: Path) -> list[Path]:
    return sorted(p for p in folder.glob("*") if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))


def _lines(path: Path) -> list[str]:
    return (
        [line for line in path.read_text("utf-8-sig", "replace").splitlines() if line.strip()] if path.is_file() else []
    )


def _prompts(folder: Path) -> list[str]:
    for path in filter(Path.is_file, (folder / "report.json", folder / "labels.json")):
        stored = read_json(path)
        with reading(str(path), "a JSON object whose prompt and style are text"):
            if not isinstance(stored, dict):
                raise ValueError("it is no object")
            texts = [text for name in ("prompt", "style") if (text := stored.get(name)) is not None]
            if not all(isinstance(text, str) for text in texts):
                raise ValueError("one is not")
        return [", ".join(filter(None, texts))]
    return _lines(folder / "prompt.txt")


def _labels(folder: Path, files: Sequence[Path], rig: Rig) -> list[Tensor]:
    maps = [file.with_suffix(".seg.png") for file in files]
    if all(map(Path.is_file, maps)):
        return [read_segmentation(read_picture(path)).labels for path in maps]
    if not (plan := folder / "plan.json").is_file():
        return []
    scene = Scene(plan_from_document(read_json(plan), str(plan)))
    return [scene.view(camera).labels() for camera in rig.cameras]


def _of_views(name: str, folder: Path, home: Path) -> Result:
    """Beside a report, views were cut from a canvas, and only those in `raw` say how well the model agrees."""
    views, rig = read_views(home, None)
    raw = read_views(folder / "raw", None) if view_files(folder / "raw") else None
    raw = raw or (None if (folder / "report.json").exists() or len(rig) < 2 else (views, rig))
    wide = (path for path in _pictures(folder) if path.stem.lower().startswith("pano") and _is_wide(path))
    panorama = next(map(read_picture, wide), None)
    return Result(name, views, rig, _prompts(folder), raw, panorama, _labels(folder, view_files(home), rig))


def _of_cameras(name: str, folder: Path) -> Result:
    rig = load_rig(str(folder / "rig.json"))
    files = [folder / f"{stem(camera)}.png" for camera in rig.cameras]
    return Result(name, list(map(read_picture, files)), rig, _prompts(folder), labels=_labels(folder, files, rig))


def _of_picture(name: str, path: Path) -> Result:
    picture, prompts = read_picture(path), _lines(path.with_suffix(".txt"))
    if not _is_wide(path):
        return Result(name, [picture], one_view(0, 0, 70, *picture.shape[:0:-1]), prompts)
    rig = ring(Sphere.of(picture, str(path)).width // 4)
    return Result(name, [view[0] for view in extract(picture[None], rig.cameras)], rig, prompts, panorama=picture)


def _of_rows(name: str, rows: list[dict[str, Any]]) -> Result:
    cameras: list[Camera] = [Rig.from_json(row["camera"]).cameras[0] for row in rows if row["camera"]]
    views, rig = [to_tensor(row["image"]) for row in rows if row["camera"]], Rig(tuple(cameras))
    panorama = next((to_tensor(row["image"]) for row in rows if not row["camera"]), None)
    labels = [read_segmentation(to_tensor(row["segmentation"])).labels for row in rows if row["camera"]]
    return Result(name, views, rig, [row["caption"] for row in rows if row["camera"]], (views, rig), panorama, labels)


def _within(folder: Path, name: str) -> Iterator[Result]:
    homes = [home for home in (folder / "views", folder) if view_files(home)]
    if homes and (
        (homes[0] / "rig.json").exists() or (len(view_files(homes[0])) == 8 and not _is_wide(view_files(homes[0])[0]))
    ):
        yield _of_views(name or folder.name, folder, homes[0])
    elif (folder / "rig.json").exists():
        yield _of_cameras(name or folder.name, folder)
    else:
        yield from (_of_picture(f"{name}{path.name}", path) for path in _pictures(folder))
        for inner in sorted(p for p in folder.iterdir() if p.is_dir() and p.suffix != ".partial" and p.name[0] != "."):
            yield from _within(inner, f"{name}{inner.name}/")


def read_results(folder: Path) -> Iterator[Result]:
    if not folder.is_dir():
        raise InputError(f"{folder} is missing. Name a folder of panoramas, or of folders of views.")
    if any(folder.glob("*.parquet")):
        return (_of_rows(scene, list(rows)) for scene, rows in groupby(read_rows(folder, "test"), lambda r: r["scene"]))
    return _within(folder, "")
