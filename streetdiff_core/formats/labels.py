"""A frame's label files: what the plan puts in each camera, exactly."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from PIL import Image
from scipy import ndimage
from torch import Tensor

from ..errors import InputError
from ..files import whole
from ..geometry.cameras import Camera
from ..geometry.rigs import Rig
from ..geometry.sphere import heading_matrix, turn
from ..maps.contours import trace
from ..pictures import write_picture
from ..plan.file import plan_to_json
from ..plan.plan import Plan
from ..plan.things import PROP_KINDS, Prop
from ..render.classes import ADE20K
from ..render.scene import Frame
from .bev_folders import HINT_ENDINGS, LABEL_ENDINGS

LABELS_VERSION = 2
DEPTH_UNITS = 256  # to a metre, as in KITTI


def stem(camera: Camera) -> str:
    """A camera's name as part of a file's name, whatever is in it."""
    return quote(camera.name, safe="@ ")


def require_distinct_files(rig: Rig) -> None:
    """Windows and macOS ignore case."""
    endings = (".png", *LABEL_ENDINGS, *HINT_ENDINGS)
    name, count = Counter(f"{stem(c)}{end}".lower() for c in rig.cameras for end in endings).most_common(1)[0]
    if count > 1:
        raise InputError(f"--rig: two cameras would both write {name}. Rename one.")


def _depth(frame: Frame, camera: Camera) -> np.ndarray:
    """Along the optical axis; 0 for sky and for what is too far for 16 bits."""
    units = (frame.distance * (camera.rays() @ camera.rotation[:, 2]) * DEPTH_UNITS).round()
    return units.where(units < 2**16, 0).numpy().astype(np.uint16)


def _box(number: int, prop: Prop, plan: Plan) -> dict[str, Any]:
    eye = plan.viewpoint
    centre = (np.array(prop.centre) - (eye.x, eye.y, eye.elevation)) @ heading_matrix(eye.heading)
    yaw = np.radians(turn(eye.heading - prop.heading))
    sizes = {"center": centre, "size_lwh": prop.size, "yaw": yaw}
    rounded = {key: np.round(value, 4).tolist() for key, value in sizes.items()}
    return {"instance": number, "category": prop.kind, **rounded, "yaw_guessed": prop.heading_guessed}


def coco_polygons(mask: np.ndarray) -> list[list[float]]:
    """One polygon x, y, x, y ... for each piece of a mask (H, W), round exactly its pixels' centres."""
    pieces, _ = ndimage.label(mask)
    polygons = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(pieces), 1):
        outline, *holes = trace((pieces[rows, columns] == number) - 0.5, tolerance=0)
        corners = reduce(_with_hole, holes, outline) + np.array([rows.start, columns.start]) + 0.5
        polygons.append(corners[:, ::-1].ravel().tolist())
    return polygons


def _with_hole(outline: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """COCO has no holes, so the outline (n, 2) goes out to one, round it, and back the same way."""
    nearest = np.linalg.norm(outline - hole[0], axis=1).argmin()
    return np.concatenate([outline[: nearest + 1], hole, hole[:1], outline[nearest:]])


def _annotations(frame: Frame) -> Iterator[dict[str, Any]]:
    owners, things = frame.owners.numpy(), frame.scene.plan.things
    for number, span in enumerate(ndimage.find_objects(owners), 1):
        if span and isinstance(thing := things[number - 1], Prop):
            (rows, columns), mask = span, owners == number
            yield {
                "instance": number,
                "category_id": 1 + PROP_KINDS.index(thing.kind),
                "bbox": [columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start],
                "area": int(mask.sum()),
                "iscrowd": 0,
                "segmentation": coco_polygons(mask),
            }


def _write_maps(folder: Path, camera: Camera, frame: Frame) -> None:
    write_picture(frame.segmentation(), folder / f"{stem(camera)}.seg.png")
    maps = {"class": frame.labels().byte().numpy(), "instance": frame.owners.numpy().astype(np.uint16)}
    for name, values in (maps | {"depth": _depth(frame, camera)}).items():
        Image.fromarray(values).save(folder / f"{stem(camera)}.{name}.png", compress_level=1)


def write_hints(folder: Path, camera: Camera, frame: Frame, shaded: Tensor) -> None:
    for ending, picture in zip(HINT_ENDINGS, (frame.lines(), frame.depth_hint(), shaded), strict=True):
        write_picture(picture, folder / f"{stem(camera)}{ending}")


def write_labels(folder: Path, plan: Plan, rig: Rig, frames: Iterable[Frame], made_with: dict[str, Any]) -> None:
    images = []
    folder.mkdir(parents=True, exist_ok=True)
    for camera, frame in zip(rig.cameras, frames, strict=True):
        _write_maps(folder, camera, frame)
        image = {"file_name": f"{stem(camera)}.png", "width": camera.width, "height": camera.height}
        images.append(image | {"annotations": list(_annotations(frame))})
    boxes = [_box(number, thing, plan) for number, thing in enumerate(plan.things, 1) if isinstance(thing, Prop)]
    labels = {"streetdiff_labels_version": LABELS_VERSION, **made_with, "credit": plan.credit}
    labels |= {"classes": ["unlabelled", *ADE20K], "boxes": boxes, "images": images}
    for name, text in (("rig", rig.to_json()), ("plan", plan_to_json(plan)), ("labels", json.dumps(labels))):
        (folder / f"{name}.json").write_text(text)


def _stored_labels(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "labels.json").read_bytes())


def _coco_info(folders: Sequence[Path]) -> dict[str, str]:
    credits = dict.fromkeys(_stored_labels(folder)["credit"] for folder in folders)
    description = "Labels describe the plan; generated objects may differ."
    return {"description": description, "contributor": "; ".join(filter(None, credits))}


def write_coco(path: Path, folders: Sequence[Path]) -> None:
    """One COCO file for the frames in these folders, written a frame at a time."""

    def images() -> Iterator[tuple[int, dict[str, Any]]]:
        stored = ((f, image) for f in folders for image in _stored_labels(f)["images"])
        for id, (folder, image) in enumerate(stored, 1):
            yield id, image | {"file_name": (folder / image["file_name"]).relative_to(path.parent).as_posix()}

    tables: dict[str, Iterable[dict[str, Any]]] = {
        "categories": ({"name": kind} for kind in PROP_KINDS),
        "images": ({key: value for key, value in image.items() if key != "annotations"} for _, image in images()),
        "annotations": (each | {"image_id": id} for id, image in images() for each in image["annotations"]),
    }
    with whole(path) as partial, partial.open("w") as file:
        file.write('{"info": ' + json.dumps(_coco_info(folders)))
        for name, rows in tables.items():
            file.write(f',\n"{name}": [')
            file.writelines(
                ("," if id > 1 else "") + "\n" + json.dumps({"id": id, **row}) for id, row in enumerate(rows, 1)
            )
            file.write("]")
        file.write("}\n")
