"""What common tags mean."""

import re
from collections.abc import Iterable
from contextlib import suppress

from PIL import ImageColor

from ...plan.outlines import Tags

OsmTags = dict[str, str]
FOOT, INCH = 0.3048, 0.0254
MEASURE = re.compile(r"\s*(\d+(?:[.,]\d+)?)\s*(ft|feet|cm|')?\s*(?:(\d+)\")?")
COMPASS = ("N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW")
DESCRIPTIVE = (
    "name", "building", "building:use", "building:architecture", "building:levels", "shop", "amenity", "cuisine",
    "tourism", "office", "craft", "leisure", "historic", "religion", "highway", "railway", "surface", "species",
    "genus", "leaf_type", "barrier", "fence_type", "material", "colour",
)  # fmt: skip
LONGEST_VALUE = 120
OPEN_TUNNELS = ("no", "building_passage", "covered", "avalanche_protector")


def number(text: str | None, most: float) -> float:
    """A tag such as `12`, `7,5 m` or `7'6"`, in metres if it is a length; 0 if it makes no sense."""
    if not (found := MEASURE.match((text or "")[:LONGEST_VALUE])):
        return 0.0
    unit = {None: 1, "cm": 0.01}.get(found[2], FOOT)
    value = float(found[1].replace(",", ".")) * unit + INCH * int(found[3] or 0)
    return value if 0.1 <= value <= most else 0.0


def bearing(text: str | None) -> float | None:
    if text in COMPASS:
        return 22.5 * COMPASS.index(text)
    return float(text) if text and re.fullmatch(r"\d{1,3}(\.\d+)?", text) else None


def colour(text: str | None) -> str:
    """As #rrggbb; empty if it is no colour."""
    with suppress(ValueError):
        red, green, blue, *_ = ImageColor.getrgb(re.sub("[ _-]", "", (text or "").partition(";")[0]))
        return "#" + bytes((red, green, blue)).hex()
    return ""


def is_set(tags: OsmTags, key: str) -> bool:
    return tags.get(key, "no") != "no"


def layer(tags: OsmTags) -> int:
    found = re.match(r"-?\d(?!\d)", tags.get("layer", ""))
    return int(found[0]) if found else 0


def is_hidden(tags: OsmTags) -> bool:
    """Underground or indoors. A low `layer` alone only says what passes over what."""
    if tags.get("location") in ("underground", "indoor") or tags.get("parking") == "underground":
        return True
    if "building" in tags or "building:part" in tags:
        return layer(tags) < 0 and not number(tags.get("height"), 900) and not number(tags.get("building:levels"), 200)
    is_below = tags.get("level", "").startswith("-")
    return is_below or is_set(tags, "indoor") or tags.get("tunnel", "no") not in OPEN_TUNNELS


def described(sources: Iterable[OsmTags]) -> Tags:
    """The tags that say what a thing is. Values from several sources are joined by semicolons."""
    sources = list(sources)
    values = {key: dict.fromkeys(tags[key] for tags in sources if tags.get(key, "yes") != "yes") for key in DESCRIPTIVE}
    return tuple((key, ";".join(own)[:LONGEST_VALUE]) for key, own in values.items() if own)
