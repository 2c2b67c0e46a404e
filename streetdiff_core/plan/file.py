"""The pack's own plan JSON, with one line for each thing, so that people can edit it."""

import json
from collections.abc import Callable
from dataclasses import MISSING, asdict, fields
from functools import partial
from typing import Any

from ..documents import Field
from ..errors import reading, require_choice
from ..files import require_version
from .plan import Area, Building, Outline, Plan, Prop, Viewpoint, as_outline, require_object_count

VERSION_KEY, VERSION = "streetdiff_plan_version", 1


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items() if item is not False}  # flags only when set
    if isinstance(value, tuple | list):
        return list(map(_rounded, value))
    return round(float(value), 3) + 0.0 if isinstance(value, float) else value


def plan_to_json(plan: Plan) -> str:
    """To the millimetre."""

    def written(value: Any) -> str:
        is_table = isinstance(value, list) and value
        return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]" if is_table else json.dumps(value)

    entries = sorted(_rounded(asdict(plan)).items(), key=lambda entry: isinstance(entry[1], list))
    return (
        "{\n" + ",\n".join(f' "{key}": {written(value)}' for key, value in [(VERSION_KEY, VERSION), *entries]) + "\n}\n"
    )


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


_TABLES = {"areas": Area, "buildings": Building, "props": Prop}
_READERS: dict[str, Callable[[Field], Any]] = {
    **dict.fromkeys(("height", "roof_height", "heading", "x", "y"), Field.number),
    **dict.fromkeys(("kind", "ground"), Field.text),
    **{key: partial(_table, kind) for key, kind in _TABLES.items()},
    "heading_guessed": Field.flag,
    "id": Field.integer,
    "outline": _outline,
    "holes": lambda rings: tuple(map(_outline, rings.each())),
    "position": lambda point: tuple(point.array(2).tolist()),
    "size": lambda size: tuple(size.array(3).tolist()),
    "north": lambda heading: None if heading.value is None else heading.number(),
    "credit": lambda credit: str(credit.scalar()) if credit.value else "",
    "viewpoint": partial(_built, Viewpoint),
}


def plan_from_document(document: Any, name: str) -> Plan:
    with reading(name, "a StreetDiff plan (see docs/maps.md)"):
        top = Field(document)
        require_version(top[VERSION_KEY].value, VERSION)
        require_object_count(sum(len(top.get(table, []).sequence()) for table in _TABLES))
        return _built(Plan, Field({key: value for key, value in document.items() if key != VERSION_KEY}))


def plan_from_json(text: str, name: str) -> Plan:
    with reading(name, "JSON"):
        document = json.loads(text.removeprefix("\ufeff"))
    return plan_from_document(document, name)
