"""OpenStreetMap extracts as plans: the time, how it grows, and what a move of the camera changes."""

import argparse
import math
import random
import time
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import numpy as np

from streetdiff_core.maps.osm.extract import Projection
from streetdiff_core.maps.sources import MapSettings, MapSource, read_map
from streetdiff_core.plan.plan import Plan

from .tables import print_table

COPIES, MOVE, REACH = 10, 25.0, 60.0


def tiled(path: Path, out: Path) -> Path:
    """Ten copies of an XML extract, in rows of three, 400 m apart."""
    root, whole = ElementTree.parse(path).getroot(), ElementTree.Element("osm")
    for copy in range(COPIES):
        for element in (deepcopy(each) for each in root if each.tag != "bounds"):
            for part in element.iter():
                for key in {"id", "ref"} & part.attrib.keys():
                    part.set(key, f"{part.get(key)}{copy}")
            if element.tag == "node":
                place = Projection(float(element.attrib["lon"]), float(element.attrib["lat"]))
                place = place.moved(400 * (copy // 3), 400 * (copy % 3))
                element.attrib |= {"lon": f"{place.longitude:.7f}", "lat": f"{place.latitude:.7f}"}
            whole.append(element)
    ElementTree.ElementTree(whole).write(out)
    return out


def seconds(path: Path, radius: float) -> float:
    """From the file to a dressed plan; the best of three seeds."""

    def once(seed: int) -> float:
        started = time.perf_counter()
        read_map(path).plan(MapSettings(seed=seed, radius=radius - seed / 100))  # another radius, so nothing is cached
        return time.perf_counter() - started

    return min(map(once, range(3)))


def _plan_at(source: MapSource, home: Plan, north: float, west: float) -> Plan:
    assert home.origin
    place = Projection(*home.origin[::-1]).moved(north, west)
    return source.plan(MapSettings(latitude=place.latitude, longitude=place.longitude))


def share_kept(source: MapSource) -> float:
    """Of the things near the camera, those with the same id and place after it has moved north."""

    def places(plan: Plan) -> dict[int, np.ndarray]:
        return {p.id: np.array(p.position) for p in plan.props} | {b.id: np.mean(b.outline, 0) for b in plan.buildings}

    home = source.plan(MapSettings())
    before, after = places(home), places(_plan_at(source, home, MOVE, 0))
    near = {id: place for id, place in before.items() if math.hypot(*place) < REACH}
    return float(np.mean([id in after and math.dist(after[id] + (MOVE, 0), at) < 0.2 for id, at in near.items()]))


def furthest_move(source: MapSource) -> float:
    """Of a camera that is put at 20 random points on streets and paths."""
    home, rng = source.plan(MapSettings(radius=200)), random.Random(0)
    streets = rng.choices([street for street in home.streets if street.kind != "railway"], k=20)
    points = (street.course.at(rng.uniform(0, street.course.length)) for street in streets)
    return max(math.hypot(*_plan_at(source, home, *point).viewpoint.position) for point in points)


def row(path: Path) -> list[str]:
    with TemporaryDirectory() as folder:
        larger = tiled(path, Path(folder) / "tiled.osm")
        times = [f"{seconds(path, radius):.2f}, {seconds(larger, radius):.2f}" for radius in (MapSettings.radius, 400)]
    source = read_map(path)
    return [path.stem, *times, f"{share_kept(source):.0%}", f"{furthest_move(source):.1f} m"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extracts", nargs="+", type=Path, help="OpenStreetMap XML files")
    head = ["Extract", "Seconds at 120 m: once, ten times", "At 400 m", "Things kept", "Furthest move"]
    print_table(head, map(row, parser.parse_args().extracts))


if __name__ == "__main__":
    main()
