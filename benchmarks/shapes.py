"""Vehicle masks: the refiner and plain boxes on unseen streets, and boxes that are fitted to real rasters."""

import argparse
import json
import math
from collections.abc import Iterable
from pathlib import Path

import torch

from streetdiff_core.geometry.rigs import Rig, car
from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.maps.tables import kind_of
from streetdiff_core.plan.plan import Plan
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.plan.things import Prop
from streetdiff_core.render.refiner import BUNDLED, Refiner, vehicle_mask
from streetdiff_core.render.scene import Frame
from streetdiff_core.render.shaping import frames_of

SIZE = 400


def pooled_iou(pairs: Iterable[tuple[Frame, Frame]]) -> float:
    ours, true = (torch.cat([vehicle_mask(frame).flatten() for frame in frames]) for frames in zip(*pairs, strict=True))
    return float((ours & true).sum() / (ours | true).sum())


def procedural_iou(shapes: str, streets: int, refiner: Refiner | None = None) -> float:
    cameras, plans = car(SIZE).cameras, [PresetStreet.drawn(seed).plan() for seed in range(streets)]
    renders = ((frames_of(plan, cameras, shapes, refiner), frames_of(plan, cameras, "modelled")) for plan in plans)
    return pooled_iou(pair for ours, true in renders for pair in zip(ours, true, strict=True))


def true_boxes(folder: Path) -> Plan:
    """Those in a folder's `frame.json`, set on the ground."""
    listed = json.loads((folder / "frame.json").read_bytes())["boxes"]
    boxes = [(kind, box) for box in listed if (kind := kind_of(box["category"]))]
    props = (
        Prop(id, kind, tuple(box["center"][:2]), -math.degrees(box["yaw"]), tuple(box["size_lwh"]))
        for id, (kind, box) in enumerate(boxes, 1)
    )
    return Plan(props=tuple(props))


def keyframe_iou(folder: Path, seed: int = 0) -> float:
    """For a folder with `bev_bits.png`, and `frame.json`: a rig with its `boxes`."""
    text = (folder / "frame.json").read_bytes()
    plans = read_map(folder / "bev_bits.png").plan(MapSettings(seed, dress=False)), true_boxes(folder)
    ours, true = (frames_of(plan, Rig.from_json(text).sized(SIZE).cameras, "boxes") for plan in plans)
    return pooled_iou(zip(ours, true, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keyframes", nargs="*", type=Path, help="folders with bev_bits.png and frame.json")
    parser.add_argument("--streets", type=int, default=32)
    parser.add_argument("--refiner", type=Path, default=BUNDLED)
    args = parser.parse_args()
    print("| Vehicle masks | IoU |\n|---|---|")
    for shapes in ("boxes", "refiner"):
        print(f"| {shapes} | {procedural_iou(shapes, args.streets, Refiner.load(args.refiner)):.3f} |")
    for folder in args.keyframes:
        by_seed = [keyframe_iou(folder, seed) for seed in range(10)]
        print(f"| {folder.name} | {sum(by_seed) / 10:.2f} ({min(by_seed):.2f} to {max(by_seed):.2f}) |")


if __name__ == "__main__":
    main()
