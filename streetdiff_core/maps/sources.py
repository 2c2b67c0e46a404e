"""Any map file as plans, frame by frame, and any calibration as a rig."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import InputError, require_range
from ..files import read_bytes, read_json
from ..geometry.rigs import RIG_PRESETS, Rig, load_rig
from ..pictures import opaque, open_picture
from ..plan import file as plan_file
from ..plan.dressing import Dressing
from ..plan.plan import VEHICLE_KINDS, Area, Plan
from ..plan.presets import LIMITS, PresetStreet
from .bev import GRID, bit_field_plan, drive_raster, drive_rig
from .features import Extract, read_geojson, read_osm
from .filling import EXTRAS, filled
from .osm import osm_plan
from .painted import painted_plan, require_key_colours
from .survey import Survey, standing_at
from .tables import Tables

PICTURES, MAPS = (".png", ".jpg", ".jpeg", ".webp"), (".osm", ".xml", ".geojson", ".json")
MAP_LIMITS = {
    "map_width": (20.0, 600.0),
    "radius": (20.0, 400.0),
    "latitude": (-90.0, 90.0),
    "longitude": (-180.0, 180.0),
}
ASSUMED_ROAD = Area("road", ((-80, -5.5), (80, -5.5), (80, 5.5), (-80, 5.5)))  # tables hold no map


@dataclass(frozen=True)
class MapSettings:
    seed: int = 0
    dress: bool = True
    building_height: float = PresetStreet.building_height
    traffic: float = PresetStreet.traffic
    trees: float = PresetStreet.trees
    map_width: float = 100.0
    radius: float = 120.0
    latitude: float = 0.0  # both 0: the extract's centre
    longitude: float = 0.0
    frame: int = 0

    def __post_init__(self) -> None:
        for name, limits in (LIMITS | MAP_LIMITS).items():
            if hasattr(self, name):
                require_range(name, getattr(self, name), *limits)

    def dressed(self, plan: Plan, without: set[str]) -> Plan:
        dressing = Dressing(self.seed, self.building_height, self.traffic, self.trees)
        return filled(plan, dressing, set(EXTRAS) - without) if self.dress else plan


UNUSED_BY_PLANS = tuple(field.name for field in fields(MapSettings))
UNUSED_BY_DRIVES = ("radius", "latitude", "longitude")
UNUSED_BY_PICTURES = (*UNUSED_BY_DRIVES, "frame")
UNUSED_BY_EXTRACTS = ("map_width", "frame")


@dataclass(frozen=True)
class MapSource:
    plan: Callable[[MapSettings], Plan]
    frames: int = 1
    rig: Callable[[int], Rig] | None = None  # by frame
    unused: tuple[str, ...] = ()  # the settings that change nothing

    @classmethod
    def of_plan(cls, plan: Plan) -> "MapSource":
        return cls(lambda _: plan, unused=UNUSED_BY_PLANS)

    @classmethod
    def of_picture(cls, image: Image.Image, name: str) -> "MapSource":
        return cls(lambda settings: picture_plan(image, settings, name), unused=UNUSED_BY_PICTURES)


def _on_road(plan: Plan) -> Plan:
    return standing_at(plan, Survey(plan).on_road((0, 0)))


def _recorded(plan: Plan, settings: MapSettings) -> Plan:
    """A recording says where the camera stood, and has all its traffic."""
    return settings.dressed(plan, {"traffic", "markings"})


def picture_plan(image: Image.Image, settings: MapSettings, name: str) -> Plan:
    if image.mode.startswith("I"):
        return _recorded(bit_field_plan(np.array(image).astype(int), settings.seed, name), settings)
    image = opaque(image)
    if is_raster := image.size == GRID.shape:
        require_key_colours(image, name)
    plan = painted_plan(image, settings.map_width, settings.seed, settings.building_height, name)
    if not is_raster:  # whose camera is at its centre
        plan = _on_road(plan)
    kinds = {area.kind for area in plan.areas} | {prop.kind for prop in plan.props}
    painted = {"traffic": kinds & set(VEHICLE_KINDS), "markings": "marking" in kinds, "trees": "tree" in kinds}
    return settings.dressed(plan, {extra for extra, is_painted in painted.items() if is_painted})


def _extract_source(extract: Extract, name: str) -> MapSource:
    def plan(s: MapSettings) -> Plan:
        place = (s.longitude, s.latitude) if s.longitude or s.latitude else None
        bare = _on_road(osm_plan(extract, place, s.radius, s.seed, s.building_height, name))
        return s.dressed(bare, {"markings", *["buildings"] * bool(bare.buildings)})

    return MapSource(plan, unused=UNUSED_BY_EXTRACTS)


def _tables_source(tables: Tables) -> MapSource:
    def plan(settings: MapSettings) -> Plan:
        bare = tables.sample(settings.frame).plan
        return _recorded(replace(bare, areas=(ASSUMED_ROAD,)), settings) if settings.dress else bare

    return MapSource(plan, len(tables), lambda frame: tables.sample(frame).rig)


def read_map(path: Path) -> MapSource:
    name, suffix = path.name, path.suffix.lower()
    if path.is_dir():
        return _tables_source(Tables(path))
    if not path.is_file() or suffix not in PICTURES + MAPS:
        raise InputError(f"{path} is not a map file. Name one that exists and ends in {', '.join(PICTURES + MAPS)}.")
    if suffix in PICTURES:
        return MapSource.of_picture(open_picture(path, exact=True), name)
    if suffix in (".osm", ".xml"):
        return _extract_source(read_osm(read_bytes(path), name), name)
    document = read_json(path)
    if isinstance(document, list) and document:
        return MapSource(
            lambda s: picture_plan(open_picture(drive_raster(path, document, s.frame), exact=True), s, name),
            len(document),
            unused=UNUSED_BY_DRIVES,
        )
    if isinstance(document, dict) and document.get("type") in ("FeatureCollection", "Feature"):
        return _extract_source(read_geojson(document, name), name)
    if isinstance(document, dict) and plan_file.VERSION_KEY in document:
        return MapSource.of_plan(plan_file.plan_from_document(document, name))
    raise InputError(
        f'{name} is neither GeoJSON, a drive file nor a plan (with "{plan_file.VERSION_KEY}"). Choose one that is.'
    )


def read_rig(name: str, frame: int = 0) -> Rig:
    """A preset, a rig's JSON file, or one frame of a drive file or a folder of tables."""
    path = Path(name)
    if name not in RIG_PRESETS and path.is_dir():
        return Tables(path).sample(frame).rig
    if name not in RIG_PRESETS and path.is_file() and isinstance(document := read_json(path), list):
        return drive_rig(document, frame, path.name)
    return load_rig(name)
