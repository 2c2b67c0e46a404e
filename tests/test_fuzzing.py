"""Spoilt files either work or are refused with a message. STREETDIFF_FUZZ sets how many are tried for each parser."""

import io
import json
import math
import os
import random
import re
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from PIL import Image

from streetdiff_core.attention import weights
from streetdiff_core.errors import InputError, reading
from streetdiff_core.files import write_tensors
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.geometry.stitching import stitch
from streetdiff_core.maps.sources import MapSettings, read_map, read_rig
from streetdiff_core.maps.tables import Tables
from streetdiff_core.pictures import read_picture
from streetdiff_core.plan.file import plan_to_json
from streetdiff_core.render.overhead import top_down
from streetdiff_core.render.scene import Scene

from .towns import EVERYTHING

TRIES = int(os.environ.get("STREETDIFF_FUZZ", 60))
RELEASED = Path(__file__).with_name("released") / "0.3.0"
ODD = [
    None,
    True,
    "",
    "x",
    "../é\ud800",
    -1,
    0,
    1e-9,
    1e9,
    1e300,
    10**400,
    math.nan,
    math.inf,
    [],
    [[]],
    [0],
    {},
    {"": 0},
]
SQUARE = [[24.0001, 60.0001], [24.0003, 60.0001], [24.0003, 60.0002], [24.0001, 60.0002], [24.0001, 60.0001]]
SHAPES = [
    ({"highway": "primary", "lanes": "2", "width": "7"}, "LineString", [[23.9995, 60], [24, 60], [24.0005, 60]]),
    ({"building": "yes", "height": "9"}, "MultiPolygon", [[SQUARE]]),
    ({"leisure": "park"}, "Polygon", [SQUARE]),
    ({"natural": "tree"}, "Point", [24, 59.9999]),
]
FEATURES = [{"properties": tags, "geometry": {"type": kind, "coordinates": at}} for tags, kind, at in SHAPES]
ELEMENTS = [
    {"type": "node", "id": 1, "lat": 60, "lon": 23.9995, "tags": {"highway": "crossing"}},
    {"type": "node", "id": 2, "lat": 60, "lon": 24.0005},
    {"type": "way", "id": 3, "nodes": [1, 2], "tags": {"highway": "primary", "lanes": "3", "cycleway": "lane"}},
    {
        "type": "way",
        "id": 4,
        "geometry": [{"lat": 59.9997, "lon": 24}, {"lat": 60.0003, "lon": 24}],
        "tags": {"highway": "service", "bridge": "yes", "layer": "1"},
    },
    {
        "type": "relation",
        "id": 5,
        "members": [{"type": "way", "ref": 6, "role": "outer", "geometry": [{"lon": x, "lat": y} for x, y in SQUARE]}],
        "tags": {"type": "multipolygon", "building": "yes", "roof:shape": "hipped", "height": "9", "min_height": "2"},
    },
]
OSM = """<osm><bounds minlon="23.999" minlat="59.999" maxlon="24.001" maxlat="60.001"/>
<node id="1" lon="23.9995" lat="60"/><node id="2" lon="24.0005" lat="60"><tag k="natural" v="tree"/></node>
<node id="3" lon="24" lat="60.0002"/><way id="4"><nd ref="1"/><nd ref="2"/><tag k="highway" v="primary"/></way>
<way id="5"><nd ref="2"/><nd ref="3"/><nd ref="1"/></way><relation id="6"><member type="way" ref="4" role="outer"/>
<member type="way" ref="5" role="outer"/><tag k="type" v="multipolygon"/><tag k="building" v="yes"/></relation></osm>"""
CAMERA = ring(16, 1).cameras[0]
FRAME = {"bev": "bev.png", "images": ["CAM/a.jpg"], "intrinsics": [CAMERA.intrinsic], "extrinsics": [CAMERA.cam_to_ego]}


POSE = {"rotation": [1, 0, 0, 0], "translation": [0, 0, 0]}
SHOT = {"width": 16, "height": 16, "filename": "a.jpg", "is_key_frame": True}
RECORDS = {
    "sample": {"timestamp": 1},
    "sample_data": SHOT | dict.fromkeys(("sample_token", "calibrated_sensor_token", "ego_pose_token"), "a"),
    "sample_annotation": {"sample_token": "a", "instance_token": "a", "size": [2, 4, 1.5], **POSE},
    "calibrated_sensor": {"sensor_token": "a", "camera_intrinsic": CAMERA.intrinsic, **POSE},
    "sensor": {"channel": "CAM"},
    "ego_pose": POSE,
    "instance": {"category_token": "a"},
    "category": {"name": "car"},
}
TABLES = {name: [{"token": "a", **record}] for name, record in RECORDS.items()}
TABLES["sample"].append({"token": "b", "timestamp": 2})


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from ((value, key), *places(value[key]))


def spoilt_json(document, rng):
    root = [json.loads(json.dumps(document))]
    (parent, key), (other, other_key) = rng.choices(list(places(root)), k=2)
    if rng.random() < 0.2 and parent is not root:
        del parent[key]
    else:
        parent[key] = rng.choice(ODD) if rng.random() < 0.8 else json.loads(json.dumps(other[other_key]))
    return json.dumps(root[0]).encode()


def spoilt_xml(text, rng):
    root = ElementTree.fromstring(text)
    element = rng.choice([each for each in root.iter() if each.attrib])
    name, value = rng.choice(list(element.attrib)), rng.choice([*ODD[:4], *ODD[5:13], 1, 4, 5, 91, "inner"])
    element.attrib.pop(name) if value is None else element.set(name, str(value))
    return ElementTree.tostring(root)


def spoilt_picture(kind, rng):
    Image.radial_gradient("L").resize((32, 16)).convert("RGB").save(saved := io.BytesIO(), kind)
    data = bytearray(saved.getvalue())
    data[rng.randrange(min(len(data), 200))] = rng.randrange(256)
    return data[: rng.choice((None, None, rng.randrange(len(data))))]


def use_map(path):
    scene = Scene(read_map(path).plan(MapSettings(radius=40)))
    assert top_down(scene, size=32).isfinite().all() and not scene.view(Sphere(32, 16)).distance.isnan().any()


def use_rig(path):
    rig = read_rig(str(path)).sized(16)
    views = extract(torch.rand(1, 3, 16, 32), rig.cameras)
    assert stitch(views, rig, Sphere(32, 16))[0].isfinite().all()
    frame = Scene(read_map(RELEASED / "plan.json").plan(MapSettings())).view(rig.cameras[0])
    assert not frame.distance.isnan().any()


PARSERS = {
    "plan.json": (spoilt_json, json.loads((RELEASED / "plan.json").read_text()), use_map),
    "rig.json": (spoilt_json, json.loads((RELEASED / "rig.json").read_text()), use_rig),
    "drive.json": (spoilt_json, [FRAME], use_rig),
    "map.geojson": (
        spoilt_json,
        {"type": "FeatureCollection", "bbox": [23, 59, 25, 61], "features": FEATURES},
        use_map,
    ),
    "overpass.json": (spoilt_json, {"elements": ELEMENTS}, use_map),
    "streets.json": (spoilt_json, json.loads(plan_to_json(EVERYTHING)), use_map),
    "map.osm": (spoilt_xml, OSM, use_map),
    **{f"picture.{kind}": (spoilt_picture, kind, read_picture) for kind in ("png", "jpeg", "webp", "tiff")},
}
# Seeds that found a fault.
FOUND = {
    "rig.json": [416],
    "drive.json": [416, 438],
    "map.geojson": [137],
    "map.osm": [201, 581],
    "picture.tiff": [1067],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PARSERS)
def test_a_spoilt_file_works_or_is_refused(tmp_path, name):
    (spoil, sample, use), used, faults = PARSERS[name], 0, {}
    for seed in (*range(TRIES), *FOUND.get(name, ())):
        (tmp_path / name).write_bytes(spoil(sample, random.Random(seed)))
        try:
            with suppress(InputError):
                use(tmp_path / name)
                used += 1
        except Exception as error:
            faults.setdefault(repr(error)[:100], seed)
    assert not faults and (used or name == "picture.png")  # whose checksums catch every change


def read_tables(path):
    tables = json.loads(path.read_text())
    for name in TABLES:
        path.with_name(f"{name}.json").write_text(json.dumps(tables.get(name) if isinstance(tables, dict) else tables))
    return Tables(path.parent).sample(0)


def read_architecture(path):
    write_tensors({}, {weights.VERSION_KEY: "1", "kind": "views", "architecture": path.read_text()}, path)
    return weights.load_weights(path, "views")[1]


def read_drive(path):
    Image.new("I;16", (200, 200), 1).save(path.with_name("bev.png"))
    return read_rig(str(path)), read_map(path).plan(MapSettings(dress=False))


DOCUMENTS = {
    "plan": (PARSERS["plan.json"][1], lambda path: read_map(path).plan(MapSettings())),
    "rig": (PARSERS["rig.json"][1], lambda path: read_rig(str(path))),
    "drive": ([FRAME], read_drive),
    "geojson": (PARSERS["map.geojson"][1], read_map),
    "overpass": (PARSERS["overpass.json"][1], read_map),
    "streets": (PARSERS["streets.json"][1], read_map),
    "tables": (TABLES, read_tables),
    "weights": ({"base": "the mini", "widths": [64, 128], "parts": ["pam"]}, read_architecture),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_any_value_of_another_type_is_read_or_refused_in_our_own_words(tmp_path, name):
    (sample, read), path, messages = DOCUMENTS[name], tmp_path / "odd.json", []
    root = [json.loads(json.dumps(sample))]
    path.write_text(json.dumps(sample))
    read(path)
    for parent, key in list(places(root)):
        kept = parent[key]
        for parent[key] in (None, True, 7, 0.5, "x", [], ["x"], [{}], {}, {"x": 1}):
            path.write_text(json.dumps(root[0]))
            try:
                read(path)
            except InputError as error:
                messages.append(str(error))
        parent[key] = kept
    assert messages and all(message.startswith((path.name, str(tmp_path))) for message in messages)
    causes = [found[1] for message in messages if (found := re.search(r"cannot be read \((.*)\)\. It must", message))]
    assert causes and not [cause for cause in causes if not re.search(" must be .*, not | is missing from ", cause)]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("plan", '"height": 14.0', '"height": true', "buildings[0].height must be a number, not true"),
        ("plan", '"id": 2, ', "", "'id' is missing from props[0]"),
        ("plan", '"id": 2,', '"id": 2.5,', "props[0].id must be a whole number, not 2.5"),
        ("plan", "[12.0, -3.5]", '"12"', 'props[0].position must be a list of 2 numbers, not "12"'),
        ("rig", '"width": 32', '"width": null', "cameras.00.width must be a whole number, not null"),
        (
            "drive",
            '["CAM/a.jpg"]',
            '["A/a.jpg", "B/a.jpg"]',
            "[0].intrinsics must be a list of 2 lists of 3 lists of 3",
        ),
        ("geojson", '"Point"', "1", "features[3].geometry.type must be text, not 1"),
        ("tables", "[2, 4, 1.5]", "[2, 4]", "sample_annotation.json[0].size must be a list of 3 numbers"),
        ("tables", "[1, 0, 0, 0]", "[0, 0, 0, 0]", "ego_pose.json[0].rotation must be a quaternion"),
        ("weights", "[64, 128]", '"64"', 'architecture.widths must be a list, not "64"'),
    ],
)
def test_a_wrong_value_is_named_with_what_it_must_be(tmp_path, name, old, new, message):
    sample, read = DOCUMENTS[name]
    (path := tmp_path / "odd.json").write_text(json.dumps(sample).replace(old, new))
    with pytest.raises(InputError, match=re.escape(message)):
        read(path)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("plan", '"height": 14.0', '"height": "14"'),
        ("plan", "[12.0, -3.5]", '["12", "-3.5"]'),
        ("plan", '"holes": []', '"holes": {}'),
        ("rig", '"width": 32', '"width": 32.0'),
        ("rig", '"width": 32', '"width": "32"'),
        ("tables", '"timestamp": 2', '"timestamp": 1.5'),
    ],
)
def test_a_value_spelt_another_way_reads_the_same(tmp_path, name, old, new):
    (sample, read), path = DOCUMENTS[name], tmp_path / "odd.json"
    path.write_text(text := json.dumps(sample))
    clean = read(path)
    path.write_text(text.replace(old, new))
    assert old in text and read(path) == clean


@pytest.mark.parametrize("fault", [TypeError, AttributeError])
def test_a_fault_of_ours_is_not_blamed_on_the_file(fault):
    with pytest.raises(fault), reading("rig.json", "a rig"):
        raise fault
