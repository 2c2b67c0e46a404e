"""Which side traffic keeps, by the best evidence that an extract holds."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import shapely

from ...plan.polylines import to_left
from ...plan.streets import BACKWARD, BOTH, DRIVING_SIDES, LEFT, RIGHT
from .extract import Extract, Feature, Projection
from .lanes import direction_of, kind_of

# ISO codes of the countries and territories that keep left, and the UK that mappers often write.
KEEP_LEFT = (
    "AG AI AU BB BD BM BN BS BT BW CC CK CX CY DM FJ FK GB GD GG GY HK ID IE IM IN JE JM JP KE KI KN KY LC LK LS MO "
    "MS MT MU MV MW MY MZ NA NF NP NR NU NZ PG PK PN SB SC SG SH SR SZ TC TH TK TL TO TT TV TZ UG UK VC VG VI WS ZA "
    "ZM ZW "
)
CODED = ("addr:country", "traffic_sign", "source:maxspeed", "maxspeed:type", "zone:maxspeed", "zone:traffic")
WIDEST_MEDIAN = 30.0
CLEAR_MAJORITY = 0.75
Votes = Iterator[tuple[str, float]]


def _tagged(features: list[Feature], _: Projection) -> Votes:
    return ((side, 1) for feature in features if (side := feature.tags.get("driving_side", "")) in DRIVING_SIDES)


def _as_driven(feature: Feature, projection: Projection) -> np.ndarray:
    line = projection(feature.runs[0])
    return line[::-1] if direction_of(feature.tags) == BACKWARD else line


def _roundabouts(features: list[Feature], projection: Projection) -> Votes:
    """Those who keep right turn left all the way round."""
    for feature in features:
        if feature.is_line and feature.tags.get("junction") == "roundabout":
            legs = np.diff(_as_driven(feature, projection), axis=0)
            leftward = np.arctan2((to_left(legs[:-1]) * legs[1:]).sum(1), (legs[:-1] * legs[1:]).sum(1)).sum()
            yield RIGHT if leftward > 0 else LEFT, abs(leftward)


def _country(features: list[Feature], _: Projection) -> Votes:
    values = (feature.tags[key] for feature in features for key in CODED if key in feature.tags)
    codes = (found[1] for value in values if (found := re.match("([A-Z]{2})(?:[:-]|$)", value)))
    return ((LEFT if code in KEEP_LEFT.split() else RIGHT, 1) for code in codes)


def _dual_carriageways(features: list[Feature], projection: Projection) -> Votes:
    """Those who keep right have the oncoming half of their road to their left."""
    roads = [f for f in features if f.is_line and kind_of(f.tags) in ("motorway", "main")]
    roads = [road for road in roads if direction_of(road.tags) != BOTH and not road.tags["highway"].endswith("_link")]
    lines = [_as_driven(road, projection) for road in roads]
    if not lines:
        return
    legs = np.concatenate([np.stack([line[:-1], line[1:]], 1) for line in lines])
    names = np.repeat([road.tags["highway"] + road.tags.get("name", "") for road in roads], [len(x) - 1 for x in lines])
    middles, steps = legs.mean(1), legs[:, 1] - legs[:, 0]
    lengths = np.linalg.norm(steps, axis=1)
    ahead = steps / lengths.clip(1e-6)[:, None]
    tree = shapely.STRtree(shapely.linestrings(legs))
    for side, sign in ((RIGHT, 1), (LEFT, -1)):
        probes = shapely.linestrings(np.stack([middles, middles + sign * WIDEST_MEDIAN * to_left(ahead)], 1))
        own, other = tree.query(probes, "intersects")
        is_twin = ((ahead[own] * ahead[other]).sum(1) < -0.9) & (names[own] == names[other])
        yield side, float(lengths[np.unique(own[is_twin])].sum())


EVIDENCE: dict[str, Callable[[list[Feature], Projection], Votes]] = {
    "tags": _tagged,
    "country": _country,
    "roundabouts": _roundabouts,
    "dual carriageways": _dual_carriageways,
}


def driving_side_of(extract: Extract) -> tuple[str, str] | None:
    """The side, and what told it."""
    projection = extract.middle()
    for source, votes in EVIDENCE.items():
        tally = Counter[str]()
        for side, weight in votes(extract.features, projection):
            tally[side] += round(10 * weight)
        for side, weight in tally.items():
            if weight > CLEAR_MAJORITY * tally.total():
                return side, source
    return None
