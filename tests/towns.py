"""Small maps and plans, and ways to ask what is in them."""

import json
from xml.sax.saxutils import quoteattr

import torch

from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.plan.plan import Area, Plan, Viewpoint
from streetdiff_core.plan.streets import Junction, Lane, Mark, Street
from streetdiff_core.plan.things import Barrier, Building, Part, Passage, Prop
from streetdiff_core.render.classes import ADE20K
from streetdiff_core.render.raycast import cast
from streetdiff_core.render.scene import Scene

METRES = 111_250  # to a degree of latitude; at 60° N a degree of longitude has half as many


def box(south, north, east, west):
    """An outline on a plan whose x is north and y is west."""
    return (south, east), (north, east), (north, west), (south, west)


def ring(*sides):
    return [*box(*sides), box(*sides)[0]]


def degrees(north, west):
    """The latitude and longitude of a point on the plan of a `Map`."""
    return 60 + north / METRES, 10 - 2 * west / METRES


def at(north, west):
    return dict(zip(("latitude", "longitude"), degrees(north, west), strict=True))


class Map:
    """OpenStreetMap elements round 60° N, 10° E, laid out as on the plan. In a tag's name, __ stands for a colon."""

    def __init__(self):
        self.nodes, self.node_tags, self.ways, self.relations = {}, {}, [], []

    def node(self, point, **tags):
        id = self.nodes.setdefault(tuple(point), len(self.nodes) + 1)
        self.node_tags[id] = self.node_tags.get(id, {}) | _spelt(tags)
        return self

    def way(self, points, **tags):
        self.ways.append(([self.node(point).nodes[tuple(point)] for point in points], _spelt(tags)))
        return self

    def road(self, highway="residential", **tags):
        """Northward through the origin."""
        return self.way([(-100, 0), (0, 0), (100, 0)], highway=highway, **tags)

    def multipolygon(self, outer, inner, **tags):
        members = []
        for role, lines in (("outer", outer), ("inner", inner)):
            members += [(len(self.way(line).ways), role) for line in lines]
        self.relations.append((members, {"type": "multipolygon"} | _spelt(tags)))
        return self

    def elements(self, geometry=False):
        """As Overpass lists them; with `geometry`, as for `out geom`."""
        places = {id: dict(zip(("lat", "lon"), degrees(*point), strict=True)) for point, id in self.nodes.items()}

        def shape(nodes):
            return {"geometry": [places[node] for node in nodes]} if geometry else {}

        found = [{"type": "node", "id": id, **place, "tags": self.node_tags[id]} for id, place in places.items()]
        for id, (nodes, tags) in enumerate(self.ways, 1):
            found.append({"type": "way", "id": id, "nodes": nodes, **shape(nodes), "tags": tags})
        for id, (members, tags) in enumerate(self.relations, 1):
            ways = [{"type": "way", "ref": way, "role": role, **shape(self.ways[way - 1][0])} for way, role in members]
            found.append({"type": "relation", "id": id, "members": ways, "tags": tags})
        return [element for element in found if element["tags"] or not geometry]

    def json(self, geometry=False):
        return json.dumps({"elements": self.elements(geometry)})

    def xml(self, geometry=False):
        bounds = '<bounds minlat="59.999" maxlat="60.001" minlon="9.998" maxlon="10.002"/>'
        elements = "\n".join(_xml(element["type"], element) for element in self.elements(geometry))
        return f'<?xml version="1.0" encoding="UTF-8"?>\n<osm>{bounds}\n{elements}</osm>\n'

    def source(self, folder):
        return source_of(folder, self.xml())

    def plan(self, folder, **settings):
        return self.source(folder).plan(MapSettings(**settings))


def _spelt(tags):
    return {key.replace("__", ":"): str(value) for key, value in tags.items()}


def _xml(name, element):
    scalars = {key: value for key, value in element.items() if not isinstance(value, list | dict)}
    stops = element.get("geometry") or [{"ref": node} for node in element.get("nodes", ())]
    inner = [_xml("nd", stop) for stop in stops] + [_xml("member", member) for member in element.get("members", ())]
    inner += [_xml("tag", {"k": key, "v": value}) for key, value in element.get("tags", {}).items()]
    attributes = " ".join(f"{key}={quoteattr(str(value))}" for key, value in scalars.items())
    return f"<{name} {attributes}>{''.join(inner)}</{name}>"


def source_of(folder, text, name="map.osm"):
    (folder / name).write_text(text, encoding="utf-8")
    return read_map(folder / name)


def village_map():
    courtyard = ring(0, 30, 20, 50)
    return (
        Map()
        .way([(-900, 0), (60, 0), (900, 0)], highway="residential", width="12 m")
        .way([(60, 90), (60, 0), (60, -90)], highway="primary", lanes=4)
        .way([(-40, 90), (-40, -90)], highway="primary", tunnel="yes")
        .way(ring(0, 10, -20, -10), building="yes", height="65 ft")
        .way(ring(20, 30, -20, -10), building="yes", building__levels=3, name="Köök & Co")
        .way(ring(0, 10, -510, -500), building="yes")
        .multipolygon([courtyard[:3], courtyard[:1:-1]], [ring(10, 20, 30, 40)], building="yes")
    )


def village():
    return village_map().xml()


class Probe:
    """Single rays through a plan's mesh."""

    def __init__(self, plan):
        self.scene = Scene(plan)

    def ray(self, origin, direction):
        """The class and the surface that it meets, and after how many metres."""
        ray = torch.nn.functional.normalize(torch.tensor([[direction]], dtype=torch.float32), dim=2)
        primitive, distance = cast(self.scene.mesh, torch.tensor(origin, dtype=torch.float32), ray)
        label = ["", *ADE20K][self.scene.labels[primitive].item()]
        return label, self.scene.mesh.surfaces[primitive].item(), round(distance.item(), 2)

    def below(self, x, y, z=200):
        """The class of the first thing under a point, and its height."""
        label, _, distance = self.ray((x, y, z), (0, 0, -1))
        return label, round(z - distance, 2)

    def surface(self, x, y):
        return self.ray((x, y, 200), (0, 0, -1))[1]


_LANES = Lane("pavement", 2.0), Lane("driving", 3.0, "backward"), Lane("tram", 3.0, "forward"), Lane("verge", 1.0)
_TOWER = Part(box(12, 16, 9, 13), 30.0, min_height=8.0, roof_shape="hipped", roof_height=4.0, roof_direction=90.0)
EVERYTHING = Plan(
    streets=(
        Street(1, "main", ((-20.0, 0.0), (0.0, 0.0)), _LANES, (Mark("zebra", 5.0),), tags=(("name", "A"),)),
        Street(2, "local", ((0.0, 0.0), (9.0, -20.0)), _LANES[:2], heights=(0.0, 3.0), bridge=True, start=4.0),
    ),
    junctions=(Junction((0.0, 0.0), "signals", crossings=True),),
    areas=(Area("water", box(20, 40, -9, 9), id=7),),
    buildings=(
        Building(
            box(10, 18, 8, 14),
            30.0,
            id=3,
            parts=(Part(box(10, 18, 8, 14), 8.0, colour="#aa0000", material="brick"), _TOWER),
            passages=(Passage(box(11, 13, 7, 15), 3.0),),
        ),
    ),
    barriers=(Barrier(4, "fence", ((-9.0, 7.0), (0.0, 7.0)), 1.2),),
    props=(Prop(5, "car", (-9.0, 1.5), 180.0, (4.4, 1.8, 1.5), parked=True, elevation=0.1),),
    viewpoint=Viewpoint(-3.0, 0.0, elevation=0.12),
    kerb_height=0.12,
    driving_side="left",
    driving_side_from="tags",
    origin=(51.5012345, -0.0927),
    north=0.0,
    credit="© someone",
)
