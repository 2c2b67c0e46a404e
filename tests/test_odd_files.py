"""Pictures and text as people really save them give the clean file's result, or a message that names the cause."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from streetdiff_core.cli.main import main
from streetdiff_core.errors import InputError
from streetdiff_core.geometry.rigs import Rig, load_rig, ring
from streetdiff_core.maps.sources import MapSettings, read_map, read_rig
from streetdiff_core.metrics.consistency import psnr
from streetdiff_core.pictures import read_picture
from streetdiff_core.plan.file import plan_from_json
from streetdiff_core.prompts.palettes import read_segmentation
from streetdiff_core.prompts.structure import KINDS, PictureSource, backdrop_for
from tools.run import ROOT

PLAN = Path(__file__).with_name("released") / "0.3.0/plan.json"


def rotated(image, path):
    (exif := Image.Exif())[0x0112] = 6
    image.rotate(90, expand=True).save(path, "JPEG", quality=90, exif=exif)


SAVED = {
    "alpha": lambda image, path: image.convert("RGBA").save(path, "PNG"),
    "palette": lambda image, path: image.quantize(256, dither=Image.Dither.NONE).save(path, "PNG"),
    "CMYK": lambda image, path: image.convert("CMYK").save(path, "JPEG", quality=90),
    "JPEG": lambda image, path: image.save(path, "JPEG", quality=80),
    "WebP": lambda image, path: image.save(path, "WEBP", quality=90),
    "rotated": rotated,
    "resized smoothly": lambda image, path: image.resize((image.width * 3 // 2, image.height * 3 // 2)).save(
        path, "PNG"
    ),
    "a pixel wider": lambda image, path: image.resize((image.width + 1, image.height)).save(path, "PNG"),
    "a pixel taller": lambda image, path: image.resize((image.width, image.height + 1)).save(path, "PNG"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_panorama_gives_the_same_views(tmp_path, form):
    clean = Image.open(ROOT / "workflows/samples/panorama.jpg").resize((256, 128))
    clean.save(tmp_path / "clean.png")
    SAVED[form](clean, tmp_path / "улица é [1].png")
    for name in ("clean", "улица é [1]"):
        options = ["--out", str(tmp_path / name), "--rig", "cube", "--size", "33"]
        assert main(["project", str(tmp_path / f"{name}.png"), *options]) == 0
    for view in (tmp_path / "clean").glob("*.png"):
        assert psnr(read_picture(view) - read_picture(tmp_path / "улица é [1]" / view.name)) > 31


@pytest.mark.parametrize("form", SAVED)
def test_a_segmentation_gives_the_same_classes(tmp_path, form):
    clean = Image.open(path := ROOT / "workflows/samples/segmentation.png").convert("RGB")
    SAVED[form](clean, tmp_path / "odd.png")
    wanted, found = (read_segmentation(read_picture(file)).labels for file in (path, tmp_path / "odd.png"))
    found = torch.nn.functional.interpolate(found[None, None].float(), wanted.shape, mode="nearest-exact")[0, 0]
    assert (found == wanted).float().mean() > 0.985 and set(found.unique().tolist()) <= set(wanted.unique().tolist())


def test_grey_of_any_depth_keeps_its_levels(tmp_path):
    levels = np.linspace(0, 1, 32, dtype=np.float32)[None]
    files = {"8.png": (255 * levels).round().astype("u1"), "16.png": (65535 * levels).astype("u2"), "32.tif": levels}
    for name, pixels in files.items():
        Image.fromarray(pixels).save(tmp_path / name)
        assert np.allclose(read_picture(tmp_path / name), levels, atol=0.003)


def test_a_sketch_on_a_transparent_layer_keeps_its_strokes(tmp_path):
    strokes = Image.new("L", (64, 16))
    strokes.paste(255, (5, 4, 60, 6))
    for level in (0, 255):
        Image.merge("LA", [Image.new("L", strokes.size, level), strokes]).save(tmp_path / "layer.png")
        source = PictureSource(read_picture(tmp_path / "layer.png", backdrop_for("sketch"))[None], "sketch")
        assert np.array_equal(source.maps[0, 0], np.array(strokes) / 255)


def test_every_reader_takes_or_refuses_the_real_odd_pictures(data):
    for path in (odd := data / "odd-images").iterdir():
        picture = read_picture(path)
        assert len(picture) == 3 and 0 < picture.mean() < 0.9
        wide = torch.nn.functional.interpolate(picture[None], (64, 128))
        for read in (*(partial(PictureSource, wide, k) for k in KINDS), partial(read_map(path).plan, MapSettings())):
            try:
                read()
            except InputError as error:
                assert str(error).startswith(("image", path.name))
    for clean, same in (("Landscape_1.jpg", "Landscape_5.jpg"), ("Landscape_1.jpg", "Landscape_6.jpg")):
        assert psnr(read_picture(odd / clean) - read_picture(odd / same)) > 20
    assert psnr(read_picture(odd / "video-001.cmyk.png") - read_picture(odd / "video-001.cmyk.jpeg")) > 35
    assert len(torch.unique(read_picture(odd / "basn0g16.png"))) > 256


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_changes_nothing(tmp_path, encoding):
    (rig := tmp_path / "my rig é.json").write_text(ring(8, 2).to_json(), encoding)
    (plan := tmp_path / "PLAN.JSON").write_text(PLAN.read_text(), encoding, newline="\r\n")
    assert load_rig(str(rig)) == read_rig(str(rig)) == ring(8, 2)
    assert read_map(plan).plan(MapSettings()) == plan_from_json("\ufeff" + PLAN.read_text(), "frozen_plan")


def test_cameras_whose_files_would_collide_are_refused(tmp_path, capsys):
    for names in (("front", "Front"), ("a", "a.seg")):
        cameras = dict(zip(names, json.loads(ring(8, 2).to_json())["cameras"].values(), strict=True))
        (tmp_path / "rig.json").write_text(Rig.from_json(json.dumps({"cameras": cameras})).to_json())
        assert main(["bev", "alley", "--rig", str(tmp_path / "rig.json"), "--out", str(tmp_path / "out")]) == 1
        assert "two cameras would both write" in capsys.readouterr().err and not (tmp_path / "out").exists()
