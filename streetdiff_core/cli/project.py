"""`streetdiff project`: a panorama's views."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..formats.folders import replacing
from ..formats.panoramas import read_panorama
from ..formats.views import write_views, written_views
from ..jobs.extract import Extraction, extract_views
from ..maps.sources import read_rig
from .options import LABELS_HELP, RIGS


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("panorama", type=Path)
    add("--rig", default="ring", help=f"{RIGS} (default: ring)")
    add("--size", type=int, default=0, metavar="PX", help="each view's longer side (presets: 512)")
    add("--labels", action="store_true", help=LABELS_HELP)


def run(args: Namespace) -> None:
    rig = read_rig(args.rig).sized(args.size)
    panorama = read_panorama(args.panorama, exact=args.labels)
    pixels = panorama.pixels if panorama.covered.all() else panorama.pixels * panorama.covered
    with replacing(args.out, written_views, overwrite=args.overwrite) as staging:
        write_views(staging, extract_views(Extraction(panoramas=pixels[None], rig=rig, labels=args.labels)), rig)
