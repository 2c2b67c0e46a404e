"""Train one of StreetDiff's stages: 1, the two LoRAs; 2, attention between views; 3, PAM and all the rest."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch

from streetdiff_core.diffusers_backend.controlnets import load_controlnets
from streetdiff_core.diffusers_backend.models import Parts, load_model
from streetdiff_core.errors import InputError, require_range
from streetdiff_core.prompts.structure import PLAN_STRENGTHS

from .branches import DEFAULT_RANK, Branches
from .configs import parse_with_configs
from .loop import PRECISIONS, Run, join_processes, sole_run, train
from .scenes import Scenes
from .script import script
from .stages import STAGES, StageJob


def add_base_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="a .safetensors checkpoint, diffusers folder or hub id (default: the mini)")
    parser.add_argument("--controlnet", help="for the segmentation; it stays frozen")
    parser.add_argument("--contour-controlnet", help="for the lines (default: --controlnet, if it is a union model)")
    parser.add_argument("--size", type=int, default=0, metavar="PX", help="of each view (default: the model's own)")
    parser.add_argument("--contours", choices=("lines", "boundaries"), default="lines", help="the data set's column")
    parser.add_argument("--gradient-checkpointing", action=argparse.BooleanOptionalAction, default=False)


def load_base(args: argparse.Namespace) -> tuple[Parts, dict[str, Any]]:
    """The frozen model, and its ControlNets by kind of hint."""
    require_range("--size", args.size, 0, 2048)
    join_processes()
    parts = load_model(args.model)
    loaded = load_controlnets(parts, args.controlnet, args.contour_controlnet)
    controls = {kind: control for kind, control in zip(PLAN_STRENGTHS, loaded, strict=True) if control}
    for frozen in (parts.unet, *controls.values()):
        torch.nn.Module.to(frozen, PRECISIONS[args.precision])  # diffusers' own `to` warns of any cast
        frozen.requires_grad_(False).to(memory_format=torch.channels_last)
    torch.manual_seed(args.seed)
    return parts, controls


def parser() -> argparse.ArgumentParser:
    parser = Run.parser(__doc__, steps=1000, rate=2e-4)
    parser.add_argument("--stage", choices=list(STAGES), required=True)
    parser.add_argument("--start", type=Path, help="the --out folder of the stage before")
    add_base_options(parser)
    parser.add_argument("--rank", type=int, default=DEFAULT_RANK, help="of new LoRAs")
    parser.add_argument("--panorama-weight", type=float, default=1.0, help="lambda in equation 5")
    parser.add_argument("--sample-every", type=int, default=500, help="steps between logged pictures; 0 is none")
    return parser


def prepare(args: argparse.Namespace, without: Collection[str] = ()) -> StageJob:
    """`without` names modules to leave out."""
    stage = STAGES[args.stage]
    if stage.follows and not args.start:
        raise InputError(f"Stage {args.stage} builds on stage {stage.follows}. Name that run's folder with --start.")
    parts, controls = load_base(args)
    adding = set(stage.parts) - set(without) - (set() if controls else {"fusion"})
    branches = Branches(parts, args.start, adding, args.rank)
    if args.gradient_checkpointing:
        branches.checkpoint_gradients()
    return StageJob(stage, branches, Scenes(args.data, parts, args.size, args.contours), controls, args.panorama_weight)


@script
def main() -> None:
    args = parse_with_configs(parser())
    with sole_run(args.out):
        run, job = Run.of(args), prepare(args)
        if train(job, run, job.sample):
            job.branches.save(run.out)


if __name__ == "__main__":
    main()
