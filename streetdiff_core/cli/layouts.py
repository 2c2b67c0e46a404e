"""The plans and rigs that the command's options name."""

from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path

from ..errors import InputError
from ..geometry.rigs import Rig
from ..maps.sources import MapSettings, MapSource, read_map, read_rig
from ..scene.plan import Viewpoint
from ..scene.presets import PRESETS, Street

ANY_PRESET = "random"


def map_settings(args: Namespace) -> MapSettings:
    return MapSettings(**{field.name: getattr(args, field.name) for field in fields(MapSettings) if field.name in args})


def plan_source(name: str) -> MapSource:
    if name == ANY_PRESET:
        return MapSource(lambda settings: replace(Street.drawn(settings.seed), viewpoint=Viewpoint()).plan())
    if name in PRESETS:
        return MapSource(lambda settings: Street(name, settings.seed).plan())
    if not Path(name).exists():
        raise InputError(f"The plan {name} is missing. Name a map file or one of: {', '.join([*PRESETS, ANY_PRESET])}.")
    return read_map(Path(name))


def rig_source(args: Namespace, plans: MapSource) -> Rig:
    """Tables that give the plans too are read once."""
    rig = plans.rig(args.frame) if plans.rig and args.rig == args.plan else read_rig(args.rig, args.frame)
    return rig.sized(args.size).along_path(args.stops, args.stop_spacing)
