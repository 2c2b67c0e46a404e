"""The plans and rigs that the command's options name."""

import sys
from argparse import Namespace
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

from ..errors import InputError
from ..files import read_json
from ..geometry.rigs import RIG_PRESETS, Rig
from ..maps.bev import drive_raster
from ..maps.sources import MapSettings, MapSource, read_map, read_rig
from ..plan.plan import Plan, Viewpoint
from ..plan.presets import PRESETS, PresetStreet

ANY_PRESET = "random"


def map_settings(args: Namespace) -> MapSettings:
    return MapSettings(**{field.name: getattr(args, field.name) for field in fields(MapSettings) if field.name in args})


def plan_source(name: str) -> MapSource:
    if name == ANY_PRESET:
        return MapSource(
            lambda s: replace(PresetStreet.drawn(s.seed), viewpoint=Viewpoint(), driving_side=s.driving_side).plan()
        )
    if name in PRESETS:
        return MapSource(lambda s: PresetStreet(name, s.seed, driving_side=s.driving_side).plan())
    if not Path(name).exists():
        raise InputError(f"The plan {name} is missing. Name a map file or one of: {', '.join([*PRESETS, ANY_PRESET])}.")
    return read_map(Path(name))


def report_driving_side(plan: Plan) -> None:
    """For a place on Earth, whose map may overrule --driving-side."""
    if plan.origin:
        print(plan.traffic_report(), file=sys.stderr)


def rig_source(args: Namespace, plans: MapSource) -> Rig:
    """Tables that give the plans too are read once."""
    rig = plans.rig(args.frame) if plans.rig and args.rig == args.plan else read_rig(args.rig, args.frame)
    return rig.sized(args.size).along_path(args.stops, args.stop_spacing)


def _file_or_tables(path: Path) -> list[Path]:
    return sorted(path.glob("*.json")) if path.is_dir() else [path]


def plan_files(name: str) -> list[Path]:
    """All that a plan is read from."""
    if name == ANY_PRESET or name in PRESETS:
        return []
    files = _file_or_tables(path := Path(name))
    if path.suffix.lower() == ".json" and path.is_file() and isinstance(drive := read_json(path), list):
        for frame in range(len(drive)):
            with suppress(InputError):  # a missing raster is named if its frame is reached
                files.append(drive_raster(path, drive, frame))
    return files


def rig_files(name: str) -> list[Path]:
    return [] if name in RIG_PRESETS else _file_or_tables(Path(name))
