"""Photographed drawings and pictures of class ids, as structure images."""

import csv
import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from scipy import ndimage

from streetdiff_core.errors import InputError
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.pictures import pixels_of, read_picture, to_image, to_tensor
from streetdiff_core.plan.presets import PRESETS, PresetStreet
from streetdiff_core.prompts import cityscapes
from streetdiff_core.prompts.palettes import read_segmentation
from streetdiff_core.prompts.structure import PictureSource
from streetdiff_core.render.classes import ADE20K
from streetdiff_core.render.scene import Scene

DOWN, ACROSS = torch.meshgrid(torch.linspace(-1, 1, 192), torch.linspace(-1, 1, 512), indexing="ij")
LIGHTS = {
    "hard": torch.where(ACROSS > 0.1, 0.4, 1),
    "hard over most": torch.where(ACROSS > -0.36, 0.4, 1),
    "slanting": torch.where(ACROSS + 0.3 * DOWN > 0, 0.45, 1),
    "corner": torch.where(ACROSS + DOWN > 1.2, 0.5, 1),
    "soft": 0.35 + 0.65 * (8 * ACROSS).sigmoid(),
    "vignette": 1 - 0.3 * (ACROSS**2 + DOWN**2),
}
PAPERS = {
    "pen": (0.92, 0.1),
    "pencil": (0.9, 0.45),
    "tinted": ([0.95, 0.85, 0.55], [0.1, 0.15, 0.5]),
    "chalk": (0.3, 0.95),
}


def houses(width=3):
    pen = ImageDraw.Draw(image := Image.new("L", (512, 192)))
    for x in range(15, 470, 70):
        pen.line([x, 150, x, 70, x + 25, 35, x + 50, 70, x + 50, 150], 255, width)
        pen.ellipse([x + 15, 85, x + 35, 105], outline=255, width=width)
    pen.line([0, 160, 512, 170], 255, width)
    return to_tensor(image)[0]


def drawn(strokes, paper, ink):
    paper, ink = (torch.tensor(colour).expand(3)[:, None, None] for colour in (paper, ink))
    return paper + (ink - paper) * strokes


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return Image.open(file)


def photographed(drawing, light):
    grain = 0.015 * torch.randn(drawing.shape, generator=torch.Generator().manual_seed(0))
    return to_tensor(saved(to_image(drawing * light + grain), "JPEG", quality=90))


def lines_of(picture, kind="sketch"):
    return PictureSource(picture[None], kind).maps[0, 0]


@pytest.mark.parametrize("light", LIGHTS)
@pytest.mark.parametrize("paper", PAPERS)
def test_a_photographed_sketch_gives_its_lines_and_not_its_shadow(paper, light):
    strokes = houses()
    drawing, is_bare = drawn(strokes, *PAPERS[paper]), ~ndimage.binary_dilation(strokes, iterations=2)
    photo = photographed(drawing, LIGHTS[light])
    negatives = [] if paper == "chalk" else [1 - photo]
    for picture in (photo, drawing * LIGHTS[light], *negatives):
        lines = lines_of(picture)
        assert (lines[strokes > 0] > 0.7).float().mean() > 0.98 and (lines[is_bare] > 0.2).float().mean() < 0.003


@pytest.mark.parametrize("paper", [*PAPERS.values(), (0.0, 1.0)])
def test_a_clean_drawing_keeps_its_thick_strokes_fills_and_faint_lines(paper):
    strokes = 0.5 * houses(1)
    strokes[150:], strokes[:, 200:240], strokes[40:100, 300:380] = 1, 1, 0.6
    assert torch.allclose(lines_of(drawn(strokes, *paper), "contour"), strokes, atol=1e-5)


def test_a_black_fill_in_a_photograph_is_ink_and_an_empty_page_is_blank():
    strokes = houses()
    strokes[60:120, 60:160] = 1
    assert lines_of(photographed(drawn(strokes, 0.9, 0.05), LIGHTS["hard"]))[60:120, 60:160].min() > 0.9
    with pytest.raises(InputError, match="blank"):
        lines_of(photographed(drawn(0 * strokes, 0.9, 0.1), LIGHTS["soft"]))


NAMES = ["sky", "building", "tree", "car", "sidewalk", "road", "pole"]
IDS = {
    "ADE20K ids from 1": [3, 2, 5, 21, 12, 7, 94],
    "ADE20K ids from 0": [2, 1, 4, 20, 11, 6, 93],
    "Cityscapes label ids": [23, 11, 21, 26, 8, 7, 17],
    "Cityscapes train ids": [10, 2, 8, 13, 1, 0, 5],
}
LABELS = [1 + list(ADE20K).index(name) for name in NAMES]


def street(values):
    which = np.zeros((96, 192), int)
    which[15:55, :70], which[25:55, 130:170], which[55:], which[55:66] = 1, 2, 5, 4
    which[52:72, 80:110], which[20:60, 120] = 3, 6
    return np.array(values, np.uint8)[which]


@pytest.mark.parametrize("numbering", IDS)
@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_class_ids_give_their_classes(numbering, depth):
    reading = read_segmentation(pixels_of(Image.fromarray(street(IDS[numbering]).astype(depth)), "ids"))
    assert np.array_equal(reading.labels, street(LABELS)) and reading.report() == f"Read as {numbering}."


@pytest.mark.parametrize("numbering", IDS)
@pytest.mark.parametrize("size", [(150, 75), (500, 250)])
@pytest.mark.parametrize("method", ["NEAREST", "BILINEAR", "LANCZOS"])
def test_resized_class_ids_invent_no_class(numbering, size, method):
    resized = Image.fromarray(street(IDS[numbering])).resize(size, Image.Resampling[method])
    labels = read_segmentation(to_tensor(resized)).labels.numpy()
    wanted = np.array(Image.fromarray(street(LABELS)).resize(size, Image.Resampling.NEAREST))
    assert (labels == wanted).mean() > 0.96 and set(labels.flat) <= set(LABELS)


@pytest.mark.parametrize("preset", PRESETS)
def test_our_own_class_pictures_come_back(preset):
    labels = Scene(PresetStreet(preset).plan()).view(Sphere(256, 64)).labels()
    assert torch.equal(read_segmentation(labels.expand(3, -1, -1) / 255).labels, labels)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (street([2, 2, 2, 255, 255, 255, 255]), "could be ADE20K ids from 1 or ADE20K ids from 0"),
        (street([40, 41, 42, 43, 44, 45, 46]), "shows no street"),
        (np.random.default_rng(0).integers(0, 30, (64, 128), np.uint8), "not a segmentation"),
    ],
)
def test_ids_that_cannot_be_told_are_refused(ids, message):
    with pytest.raises(InputError, match=message):
        read_segmentation(to_tensor(Image.fromarray(ids)))


def test_real_class_ids(data):
    for path in (data / "segmentation/ade20k").glob("*_labels.png"):
        assert np.array_equal(read_segmentation(read_picture(path)).labels, Image.open(path))
    with (data / "segmentation/cityscapes_palette.csv").open() as file:
        rows = {int(row["label_id"]): row for row in csv.DictReader(file)}
    assert [int(rows[id]["train_id"]) for id in cityscapes.TRAINED] == list(range(19))
    assert all(bytes(int(rows[id][c]) for c in "rgb").hex() == code for id, (code, _) in cityscapes.CLASSES.items())
