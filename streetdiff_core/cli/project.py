"""`streetdiff project`: a panorama's views."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..formats.panoramas import read_panorama
from ..formats.views import view_files, write_views
from ..geometry.projection import extract
from ..maps.sources import read_rig
from .options import LABELS_HELP, RIGS, require_unused


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("panorama", type=Path)
    add("--rig", default="ring", help=f"{RIGS} (default: ring)")
    add("--size", type=int, default=0, metavar="PX", help="each view's longer side (presets: 512)")
    add("--labels", action="store_true", help=LABELS_HELP)


def run(args: Namespace) -> None:
    rig = read_rig(args.rig).sized(args.size)
    require_unused(args, args.out / "rig.json", *view_files(args.out))
    panorama = read_panorama(args.panorama, exact=args.labels)
    pixels = panorama.pixels if panorama.covered.all() else panorama.pixels * panorama.covered
    views = extract(pixels[None], rig.cameras, nearest=args.labels, blank_outside=True)
    write_views(args.out, [view[0] for view in views], rig)
