"""From the graph to the files that an artist hands over."""

import json
import os
import shutil
import subprocess

import av
import pytest
import torch
from PIL import Image

from streetdiff_core.formats.cubemaps import cube_faces
from streetdiff_core.geometry.rigs import cube
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.geometry.stitching import stitch
from streetdiff_core.metrics.consistency import cube_edge_ratios, psnr, seam_ratio
from streetdiff_core.pictures import read_picture
from tools.comfy_server import WorkflowError
from tools.schemas import Choice

from .browser import saved_files
from .test_samplers import differs, same


def save(g, pictures, **options):
    g.Save360(panorama=g.image(pictures), **options)
    return saved_files(g.server, g.server.queue(g.prompt))


def directions(width):
    return 0.5 + 0.5 * Sphere.spanning(width).rays().movedim(-1, 0)[None]


@pytest.mark.parametrize("format", ["png", "jpeg", "webp"])
@pytest.mark.parametrize(("height", "top"), [(128, 0), (60, 34)])
def test_exiftool_reads_the_gpano_fields(g, format, height, top):
    if not shutil.which("exiftool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("exiftool is not on PATH")
    picture = directions(256)[:, :, top : top + height]
    (file,) = save(g, picture, format=format, filename_prefix="Straße <&>/x")
    (found,) = json.loads(subprocess.check_output(["exiftool", "-j", "-XMP-GPano:all", "-Warning", file]))
    assert found == {
        "SourceFile": str(file), "ProjectionType": "equirectangular", "UsePanoramaViewer": True,
        "FullPanoWidthPixels": 256, "FullPanoHeightPixels": 128, "CroppedAreaLeftPixels": 0,
        "CroppedAreaImageWidthPixels": 256, "CroppedAreaImageHeightPixels": height, "CroppedAreaTopPixels": top,
    }  # fmt: skip
    assert psnr(read_picture(file) - picture[0]) > 40


def test_nothing_is_overwritten_or_saved_outside_the_output_folder(g):
    first = save(g, torch.rand(2, 3, 32, 64), filename_prefix="kept")
    contents = [file.read_bytes() for file in first]
    g.prompt.clear()
    assert len({*first, *save(g, torch.rand(2, 3, 32, 64), filename_prefix="kept")}) == 4
    assert contents == [file.read_bytes() for file in first] and "prompt" in Image.open(first[0]).text
    g.prompt.clear()
    assert save(g, torch.rand(1, 3, 32, 64), format="preview only") == []
    for options, message in (
        ({"filename_prefix": "../up"}, "filename_prefix must be"),
        ({"layout": "cube faces"}, "band"),
    ):
        g.prompt.clear()
        with pytest.raises(WorkflowError, match=message):
            save(g, torch.rand(1, 3, 16, 64), **options)


def test_cube_faces_follow_the_table_that_opengl_and_direct3d_share(g):
    files = save(g, directions(256), layout="cube faces")
    t, s = torch.meshgrid(*[(torch.arange(64) + 0.5) / 32 - 1] * 2, indexing="ij")
    one = torch.ones_like(s)
    table = {"px": (one, -t, -s), "nx": (-one, -t, s), "py": (s, one, t), "ny": (s, -one, -t)}
    table |= {"pz": (s, -t, one), "nz": (-s, -t, -one)}
    faces = {file.stem[-2:]: read_picture(file) for file in files}
    for axis, (right, up, forward) in table.items():
        expected = torch.nn.functional.normalize(torch.stack([forward, -right, up]), dim=0)
        assert (2 * faces[axis] - 1 - expected).abs().max() < 0.02, axis
    g.prompt.clear()
    (file,) = save(g, directions(256), layout="cube cross")
    cells = read_picture(file).unfold(1, 64, 64).unfold(2, 64, 64)
    for row, axes in enumerate([["", "py"], ["nx", "pz", "px", "nz"], ["", "ny"]]):
        assert all(torch.equal(cells[:, row, column], faces[axis]) for column, axis in enumerate(axes) if axis)
    assert "XML:com.adobe.xmp" not in Image.open(file).text


def test_cube_faces_match_a_real_set_in_order_and_orientation(data):
    real = [read_picture(data / f"panoramas/amsterdam_underpass_cube/{name}.jpg")[:, 1::2, 1::2] for name in "frblud"]
    panorama = stitch([face[None] for face in real], cube(), Sphere.spanning(2048), match_exposure=False)[0][0]
    ours = cube_faces(panorama)
    assert [name[0] for name in ours] == list("frblud")
    assert min(psnr(a - b) for a, b in zip(ours.values(), real, strict=True)) > 30
    joined = sum(cube_edge_ratios(real).values())  # the real faces only join up if we read them as they were meant
    for index in range(6):
        for wrong in (*(real[index].rot90(k, (1, 2)) for k in (1, 2, 3)), real[index].flip(2)):
            assert sum(cube_edge_ratios([*real[:index], wrong, *real[index + 1 :]]).values()) > joined


def test_values_above_one_reach_the_stock_exr_saver(g):
    sunny = directions(512).clone()
    sunny[..., 40:60, 300:330] = 170_000
    rig = g.CameraRig(rig="sphere", size=256)
    back = g.Stitch(views=g.ExtractViews(panorama=g.image(sunny), rig=rig), rig=rig, shape="sphere", width=512)
    exr = {"format": "exr", "format.bit_depth": "32-bit float", "format.input_color_space": "linear"}
    g.SaveImageAdvanced(images=back, filename_prefix="sun", **exr)
    (file,) = saved_files(g.server, g.server.queue(g.prompt))
    with av.open(file) as container:
        saved = torch.from_numpy(next(container.decode()).to_ndarray(format="gbrpf32le")).movedim(-1, 0)
    assert saved[:, 47:53, 308:322].mean() == pytest.approx(170_000, rel=0.02)
    assert (saved - sunny[0])[:, 100:].abs().max() < 0.02


def test_an_upscale_model_brings_no_seam_back(g):
    rig = g.CameraRig(rig="sphere", size=96)
    source = g.image(0.5 + 0.2 * (8 * Sphere.spanning(256).headings().deg2rad()).cos().expand(1, 3, 128, -1))
    flat = g.ImageUpscaleWithModel(upscale_model=g.ProbeUpscaler(), image=source)
    views = g.ImageUpscaleWithModel(upscale_model=g.ProbeUpscaler(), image=g.ExtractViews(panorama=source, rig=rig))
    ours, flat = g.run(g.Stitch(views=views, rig=rig, shape="sphere", width=1024), flat)
    ours, flat = (picture[0].movedim(-1, 0) for picture in (ours, flat))
    assert seam_ratio(ours) < 1.2 and (ours - ours.roll(128, 2)).abs()[:, 200:300].max() < 0.01
    assert (flat - flat.roll(128, 2)).abs()[:, 200:300].max() > 0.03  # the picture repeats every 45°, but for a seam


def test_photos_keep_their_pixels_and_the_rest_is_generated(g):
    photos = [g.image(torch.full((1, 3, height, 96), level)) for height, level in ((64, 0.4), (128, 0.6))]
    first = g.aim(photo=photos[0], heading=180, fov=60)
    both = g.aim(photo=photos[1], heading=45, pitch=30, fov=50, earlier=first)
    listed = g.CreateList(**{f"inputs.input{number}": photo for number, photo in enumerate(photos)})
    placed = g.Stitch(views=listed, rig=both, shape="sphere", width=256)
    region = Choice("around photos", rig=both, width=256, **{f"photos.photo{n}": p for n, p in enumerate(photos)})
    whole = g.repaint(region=region, positive=g.street(), structure=g.planned())
    placed, covered, whole = g.run(placed, placed[1], whole)
    assert placed[0, 64, [0, -1]].mean() == pytest.approx(0.4) and placed[0, 42, 160, 0] == pytest.approx(0.6)
    assert torch.equal(whole[covered > 0], placed[covered > 0]) and (whole.amax(-1) > 0.02).all()
    assert whole[covered == 0].std() > 0.05


def test_a_view_is_edited_with_stock_nodes_and_pasted_back(g):
    before, rig = torch.rand(2, 3, 64, 128), g.aim(heading=180, size=64)
    edited = g.ImageInvert(image=g.ExtractViews(panorama=g.image(before), rig=rig))
    after = g.run(g.PasteViews(panorama=g.image(before), views=edited, rig=rig)).movedim(-1, 1)
    assert torch.equal(after[..., 16:112], before[..., 16:112]) and differs(after[..., :8], before[..., :8])


def test_a_street_prompt_equals_plain_text_on_the_horizon_and_only_its_sky_text_reaches_the_sky(g):
    options = {"mode": "independent", "rig": g.CameraRig(rig="cube", size=64)}
    prompts = [g.StreetPrompt(clip=g.mini[1], street=street, style="day") for street in ("red", "snow")]
    red, snow, plain, sky = g.run(
        *(g.views(positive=p, **options) for p in (*prompts, g.text("red, day"), g.text("sky, day")))
    )
    assert same(red[:4], plain[:4]) and differs(red[:4], snow[:4]) and same(red[4:], snow[4:]) and same(red[4], sky[4])
    headed = g.run(g.views(positive=g.heading("night", 0, prompts[0]), **options))
    assert same(headed[4:], red[4:]) and differs(headed[0], red[0])


def test_a_higher_noise_level_restyles_more(g):
    source = g.views(rig=(rig := g.CameraRig(rig="sphere", size=64)), positive=g.street(), structure=g.planned())[2]
    options = {"panorama": source, "rig": rig, "positive": g.street("night"), "mode": "restyle"}
    restyled = (g.views(**options, noise_level=x)[2] for x in (0.2, 0.9))
    source, mild, strong = g.run(source, *restyled)
    assert 0 < (mild - source).abs().mean() < (strong - source).abs().mean() / 2


def test_refinement_carries_text_for_a_heading(g):
    options = {"panorama": g.image(torch.full((1, 3, 64, 128), 0.5)), "width": 384, "noise_level": 0.8}
    plain, led = g.run(*(g.refine(positive=p, **options) for p in (g.street(), g.heading("night", 90, g.street()))))
    change = (plain - led).abs()[0, 60:132].mean((0, 2))
    assert change[272:304].mean() > 10 * change[80:112].mean()
