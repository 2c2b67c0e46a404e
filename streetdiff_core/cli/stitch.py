"""`streetdiff stitch`: a folder of views as one panorama."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import InputError, require_choice
from ..formats.panoramas import gpano
from ..formats.views import read_views
from ..geometry.sphere import Sphere
from ..jobs.stitch import BAND, KEEP_EXPOSURE, LABELS, MATCH_EXPOSURE, SPHERE, Stitching, stitch_views
from ..pictures import SUFFIXES, write_picture
from .options import LABELS_HELP, RIGS


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path)
    add("--rig", help=f"{RIGS} (default: the folder's rig.json, or ring)")
    add("--width", type=int, default=0, metavar="PX", help="default: keeps the views' detail")
    add("--band", action="store_true", help="keep only the latitudes covered all the way round")
    add("--keep-exposure", action="store_true", help="do not even out the views' brightness")
    add("--labels", action="store_true", help=LABELS_HELP)


def run(args: Namespace) -> None:
    require_choice("The ending of --out", args.out.suffix.lower(), SUFFIXES)
    if args.out.exists() and not args.overwrite:
        raise InputError(f"{args.out} exists. Choose another --out, or add --overwrite.")
    pictures, rig = read_views(args.folder, args.rig, exact=args.labels)
    blend = LABELS if args.labels else KEEP_EXPOSURE if args.keep_exposure else MATCH_EXPOSURE
    job = Stitching(views=pictures, rig=rig, shape=BAND if args.band else SPHERE, width=args.width or None, blend=blend)
    (panorama,), _ = stitch_views(job)
    write_picture(panorama, args.out, gpano(Sphere.of(panorama)))
