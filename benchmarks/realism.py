"""How far a plan's hints and shaded renders are from photographs of streets, measured the same way on both."""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from scipy import ndimage
from torch import Tensor
from torchvision.ops import box_iou, masks_to_boxes

from streetdiff_core.geometry.cameras import Camera, as_matrix
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import Rig, car, ring
from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.pictures import read_picture, to_image
from streetdiff_core.plan.mounting import with_room_for
from streetdiff_core.plan.plan import Plan
from streetdiff_core.plan.presets import PRESETS, PresetStreet
from streetdiff_core.plan.things import Prop
from streetdiff_core.render.classes import is_among
from streetdiff_core.render.looks import Look
from streetdiff_core.render.scene import Frame, Scene
from streetdiff_core.render.shading import Shader
from training.preparation.labels import canny
from training.pretrained import DINO, Embedder

from .shapes import true_boxes
from .tables import print_table

DETR = "facebook/detr-resnet-50"
HINT_SIZE, JUDGED_SIZE = 512, 800
BARE = 16  # pixels from any line
WALLS = ("building", "house", "skyscraper", "wall")
JUDGED = ("car", "person")
LEAST_HEIGHT, LEAST_VISIBLE, LEAST_SCORE, LEAST_OVERLAP = 40, 0.9, 0.5, 0.5
FIRST_SEED = 500


def line_figures(views: Iterable[tuple[Tensor, Tensor]]) -> list[str]:
    """The share of wall that is bare, and of pixels on a line, from each view's lines and labels (H, W)."""
    counts = np.zeros(4)
    for lines, labels in views:
        is_wall, is_bare = is_among(labels, WALLS).numpy(), ndimage.distance_transform_edt(~lines.numpy()) > BARE
        counts += (is_wall & is_bare).sum(), is_wall.sum(), int(lines.sum()), lines.numel()
    return [f"{counts[0] / counts[1]:.0%}", f"{counts[2] / counts[3]:.1%}"]


def unhidden(frame: Frame) -> Iterator[tuple[str, Tensor]]:
    """The kind and the box (4,) of each judged thing that is tall enough, whole in the picture and hardly covered."""
    plan = frame.scene.plan
    for owner in frame.owners.unique().tolist():
        if owner and isinstance(thing := plan.things[owner - 1], Prop) and thing.kind in JUDGED:
            mask = frame.owners == owner
            box, is_cut = masks_to_boxes(mask[None])[0], mask[[0, -1]].any() or mask[:, [0, -1]].any()
            if box[3] - box[1] > LEAST_HEIGHT and not is_cut:
                alone = Scene(Plan(props=(thing,), viewpoint=plan.viewpoint))
                if mask.sum() >= LEAST_VISIBLE * (alone.view(frame.lens).owners == 1).sum():
                    yield thing.kind, box


@dataclass(frozen=True)
class Shot:
    """A picture (3, H, W) of a place, with the frame that says what is in it."""

    place: str
    picture: Tensor
    frame: Frame | None = None


def found_by_detr(shots: Sequence[Shot]) -> list[str]:
    detect, found, present = transformers.pipeline("object-detection", DETR), Counter[str](), Counter[str]()
    for shot in shots:
        things = list(unhidden(shot.frame)) if shot.frame else []
        seen = detect(to_image(shot.picture), threshold=LEAST_SCORE) if things else []
        for kind, box in things:
            boxes = torch.tensor([list(each["box"].values()) for each in seen if each["label"] == kind]).view(-1, 4)
            found[kind] += bool((box_iou(box[None], boxes) >= LEAST_OVERLAP).any())
            present[kind] += 1
    return [f"{found[kind]} of {present[kind]}" for kind in JUDGED]


def distance_to_photographs(shots: Sequence[Shot], photographs: Sequence[Shot]) -> str:
    """The mean cosine distance to the nearest photograph of another place."""
    embedder = Embedder(DINO)
    ours, theirs = (torch.cat([embedder.features([s.picture]) for s in group]) for group in (shots, photographs))
    distances = 1 - torch.cosine_similarity(ours[:, None], theirs, dim=2)
    is_same_place = torch.tensor([[shot.place == other.place for other in photographs] for shot in shots])
    return f"{distances.masked_fill(is_same_place, 2).amin(1).mean():.2f}"


def plan_row(plans: Sequence[Plan], photographs: Sequence[Shot]) -> list[str]:
    views, levels, shots = [], [], []
    for plan in plans:
        plan, rig = with_room_for(plan, car(JUDGED_SIZE))
        shader = Shader(scene := Scene(plan), Look())
        for frame in map(scene.view, ring(HINT_SIZE).cameras):
            views.append((frame.lines()[0] > 0.5, frame.labels().byte()))
            levels.append(frame.depth_hint()[0][is_among(frame.labels(), WALLS)])
        shots += [Shot("", shader.picture(camera), scene.view(camera)) for camera in rig.cameras]
    classes = torch.stack([labels for _, labels in views]).unique()
    hints = [*line_figures(views), str(len(classes)), f"{255 * torch.cat(levels).median():.0f}"]
    return [*hints, *found_by_detr(shots), distance_to_photographs(shots, photographs)]


def _at_size(path: Path, camera: Camera) -> Tensor:
    return torch.nn.functional.interpolate(
        read_picture(path)[None], (camera.height, camera.width), mode="bilinear", antialias=True
    )[0]


def keyframe_shots(folder: Path) -> Iterator[Shot]:
    """Models in its true boxes say where things are, and which are hidden by others."""
    scene, document = Scene(true_boxes(folder)), json.loads((folder / "frame.json").read_bytes())
    for camera in Rig.from_json(json.dumps(document)).sized(JUDGED_SIZE).cameras:
        pose = np.linalg.inv(document["cameras"][camera.name]["ego_to_cam_synced"])
        frame = scene.view(replace(camera, cam_to_ego=as_matrix(pose)))
        yield Shot(folder.name, _at_size(folder / f"{camera.name}.jpg", camera), frame)


def panorama_shots(path: Path) -> Iterator[Shot]:
    cameras = [camera.centred() for camera in car(JUDGED_SIZE).cameras]
    return (Shot(path.name, view[0]) for view in extract(read_picture(path)[None], cameras))


def labelled_view(photograph: Path) -> tuple[Tensor, Tensor]:
    """ControlNet's Canny edges, and the labels in NAME_labels.png."""
    lines = np.array(canny(to_image(read_picture(photograph)), wraps=False))
    labels = np.array(Image.open(photograph.with_name(f"{photograph.stem}_labels.png")))
    return torch.from_numpy(lines), torch.from_numpy(labels)


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--extracts", nargs="+", type=Path, required=True, help="OpenStreetMap files")
    add("--labelled", nargs="+", type=Path, required=True, help="ADE20K photographs, 512 px high")
    add("--keyframes", nargs="+", type=Path, required=True, help="folders with frame.json and its photographs")
    add("--panoramas", nargs="*", type=Path, default=[], help="more photographs of streets")
    args = parser.parse_args()
    photographs = [shot for folder in args.keyframes for shot in keyframe_shots(folder)]
    photographs += [shot for path in args.panoramas for shot in panorama_shots(path)]
    photographs += [Shot(path.name, read_picture(path)) for path in args.labelled]
    presets = [PresetStreet(name, seed).plan() for seed, name in enumerate(PRESETS, FIRST_SEED)]
    extracts = [read_map(path).plan(MapSettings(seed=FIRST_SEED)) for path in args.extracts]

    def rows() -> Iterator[list[str]]:
        judged = *found_by_detr(photographs), distance_to_photographs(photographs, photographs)
        yield ["Photographs", *line_figures(map(labelled_view, args.labelled)), "", "", *judged]
        yield ["Presets", *plan_row(presets, photographs)]
        yield ["Extracts", *plan_row(extracts, photographs)]

    head = [
        "",
        "Bare wall",
        "On a line",
        "Classes",
        "Walls' depth",
        "Cars found",
        "People found",
        "DINOv2 distance",
    ]
    print_table(head, rows())


if __name__ == "__main__":
    main()
