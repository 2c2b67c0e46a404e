"""The `streetdiff` command."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from . import bev, generate, project, stitch

COMMANDS = {
    "generate": (generate, "write panorama.jpg, views/ and report.json"),
    "bev": (bev, "write a plan's camera pictures and their labels"),
    "project": (project, "write a panorama's views and rig.json"),
    "stitch": (stitch, "join a folder of views into a 2:1 panorama"),
}


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="streetdiff", description="Make, project and stitch 360° street scenes.")
    commands = parser.add_subparsers(required=True)
    for name, (module, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        module.add_options(command)
        command.add_argument("--out", type=Path, required=True)
        command.add_argument("--overwrite", action="store_true", help="replace earlier results")
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        args.run(args)
    except (InputError, OSError) as error:
        print(f"streetdiff: {error}", file=sys.stderr)
        return 1
    return 0
