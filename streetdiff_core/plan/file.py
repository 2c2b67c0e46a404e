"""The pack's own plan JSON, with one line for each thing, so that people can edit it."""

import json
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from functools import partial
from typing import Any

from ..documents import Field
from ..errors import reading, require_choice
from ..files import require_version
from .outlines import Outline, Tags, as_outline, as_point
from .plan import Area, Plan, Viewpoint, require_object_count
from .streets import Junction, Lane, Mark, Street
from .things import Barrier, Building, Part, Passage, Prop

VERSION_KEY, VERSION = "streetdiff_plan_version", 2


def _written(value: Any) -> Any:
    """Flags that are off, and whatever is empty, are left out."""
    if is_dataclass(value):
        entries = {field.name: getattr(value, field.name) for field in fields(value)}
        kept = {key: item for key, item in entries.items() if item or type(item) in (int, float)}
        in_order = sorted(kept.items(), key=lambda entry: entry[0] != "id")
        return {key: dict(item) if key == "tags" else _written(item) for key, item in in_order}
    if isinstance(value, tuple | list):
        return list(map(_written, value))
    return round(float(value), 3) + 0.0 if isinstance(value, float) else value


def plan_to_json(plan: Plan) -> str:
    """To the millimetre."""
    document = {VERSION_KEY: VERSION, **_written(plan), "north": _written(plan.north), "credit": plan.credit}
    if plan.origin:
        document["origin"] = [round(degrees, 8) for degrees in plan.origin]
    tables = {key: document.pop(key, []) for key in _TABLES}
    lines = [f' "{key}": {json.dumps(value)}' for key, value in document.items()]
    for key, rows in tables.items():
        lines.append(f' "{key}": [' + ",".join(f"\n  {json.dumps(row)}" for row in rows) + ("\n ]" if rows else "]"))
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _built(kind: Any, entry: Field) -> Any:
    """One of the plan's dataclasses. A key with a default may be left out."""
    given, known = entry.mapping(), {field.name: field for field in fields(kind)}
    for key in given:
        require_choice(f"A key of {entry.path or 'the plan'}", key, known)
    keys = (key for key, field in known.items() if key in given or field.default is MISSING)
    return kind(**{key: _READERS[key](entry[key]) for key in keys})


def _table(kind: Any, entries: Field) -> tuple[Any, ...]:
    return tuple(_built(kind, entry) for entry in entries.each())


def _outline(corners: Field) -> Outline:
    return as_outline(corners.array(None, 2))


def _tags(tags: Field) -> Tags:
    return tuple((key, str(tags[key].scalar())) for key in tags.mapping())


def _optional(read: Callable[[Field], Any]) -> Callable[[Field], Any]:
    return lambda field: None if field.value is None else read(field)


_TABLES = {
    "streets": Street, "junctions": Junction, "areas": Area, "buildings": Building, "barriers": Barrier, "props": Prop,
}  # fmt: skip
_INNER_TABLES = {"lanes": Lane, "marks": Mark, "parts": Part, "passages": Passage}
_NUMBERS = "x y height heading elevation min_height roof_height width along start kerb_radius kerb_height"
_WORDS = "kind ground direction control roof_shape colour material roof_colour roof_material driving_side"
_READERS: dict[str, Callable[[Field], Any]] = {
    **dict.fromkeys(_NUMBERS.split(), Field.number),
    **dict.fromkeys((*_WORDS.split(), "driving_side_from"), Field.text),
    **dict.fromkeys(("heading_guessed", "parked", "bridge", "traced", "unmarked", "crossings"), Field.flag),
    **dict.fromkeys(("north", "roof_direction"), _optional(Field.number)),
    **dict.fromkeys(("outline", "line"), _outline),
    **{key: partial(_table, kind) for key, kind in (_TABLES | _INNER_TABLES).items()},
    "id": Field.integer,
    "holes": lambda rings: tuple(map(_outline, rings.each())),
    "position": lambda point: as_point(point.array(2)),
    "origin": _optional(lambda point: as_point(point.array(2))),
    "size": lambda size: tuple(size.array(3).tolist()),
    "heights": lambda heights: tuple(height.number() for height in heights.each()),
    "credit": lambda credit: str(credit.scalar()) if credit.value else "",
    "tags": _tags,
    "viewpoint": partial(_built, Viewpoint),
}


def _building_of_version_1(entry: Field) -> dict[str, Any]:
    """Its height was that of its walls. Only a building with four corners showed its roof, a pyramid."""
    roof_height = entry.get("roof_height", 0).number()
    has_roof = roof_height and len(entry["outline"].sequence()) == 4 and not entry.get("holes", []).sequence()
    roof = {"height": entry["height"].number() + roof_height, "roof_shape": "pyramidal"}
    return entry.mapping() | (roof if has_roof else {"roof_height": 0})


def plan_from_document(document: Any, name: str) -> Plan:
    with reading(name, "a StreetDiff plan (see docs/plan-files.md)"):
        top = Field(document)
        require_version(top[VERSION_KEY].value, VERSION)
        require_object_count(sum(len(top.get(table, []).sequence()) for table in _TABLES))
        entries = {key: value for key, value in document.items() if key != VERSION_KEY}
        if top[VERSION_KEY].number() < 2:
            entries["buildings"] = list(map(_building_of_version_1, top.get("buildings", []).each()))
        return _built(Plan, Field(entries))


def plan_from_json(text: str, name: str) -> Plan:
    with reading(name, "JSON"):
        document = json.loads(text.removeprefix("\ufeff"))
    return plan_from_document(document, name)
