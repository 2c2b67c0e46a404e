"""Any map file as plans, frame by frame, and any calibration as a rig."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import InputError, require_choice, require_range
from ..files import read_bytes, read_json
from ..geometry.rigs import RIG_PRESETS, Rig, load_rig
from ..pictures import opaque, open_picture
from ..plan import file as plan_file
from ..plan.cropping import cropped
from ..plan.dressing import EXTRAS, Dressing, dressed
from ..plan.plan import Area, Plan
from ..plan.presets import LIMITS, PresetStreet
from ..plan.standing import facing_traffic, in_lane, standing_at, with_clear_view
from ..plan.streets import DRIVING_SIDES
from ..plan.things import VEHICLE_KINDS
from ..plan.tracing import with_traced_streets
from ..plan.traffic import turned_with_their_lanes
from .bev import GRID, bit_field_plan, drive_raster, drive_rig
from .osm.elements import read_elements, read_xml
from .osm.extract import Projection
from .osm.geojson import read_geojson
from .osm.place import Town
from .painted import painted_plan, require_key_colours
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
    driving_side: str = PresetStreet.driving_side  # where the map does not show it

    def __post_init__(self) -> None:
        require_choice("driving_side", self.driving_side, DRIVING_SIDES)
        for name, limits in (LIMITS | MAP_LIMITS).items():
            if hasattr(self, name):
                require_range(name, getattr(self, name), *limits)

    def dressed(self, plan: Plan, without: set[str]) -> Plan:
        dressing = Dressing(self.seed, self.building_height, self.traffic, self.trees, extras=EXTRAS - without)
        return dressed(plan, dressing) if self.dress else plan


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
    follows_traffic: bool = False  # a camera that is moved turns along its new street

    @classmethod
    def of_plan(cls, plan: Plan) -> "MapSource":
        return cls(lambda _: plan, unused=UNUSED_BY_PLANS)

    @classmethod
    def of_picture(cls, image: Image.Image, name: str) -> "MapSource":
        return cls(
            lambda settings: picture_plan(image, settings, name),
            unused=UNUSED_BY_PICTURES,
            follows_traffic=not _is_raster(image),
        )


def _is_raster(image: Image.Image) -> bool:
    """Rather than a painting."""
    return image.mode.startswith("I") or image.size == GRID.shape


def _with_streets(plan: Plan, settings: MapSettings, unmarked: bool) -> Plan:
    return with_traced_streets(replace(plan, driving_side=settings.driving_side), unmarked or not settings.dress)


def _recorded(plan: Plan, settings: MapSettings) -> Plan:
    """A recording says where the camera stood, and has all its traffic and lines."""
    return settings.dressed(_with_streets(plan, settings, unmarked=True), {"traffic"})


def _with_camera(plan: Plan, bare: Plan) -> Plan:
    return with_clear_view(standing_at(plan, plan.viewpoint), bare)


def picture_plan(image: Image.Image, settings: MapSettings, name: str) -> Plan:
    if image.mode.startswith("I"):
        return _recorded(bit_field_plan(np.array(image).astype(int), settings.seed, name), settings)
    image = opaque(image)
    if _is_raster(image):
        require_key_colours(image, name)
    bare = painted_plan(image, settings.map_width, settings.seed, settings.building_height, name)
    kinds = {area.kind for area in bare.areas} | {prop.kind for prop in bare.props}
    bare = _with_streets(bare, settings, unmarked="marking" in kinds)
    if not _is_raster(image):  # whose camera is at its centre
        bare = turned_with_their_lanes(bare)
        bare = replace(bare, viewpoint=in_lane(bare, (0, 0)))
    painted = {"traffic": kinds & set(VEHICLE_KINDS), "trees": "tree" in kinds}
    return _with_camera(settings.dressed(bare, {extra for extra, is_painted in painted.items() if is_painted}), bare)


def _town_source(town: Town) -> MapSource:
    def plan(s: MapSettings) -> Plan:
        is_put = bool(s.longitude or s.latitude)
        place = Projection(s.longitude, s.latitude) if is_put else town.centre
        bare = town.plan(place, s.radius, s.seed, s.building_height, s.driving_side)
        whole = s.dressed(bare, {"buildings"} if town.has_buildings else set())
        if is_put:
            viewpoint = facing_traffic(whole, standing_at(whole, whole.viewpoint).viewpoint)
        else:
            viewpoint = in_lane(whole, (0, 0))
        return cropped(_with_camera(replace(whole, viewpoint=viewpoint), bare), s.radius)

    return MapSource(plan, unused=UNUSED_BY_EXTRACTS, follows_traffic=True)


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
        return _town_source(Town(read_xml(read_bytes(path), name), name))
    document = read_json(path)
    if isinstance(document, list) and document:
        return MapSource(
            lambda s: picture_plan(open_picture(drive_raster(path, document, s.frame), exact=True), s, name),
            len(document),
            unused=UNUSED_BY_DRIVES,
        )
    if isinstance(document, dict) and document.get("type") in ("FeatureCollection", "Feature"):
        return _town_source(Town(read_geojson(document, name), name))
    if isinstance(document, dict) and "elements" in document:
        return _town_source(Town(read_elements(document, name), name))
    if isinstance(document, dict) and plan_file.VERSION_KEY in document:
        return MapSource.of_plan(plan_file.plan_from_document(document, name))
    raise InputError(
        f'{name} is neither GeoJSON, Overpass JSON, a drive file nor a plan (with "{plan_file.VERSION_KEY}"). '
        "Choose one that is."
    )


def read_rig(name: str, frame: int = 0) -> Rig:
    """A preset, a rig's JSON file, or one frame of a drive file or a folder of tables."""
    path = Path(name)
    if name not in RIG_PRESETS and path.is_dir():
        return Tables(path).sample(frame).rig
    if name not in RIG_PRESETS and path.is_file() and isinstance(document := read_json(path), list):
        return drive_rig(document, frame, path.name)
    return load_rig(name)
