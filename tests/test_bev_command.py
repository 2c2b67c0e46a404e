import errno
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from streetdiff_core.cli.main import main
from streetdiff_core.formats.labels import coco_polygons
from streetdiff_core.geometry.rigs import Rig, car
from streetdiff_core.geometry.sphere import heading_matrix
from streetdiff_core.jobs import bev
from streetdiff_core.pictures import read_picture
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.prompts.structure import PlanSource, Structure, hints_for
from streetdiff_core.render.looks import Look
from streetdiff_core.render.scene import Scene
from streetdiff_core.render.shading import Shader
from tools.run import ROOT

MAP = ROOT / "workflows/samples/map - one road.png"


def command(*arguments):
    return main(["bev", *map(str, arguments)])


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_bev_paints_unequal_cameras_under_any_names(tmp_path, capsys):
    first, second = car(64).cameras[:2]
    document = json.loads(Rig((first, second.reframed(40, 56))).to_json())
    document["cameras"]["../up"] = document["cameras"].pop(second.name)
    (tmp_path / "rig.json").write_text(json.dumps(document))
    arguments = MAP, "--rig", tmp_path / "rig.json", "--out", tmp_path / "out", "--steps", 1
    assert command(*arguments) == 0
    sizes = {path.name: Image.open(path).size for path in tmp_path.rglob("*.png") if path.suffixes[-2:-1] != [".seg"]}
    assert sizes["CAM_FRONT.png"] == (64, 36) and sizes["..%2Fup.png"] == (40, 56) and not list(tmp_path.glob("*.png"))
    assert command(*arguments) == 1 and "--overwrite" in capsys.readouterr().err


def test_depth_instances_boxes_and_coco_describe_one_scene(tmp_path):
    assert (
        command("random", "--frames", 1, "--out", tmp_path, "--size", 256, "--structure-only", "--shapes", "boxes") == 0
    )
    folder, coco, checked = tmp_path / "00000", COCO(tmp_path / "coco.json"), 0
    labels = json.loads((folder / "labels.json").read_text())
    boxes = {box["instance"]: box for box in labels["boxes"]}
    for image, camera in zip(
        coco.imgs.values(), Rig.from_json((folder / "rig.json").read_bytes()).cameras, strict=True
    ):
        assert image["file_name"] == f"00000/{camera.name}.png"
        classes, instances, depth = (
            np.array(Image.open(folder / f"{camera.name}.{n}.png")) for n in ("class", "instance", "depth")
        )
        assert depth.dtype == np.uint16
        for annotation in coco.imgToAnns[image["id"]]:
            assert annotation["iscrowd"] == 0 and isinstance(annotation["segmentation"], list)  # polygons
            mask, box = coco.annToMask(annotation) > 0, boxes[annotation["instance"]]
            assert (
                np.array_equal(mask, instances == box["instance"])
                and coco.cats[annotation["category_id"]]["name"] == box["category"]
            )
            if box["category"] == "car":
                assert {labels["classes"][label] for label in classes[mask]} == {"car"}
                rows, columns = mask.nonzero()
                seen = np.linalg.inv(camera.intrinsic) @ [columns, rows, np.ones_like(rows)] * depth[mask] / 256
                points = (np.array(camera.cam_to_ego) @ [*seen, np.ones_like(rows)])[:3].T - box["center"]
                local = np.abs(points @ heading_matrix(-np.degrees(box["yaw"]))) - np.array(box["size_lwh"]) / 2
                assert np.abs(local.max(1)).max() < 0.01  # on the box's surface
                checked += 1
    assert checked > 3


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_polygons_hold_a_masks_specks_and_holes_exactly(share):
    mask = np.random.default_rng(0).random((23, 31)) < share
    pieces = coco_mask.decode(coco_mask.frPyObjects(coco_polygons(mask), 23, 31))
    assert np.array_equal(pieces.sum(2), mask)


def test_a_data_set_varies_and_resumes_to_the_same_files(tmp_path, monkeypatch, capsys):
    options = MAP, "--size", 32, "--steps", 1, "--independent", "--frames", 3, "--out"
    assert command(*options, tmp_path / "whole") == 0
    real, calls = bev.write_labels, []

    def write_or_die(*arguments):
        calls.append(arguments[0].name)
        if len(calls) == 2:
            raise KeyboardInterrupt
        real(*arguments)

    monkeypatch.setattr(bev, "write_labels", write_or_die)
    with pytest.raises(KeyboardInterrupt):
        command(*options, tmp_path / "broken")
    assert command(*options, tmp_path / "broken") == 0
    assert len(calls) == 4 and contents(tmp_path / "broken") == contents(tmp_path / "whole")
    plans, labels = (
        [json.loads(p.read_text()) for p in tmp_path.glob(f"whole/*/{name}.json")] for name in ("plan", "labels")
    )
    for values in ([p["viewpoint"] for p in plans], [p["buildings"] for p in plans], [each["seed"] for each in labels]):
        assert len(set(map(str, values))) == 3
    assert len({each["prompt"] for each in labels}) > 1
    assert command(*options, tmp_path / "whole", "--seed", 5) == 1 and "begun with --seed 0" in capsys.readouterr().err


LABELS_ONLY = "--structure-only", "--size", 32, "--out"


@pytest.mark.parametrize("changed", ["the plan", "--rig"])
def test_a_data_set_follows_its_files_contents_and_not_their_names(tmp_path, capsys, changed):
    plan, rig = shutil.copy(MAP, tmp_path / "map.png"), tmp_path / "rig.json"
    rig.write_text(Rig(car().cameras[:1]).to_json())
    options = "--rig", rig, *LABELS_ONLY, tmp_path / "set", "--frames"
    assert command(MAP, *options, 1) == command(plan, *options, 2) == 0
    if changed == "--rig":
        rig.write_text(Rig(car().cameras[1:2]).to_json())
    else:
        Image.open(MAP).rotate(90).save(plan)
    before = contents(tmp_path / "set")
    assert command(plan, *options, 3) == 1 and contents(tmp_path / "set") == before
    assert f"begun with {changed} {rig if changed == '--rig' else plan}, whose contents" in capsys.readouterr().err


def test_a_drives_rasters_count_as_its_contents(tmp_path, capsys):
    (tmp_path / "drive.json").write_text('[{"bev": "0.png"}]')
    for road_width, status in ((20, 0), (30, 1)):
        bits = np.zeros((200, 200), np.uint16)
        bits[:, 90 : 90 + road_width] = 1
        Image.fromarray(bits).save(tmp_path / "0.png")
        assert command(tmp_path / "drive.json", *LABELS_ONLY, tmp_path / "set", "--frames", 1) == status
    assert "whose contents were different" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (["--stops", 2], []),
        (["--frames", 2], []),
        (["--frames", 2], ["--frames", 1]),
        (["--frames", 1, "--stops", 2], ["--frames", 1]),
        ([], ["--frames", 1]),
    ],
)
def test_overwriting_leaves_only_the_new_result_and_what_is_not_ours(tmp_path, earlier, later):
    common = "alley", "--rig", "poles", *LABELS_ONLY
    assert command(*common, tmp_path / "used", *earlier) == command(*common, tmp_path / "fresh", *later) == 0
    for folder in ("used", "fresh"):
        (tmp_path / folder / "mine.seg.png").write_text("mine")
    assert command(*common, tmp_path / "used", *later, "--overwrite") == 0
    assert contents(tmp_path / "used") == contents(tmp_path / "fresh")
    assert len(list((tmp_path / "used").iterdir())) == len(list((tmp_path / "fresh").iterdir()))


def test_a_plan_that_is_kept_in_a_data_sets_folder_is_not_ours(tmp_path):
    options = "--rig", "poles", *LABELS_ONLY, tmp_path, "--frames", 1
    assert command("alley", *options) == 0
    plan = shutil.copy(tmp_path / "00000/plan.json", tmp_path / "plan.json")
    assert command(plan, *options, "--overwrite") == 0 and plan.exists()


def test_labels_alone_replace_earlier_pictures_too(tmp_path):
    common = "alley", "--rig", "poles", "--size", 32, "--out", tmp_path
    assert command(*common, "--steps", 1, "--independent") == 0 and len(list(tmp_path.glob("*.png"))) == 2 * 5
    assert command(*common, "--structure-only", "--overwrite") == 0 and len(list(tmp_path.glob("*.png"))) == 2 * 4


@pytest.mark.parametrize("frames", [0, 1])
def test_the_earlier_result_survives_a_full_disk(tmp_path, monkeypatch, frames):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    options = *LABELS_ONLY, tmp_path, "--frames", frames
    assert command("alley", *options) == 0
    before = contents(tmp_path)
    monkeypatch.setattr(bev, "write_coco", no_space)
    assert command("square", *options, "--overwrite") == 1 and contents(tmp_path) == before


@pytest.mark.parametrize("text", ["[]", '{"streetdiff_bev_settings_version": [1]}', '{"theirs": 1}'])
def test_wrong_settings_are_named(tmp_path, capsys, text):
    (tmp_path / "settings.json").write_text(text)
    assert command("alley", *LABELS_ONLY, tmp_path, "--frames", 1) == 1
    assert "settings.json cannot be read" in capsys.readouterr().err


def test_a_saved_plan_gives_the_same_labels_again(tmp_path):
    common = "--size", 128, "--structure-only", "--out"
    assert command(MAP, *common, tmp_path / "a") == command(tmp_path / "a/plan.json", *common, tmp_path / "b") == 0
    first, second = (np.array(Image.open(tmp_path / name / "CAM_FRONT.instance.png")) for name in "ab")
    assert first.any() and (first != second).mean() < 0.002


def test_tables_give_both_the_plan_and_the_rig(data, tmp_path):
    tables = data / "nuscenes/lyft_tables"
    assert command(tables, "--rig", tables, "--out", tmp_path, "--size", 200, "--structure-only", "--bare") == 0
    assert len(list(tmp_path.glob("*.seg.png"))) == 7 and len(COCO(tmp_path / "coco.json").anns) >= 4


@pytest.mark.parametrize("shapes", ["modelled", "boxes"])
def test_hints_are_those_that_a_model_is_fed_and_go_with_their_result(tmp_path, shapes):
    options = "crossroads", "--size", 64, "--structure-only", "--shapes", shapes, "--out", tmp_path
    assert command(*options, "--hints") == 0
    scene, camera = Scene(PresetStreet().plan()), car(64).cameras[3]
    for kind, ending in (("contour", "lines"), ("depth", "depth-hint")):
        (hint,) = hints_for([Structure(None, PlanSource(scene, kind))], [camera], 0)
        assert (read_picture(tmp_path / f"{camera.name}.{ending}.png") - hint.pictures[0]).abs().max() < 0.003
    shaded = Shader(scene, Look()).shade(scene.view(camera))
    assert (read_picture(tmp_path / f"{camera.name}.shaded.png") - shaded).abs().max() < 0.003
    assert command(*options, "--overwrite") == 0 and len(list(tmp_path.glob(f"{camera.name}.*"))) == 4
