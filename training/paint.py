"""Paint a data set's test scenes from their captions and hints, for `training.evaluate`. Run it again to resume."""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm import trange

from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.files import whole, write_text
from streetdiff_core.formats.folders import claimed
from streetdiff_core.formats.resuming import Document, SettingsFile
from streetdiff_core.formats.views import write_views
from streetdiff_core.geometry.stitching import stitch_scene
from streetdiff_core.jobs.joint import Joint, sample_jointly
from streetdiff_core.jobs.street import WholeStreet, paint_street
from streetdiff_core.pictures import write_picture
from streetdiff_core.prompts.structure import PLAN_STRENGTHS, PictureSource
from streetdiff_core.sampling.views import Street360

from .branches import Branches
from .data import shards_in
from .loop import PRECISIONS
from .scenes import Scenes
from .script import script
from .settings import settings_of
from .stages import batch_text, structures_of
from .train_streetdiff import add_base_options, load_base


def with_weights(
    scenes: Scenes, scene: int, controls: Mapping[str, Any], branches: Branches, args: argparse.Namespace
) -> Street360:
    """As the PAM Sampler paints, with each view's own caption."""
    parts, captions = scenes.parts, scenes.captions(scene)
    joint = branches.backend(parts.encode_text(captions[0]), parts.encode_text(""), args.steps, parts.family.cfg)
    joint = replace(joint, views=replace(joint.views, positive=batch_text(parts, captions[1:])), strength=args.coupling)
    structures = structures_of(scenes, scene, controls, PLAN_STRENGTHS)
    return sample_jointly(joint, Joint(structures=structures, seed=args.seed + scene, ensemble=scenes.ensemble))[0]


def untrained(scenes: Scenes, scene: int, controls: Mapping[str, Any], args: argparse.Namespace) -> Street360:
    """As the Pano Branch and the Multi-View Sampler paint."""
    parts, size = scenes.parts, scenes.ensemble.cameras[0].height
    texts = parts.encode_text(scenes.captions(scene)[0]), parts.encode_text("")
    backend, seed = DiffusersBackend(parts, *texts, args.steps, parts.family.cfg), args.seed + scene
    structures = [
        replace(each, source=PictureSource(scenes.hints(scene, each.source.kind).panorama, each.source.kind))
        for each in structures_of(scenes, scene, controls, PLAN_STRENGTHS)
    ]
    return paint_street(backend, WholeStreet(structures=structures, seed=seed, rig=scenes.rig, sample_size=size))[0]


def write_result(folder: Path, street: Street360, scenes: Scenes, scene: int) -> None:
    write_views(folder, [street.raw_views[index] for index in range(len(scenes.rig))], scenes.rig)
    write_picture(stitch_scene(street.views, scenes.rig), folder / "panorama.png")
    for index, labels in enumerate(scenes.hints(scene, "segmentation").views):
        write_picture(labels, folder / f"{index:02}.seg.png")
    write_text(folder / "prompt.txt", "\n".join(scenes.captions(scene)[1:]) + "\n")


def _migrated(document: Document, _folder: Path) -> Document:
    """Version 1 had no number. Another program's options have no --coupling."""
    return {OPTIONS.version_key: 1, **document} if "coupling" in document else document


OPTIONS = SettingsFile("options.json", "streetdiff_paint_options_version", 2, _migrated)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="a data set with test scenes")
    add("--out", type=Path, required=True)
    add("--weights", type=Path, help="the --out folder of stage 3 or of reward tuning (default: no trained weights)")
    add("--coupling", type=float, default=1.0, help="as in the PAM Sampler")
    add("--steps", type=int, default=0, help="in every pass (default: the standard preset's)")
    add("--seed", type=int, default=0)
    add("--precision", choices=list(PRECISIONS), default="no")
    add_base_options(parser)
    return parser


@torch.no_grad()
def paint(args: argparse.Namespace) -> None:
    OPTIONS.begin_or_resume(args.out, settings_of(args, data=shards_in(args.data, "test")))
    parts, controls = load_base(args)
    scenes = Scenes(args.data, parts, args.size, args.contours, "test")
    branches = args.weights and Branches(parts, args.weights)
    for scene in trange(len(scenes)):
        if not (folder := args.out / f"{scene:05}").exists():
            street = (
                with_weights(scenes, scene, controls, branches, args)
                if branches
                else untrained(scenes, scene, controls, args)
            )
            with whole(folder) as partial:
                write_result(partial, street, scenes, scene)


@script
def main() -> None:
    args = parser().parse_args()
    with claimed(args.out):
        paint(args)


if __name__ == "__main__":
    main()
