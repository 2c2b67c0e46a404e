import csv
import io

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from torch.nn.functional import scaled_dot_product_attention as attend

from streetdiff_core.errors import InputError
from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.geometry.rigs import cube, ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.pictures import read_picture, to_image, to_tensor
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.prompts.headings import HeadingText, Regions, Text
from streetdiff_core.prompts.palettes import CITYSCAPES, read_segmentation
from streetdiff_core.prompts.structure import PictureSource, PlanSource, Structure, hints_for
from streetdiff_core.render.classes import ADE20K, class_colours, rgb
from streetdiff_core.render.scene import Scene

NAMES = ["unlabelled", *ADE20K]


@pytest.fixture(scope="module")
def frame():
    return Scene(PresetStreet("T-junction", traffic=0.8).plan()).view(Sphere(1024, 256))


def text(length, seed):
    generator = torch.Generator().manual_seed(seed)
    return Text(torch.randn(1, length, 8, generator=generator), torch.randn(1, 4, generator=generator))


def hint(source, lenses):
    (only,) = hints_for([Structure(None, source)], lenses, 0)
    return only


@given(st.integers(-8, 8), st.integers(1, 4), st.integers(1, 4), st.integers(1, 2))
def test_columns_attend_to_the_global_text_and_their_own_headings_only(step, global_length, local_length, repeats):
    whole, near, far = text(global_length, 0), text(local_length, 1), text(2, 2)
    regions = Regions([HeadingText(near, 45 * step), HeadingText(far, 45 * step + 180)], [Sphere(64, 16)])
    queries = torch.randn(1, 4 * 16, 8, generator=torch.Generator().manual_seed(3))
    context = regions.split_context(regions.positive(whole).tokens.repeat(1, repeats, 1))
    result = regions.merge(attend(regions.split(queries), context, context)).view(4, 16, 8)
    for turn, texts in ((0, [whole, near]), (4, [whole]), (8, [whole, far])):
        column, tokens = (8 + 2 * step + turn) % 16, torch.cat([t.tokens for t in texts], 1)
        assert torch.allclose(result[:, column], attend(queries, tokens, tokens).view(4, 16, 8)[:, column], atol=1e-5)


def test_each_view_has_its_own_pooled_vector_and_far_views_no_regions():
    whole, local = text(3, 0), HeadingText(text(3, 1), 0, spread=120)
    facing, away = ring().cameras[0], ring().cameras[4]
    pooled = Regions([local], [facing, away]).positive(whole).pooled
    assert torch.allclose(pooled, torch.cat([(whole.pooled + local.text.pooled) / 2, whole.pooled]), atol=1e-5)
    assert not Regions([local], [away]).texts


def test_exact_colours_are_read_exactly(frame):
    reading = read_segmentation(frame.segmentation())
    assert torch.equal(reading.labels, frame.labels()) and not reading.unknown


def test_roads_grey_is_road_not_skyscraper():
    assert NAMES[read_segmentation(torch.full((3, 8, 16), 140 / 255)).labels[0, 0]] == "road"


def as_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return Image.open(file)


@pytest.mark.parametrize("spoil", [as_jpeg, lambda image: image.filter(ImageFilter.GaussianBlur(2))])
def test_soft_edges_snap_without_inventing_classes(frame, spoil):
    reading = read_segmentation(to_tensor(spoil(to_image(frame.segmentation()))))
    assert set(reading.labels.unique().tolist()) <= set(frame.labels().unique().tolist())
    assert (reading.labels == frame.labels()).float().mean() > 0.97 and not reading.unknown


def test_cityscapes_colours_become_ade20k():
    reading = read_segmentation(
        rgb("4682b4", "464646", "804080", "00008e").T.repeat_interleave(8, 1)[:, None].repeat(1, 8, 1)
    )
    assert reading.palette == "Cityscapes colours"
    assert [NAMES[i] for i in reading.labels[0, ::8]] == ["sky", "building", "road", "car"]


def test_real_palettes_and_labels(data):
    with (data / "segmentation/cityscapes_palette.csv").open() as file:
        assert {bytes(int(r[c]) for c in "rgb").hex() for r in csv.DictReader(file)} == {"000000", *CITYSCAPES}
    for path in (data / "segmentation/ade20k").glob("*_color.png"):
        picture = read_picture(path)
        assert torch.equal(class_colours(read_segmentation(picture).labels), picture)
        with pytest.raises(InputError, match="not a segmentation"):
            read_segmentation(read_picture(path.with_name(path.name.replace("_color.png", ".jpg"))))


@pytest.mark.parametrize("kind", ["sketch", "contour"])
def test_either_polarity_gives_white_lines_on_black(frame, kind):
    lines, cameras = frame.lines()[None], ring(128).cameras
    light, dark, on_paper = (
        hint(PictureSource(x, kind), cameras).pictures for x in (lines, 1 - lines, 0.8 - 0.5 * lines)
    )
    assert torch.allclose(light, dark, atol=1e-4) and torch.allclose(light, on_paper, atol=1e-4)
    assert light.median() == 0 and light.amax((1, 2, 3)).min() > 0.9


def test_a_blank_sketch_is_refused():
    with pytest.raises(InputError, match="blank"):
        PictureSource(torch.zeros(1, 3, 16, 64), "sketch")


def test_each_view_gets_its_part_of_an_image(frame):
    for kind in ("segmentation", "contour from segmentation", "depth"):
        image = frame.depth_hint() if kind == "depth" else frame.segmentation()
        sources = PictureSource(image[None], kind), PlanSource(frame.scene, kind)
        projected, rendered = (hint(source, ring(64).cameras).pictures for source in sources)
        assert (projected - rendered).abs().mean() < 0.02 < (projected.roll(1, 0) - rendered).abs().mean()


def test_plan_lines_are_rendered_for_each_camera_and_reach_the_poles():
    alley = PlanSource(Scene(PresetStreet("alley").plan()), "contour")
    zoomed, overhead = hint(alley, [Camera.looking(30, 10, 20, 128), cube(128).cameras[4]]).pictures[:, 0]
    assert zoomed.unique().tolist() == [0, 1] and overhead.any()
    assert torch.nn.functional.avg_pool2d(zoomed[None], 4, 1).max() < 0.8  # still thin


def test_an_image_that_misses_a_view_gives_it_no_hint(frame):
    band = PictureSource(frame.segmentation()[None, :, 64:-64], "segmentation")
    assert not hints_for([Structure(None, band)], cube(32).cameras[4:], 0)
    assert 0.3 < hint(band, cube(32).cameras[:1]).covered.mean() < 0.6


def test_a_cameras_rays_are_cast_once_for_all_the_hints_of_its_plan(monkeypatch):
    plan, cameras, casts, view = PresetStreet().plan(), ring(16, 2).cameras, [], Scene.view
    structures = [Structure(None, PlanSource(Scene(plan), kind)) for kind in ("segmentation", "contour", "depth")]
    first = Scene(plan).view(cameras[0])
    monkeypatch.setattr(Scene, "view", lambda scene, lens: casts.append(lens) or view(scene, lens))
    assert len(hints_for(structures, cameras, 0, [first])) == 3 and casts == [cameras[1]]
    other = Structure(None, PlanSource(Scene(PresetStreet("alley").plan()), "depth"))
    ours, theirs = hints_for([structures[2], other], cameras, 0)
    assert not ours.pictures.equal(theirs.pictures)
