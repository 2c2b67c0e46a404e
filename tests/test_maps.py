"""Painted maps, BEV rasters, nuScenes tables and plan files."""

import io
import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.shapes import keyframe_iou
from streetdiff_core.errors import InputError
from streetdiff_core.geometry.rigs import Rig
from streetdiff_core.maps.bev import GRID
from streetdiff_core.maps.blobs import props_of
from streetdiff_core.maps.grid import Grid
from streetdiff_core.maps.painted import KEY, base_map
from streetdiff_core.maps.sources import MapSettings, picture_plan, read_map, read_rig
from streetdiff_core.maps.tables import Tables
from streetdiff_core.mesh.faces import Surface
from streetdiff_core.plan.ground import ground_of
from streetdiff_core.plan.outlines import polygon
from streetdiff_core.plan.plan import Viewpoint
from streetdiff_core.plan.things import VEHICLE_KINDS, Prop, footprints
from streetdiff_core.render.scene import Scene

BARE = MapSettings(dress=False)
FINE = Grid((400, 400), 0.1, (200, 200))


def kinds(plan):
    return Counter(getattr(each, "kind", "building") for each in (*plan.areas, *plan.things))


def painting(colours=KEY, base=None):
    """A road up the middle, with one of everything."""
    pen = ImageDraw.Draw(image := base or base_map())
    pen.rectangle([288, 0, 352, 639], colours["road"])
    pen.rectangle([400, 100, 528, 228], colours["building"])
    pen.ellipse([60, 380, 250, 570], colours["grass"])
    pen.ellipse([140, 460, 170, 490], colours["tree"])
    pen.rectangle([334, 178, 346, 206], colours["car"])
    return image


@given(st.integers(0, 999))
def test_traced_outlines_give_the_mask_back(seed):
    noise = Image.fromarray(np.random.default_rng(seed).random((6, 6), dtype="float32"))
    mask, grid = np.array(noise.resize((120, 120), Image.Resampling.BICUBIC)) > 0.5, Grid((120, 120), 0.5, (50, 70))
    assert (grid.draw(polygon(rim, holes) for rim, *holes in grid.polygons(mask, 0, 0.1)) != mask).mean() < 0.05


def test_a_painted_map_puts_things_where_they_were_painted():
    plan = picture_plan(painting(), BARE, "map")
    assert kinds(plan) == {"road": 1, "grass": 1, "building": 1, "tree": 1, "car": 1}
    corners, car = np.array(plan.buildings[0].outline), next(p for p in plan.props if p.kind == "car")
    assert np.allclose([corners.min(0), corners.max(0)], [(14.3, -32.6), (34.4, -12.5)], atol=0.5)
    assert np.allclose([*car.position, car.heading, *car.size[:2]], [20, -3.1, 0, 4.5, 2], atol=0.2)
    assert 1.5 <= car.size[2] <= 2 and abs(plan.viewpoint.heading) < 3
    assert plan.viewpoint.position == pytest.approx((0, -1.55), abs=0.2)  # in the right-hand lane
    assert picture_plan(painting(), replace(BARE, driving_side="left"), "map").viewpoint.y == pytest.approx(
        1.5, abs=0.2
    )


def test_a_painted_car_faces_the_way_of_its_lane():
    for side, heading in (("right", 0), ("left", 180)):
        (car,) = (p for p in picture_plan(painting(), replace(BARE, driving_side=side), "map").props if p.kind == "car")
        assert car.heading == pytest.approx(heading, abs=3)


@pytest.mark.parametrize(
    ("strokes", "arms"),
    [
        ([(320, 0, 320, 639), (-64, 296, 704, 344)], [4]),
        ([(320, 0, 320, 639), (320, 200, 600, 200)], [3]),
        ([(320, 0, 320, 639), (320, 150, 600, 150), (40, 480, 320, 480)], [3, 3]),
        ([(320, 0, 320, 298), (320, 302, 320, 639), (290, 300, 310, 300), (330, 300, 350, 300)], []),  # with a pinhole
        ([(320, 639, 320, 200), (285, 200, 639, 200)], []),
    ],
)
def test_painted_roads_become_streets_of_their_width_that_meet_at_junctions(strokes, arms):
    pen = ImageDraw.Draw(image := Image.new("RGB", (640, 640)))
    for stroke in strokes:
        pen.line(stroke, "#888", 70)
    plan = picture_plan(image, MapSettings(), "map")
    ends = Counter(end for street in plan.streets for end in (street.line[0], street.line[-1]))
    assert [ends[junction.position] for junction in plan.junctions] == arms
    assert len(plan.streets) == 1 + sum(count - 1 for count in arms)
    for street in plan.streets:
        assert street.kerbs == pytest.approx((-5.47, 5.47), abs=0.25)
        assert (street.roadway - ground_of(plan).road).area < 0.04 * street.roadway.area


def as_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=75)
    return Image.open(file)


ROUGH = {"road": "#5a5a60", "building": "#a03028", "grass": "#90ff70", "tree": "#205a28", "car": "#4060c0"}


@pytest.mark.parametrize(
    "image",
    [
        painting(ROUGH),
        as_jpeg(painting()),
        painting().filter(ImageFilter.GaussianBlur(1.2)),
        painting().resize((1920, 1600), Image.Resampling.BICUBIC),
        painting().quantize(64, dither=Image.Dither.NONE),
        painting(base=Image.new("RGBA", (640, 640))),
        painting(base=Image.new("RGB", (640, 640), "white")),
        painting(KEY | {"road": "white"}),
    ],
    ids=["rough", "jpeg", "soft", "enlarged", "palette", "transparent", "paper", "the default white brush"],
)
def test_maps_as_people_save_them_give_the_same_things(image):
    assert kinds(picture_plan(image, BARE, "map")) == kinds(picture_plan(painting(), BARE, "map"))


def test_thin_white_is_a_marking_and_wide_white_is_a_road():
    pen = ImageDraw.Draw(image := painting())
    pen.line([310, 400, 310, 440], "white", 3)
    pen.line([320, 320, 600, 290], "white", 20)
    plan = picture_plan(image, BARE, "map")
    assert kinds(plan)["marking"] == kinds(plan)["road"] == 1 and ground_of(plan).road.contains(shapely.Point(3.3, -30))


@pytest.mark.parametrize("seed", range(4))
def test_road_strokes_alone_give_a_dressed_street_that_keeps_its_roads_clear(seed):
    rng, pen = np.random.default_rng(seed), ImageDraw.Draw(image := base_map())
    for line in ([(rng.uniform(150, 490), y) for y in (0, 320, 639)], [(x, rng.uniform(150, 490)) for x in (0, 600)]):
        pen.line(line, "#888", 70, "curve")
    plan = picture_plan(image, MapSettings(seed), "map")
    road, found = ground_of(plan).road, kinds(plan)
    assert found["building"] > 15 and min(found["tree"], found["car"], found["pole"]) > 0
    assert not any(road.intersects(building.shape) for building in plan.buildings)
    assert all(road.contains(shapely.Point(p.position)) == (p.kind in VEHICLE_KINDS) for p in plan.props)
    assert road.contains(shapely.Point(plan.viewpoint.position).buffer(2))
    assert (Scene(plan).mesh.surfaces == Surface.MARKING).sum() > 20
    assert plan == picture_plan(image, MapSettings(seed), "map") != picture_plan(image, MapSettings(seed + 1), "map")


@given(st.integers(-89, 89), st.sampled_from([(1, 1), (3, 1), (1, 3), (2, 2)]))
def test_touching_cars_are_parted_at_any_heading(heading, counts):
    turn = np.exp(-1j * np.radians(heading))
    centres = [complex(4.5 * row, 1.9 * column) * turn for row in range(counts[0]) for column in range(counts[1])]
    cars = [Prop(1, "car", (c.real, c.imag), heading, (4.5, 1.9, 1.5)) for c in centres]
    found = list(props_of(FINE.draw(footprints(cars)), FINE, "car", 0))
    assert len(found) == len(cars)
    for car in found:
        assert min(abs(complex(*car.position) - centre) for centre in centres) < 0.3
        assert abs((car.heading - heading + 90) % 180 - 90) < 4


def test_staggered_cars_are_parted():
    cars = [Prop(1, "car", place, 0, (4.5, 1.9, 1.5)) for place in ((0, 0), (2.5, 1.9), (-1, -1.9))]
    found = props_of(FINE.draw(footprints(cars)), FINE, "car", 0)
    assert np.allclose(sorted(car.position for car in found), sorted(car.position for car in cars), atol=0.4)


def bit_field(tmp_path, bits):
    Image.fromarray(bits.astype(np.uint16)).save(tmp_path / "bev.png")
    return read_map(tmp_path / "bev.png")


def test_a_bit_field_is_read_in_the_papers_convention(tmp_path):
    bits = np.zeros(GRID.shape, int)
    bits[:, 90:111], bits[:, 100] = 2, 1 | 8
    bits[56:65, 104:109] |= 1 << 4
    source = bit_field(tmp_path, bits)
    bare, dressed = source.plan(BARE), source.plan(MapSettings())
    assert kinds(bare) == {"road": 1, "marking": 1, "car": 1} and bare.ground == "unlabelled"
    assert np.allclose([*bare.props[0].position, *bare.props[0].size[:2]], [20, -3, 4, 2], atol=0.05)
    assert dressed.viewpoint == Viewpoint() and kinds(dressed)["car"] == 1 and kinds(dressed)["building"] > 10


def test_empty_maps_and_unknown_layouts_are_named(tmp_path):
    for bits, message in (
        (np.zeros((200, 200)), "is empty"),
        (np.ones((100, 200)), "unknown layout .200x100"),
        (np.full((200, 200), 40000), "unknown layout.*40000"),
    ):
        with pytest.raises(InputError, match=message):
            bit_field(tmp_path, bits).plan(BARE)
    noise = np.random.default_rng(0).integers(0, 255, (300, 300, 3), dtype=np.uint8)
    for image, message in (
        (base_map(), "has no road"),
        (Image.fromarray(noise), "flat colours"),
        (Image.new("RGB", (200, 200), "#6496c8"), "unknown layout: #6496c8"),
    ):
        with pytest.raises(InputError, match=message):
            picture_plan(image, BARE, "map")


@pytest.mark.parametrize("name", ["scene-0061_ca9a282c", "scene-0001_e93e98b6"])
def test_vehicles_from_a_real_raster_fall_on_their_true_boxes(data, name):
    assert min(keyframe_iou(data / "nuscenes" / name, seed) for seed in range(3)) >= 0.7


def test_a_drive_file_gives_each_frames_raster_and_cameras(data):
    drive, keyframe = data / "nuscenes/cvt_labels/scene-0061.json", data / "nuscenes/scene-0061_ca9a282c"
    source, cameras = read_map(drive), json.loads((keyframe / "frame.json").read_text())["cameras"]
    assert source.frames == 39 and source.plan(BARE) == read_map(keyframe / "bev_bits.png").plan(BARE)
    for camera in read_rig(str(drive)).cameras:
        assert np.allclose(np.linalg.inv(camera.cam_to_ego), cameras[camera.name]["bev_to_cam"], atol=3e-3)
    with pytest.raises(InputError, match="frame is 39"):
        source.plan(replace(BARE, frame=39))


def test_a_drive_file_cannot_name_a_raster_elsewhere(tmp_path):
    painting().save(tmp_path / "secret.png")
    (drive := tmp_path / "input/drive.json").parent.mkdir()
    drive.write_text(json.dumps([{"bev": "../secret.png"}, {"bev": str(tmp_path / "secret.png")}]))
    for frame in (0, 1):
        with pytest.raises(InputError, match=r"needs secret\.png"):
            read_map(drive).plan(replace(BARE, frame=frame))


def test_native_records_give_the_keyframes_cameras_and_boxes(data, tmp_path):
    folder = data / "nuscenes/scene-0001_e93e98b6"
    record, frame = (json.loads((folder / name).read_text()) for name in ("nuscenes_records.json", "frame.json"))
    write_tables(tmp_path, record[0])
    sample = Tables(tmp_path).sample(0)
    for camera in sample.rig.cameras:
        assert np.allclose(
            np.linalg.inv(camera.cam_to_ego), frame["cameras"][camera.name]["ego_to_cam_synced"], atol=2e-3
        )
    true = [box for box in frame["boxes"] if "cone" not in box["category"]]
    for prop, box in zip(sample.plan.props, true, strict=True):
        assert np.allclose([*prop.position, *prop.size], [*box["center"][:2], *box["size_lwh"]], atol=0.01)
        assert abs(np.sin(np.radians(prop.heading) / 2 + box["yaw"] / 2)) < 0.01


def write_tables(folder, record):
    tables = {"sample": [{"token": record["sample_token"], "timestamp": 0}]}

    def add(table, entry):
        tables.setdefault(table, []).append(entry)
        return {f"{table}_token": entry["token"]}

    for channel, shot in (record["cam_infos"] | record["lidar_infos"]).items():
        add("sensor", {"token": shot["calibrated_sensor"]["sensor_token"], "channel": channel})
        links = add("ego_pose", shot["ego_pose"]) | add("calibrated_sensor", shot["calibrated_sensor"])
        add("sample_data", shot | links | {"token": channel})
    for box in record["ann_infos"]:
        add(
            "instance",
            {"token": box["instance_token"]} | add("category", dict.fromkeys(("token", "name"), box["category_name"])),
        )
        add("sample_annotation", box)
    for name, rows in tables.items():
        (folder / f"{name}.json").write_text(json.dumps(rows))


def test_cut_tables_are_read_and_records_that_point_nowhere_are_named(data, tmp_path):
    shutil.copytree(data / "nuscenes/lyft_tables", folder := tmp_path / "tables")
    assert len(read_rig(str(folder))) == 7 and kinds(read_map(folder).plan(BARE)) == {"car": 4}
    (folder / "ego_pose.json").write_text("[]")
    with pytest.raises(InputError, match=r"points to \w+, which ego_pose\.json lacks"):
        read_rig(str(folder))
    (folder / "instance.json").unlink()
    with pytest.raises(InputError, match=r"instance\.json is missing"):
        read_map(folder)


def test_a_singular_intrinsic_matrix_is_named():
    camera = {"width": 9, "height": 9, "intrinsic": [[0, 0, 4], [0, 5, 4], [0, 0, 1]], "cam_to_ego": np.eye(4).tolist()}
    with pytest.raises(InputError, match="Camera left: write intrinsic"):
        Rig.from_json(json.dumps({"cameras": {"left": camera}}))
