"""Panoramas with GPano metadata or a colour profile, and HDR nights."""

import struct

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms
from scipy.spatial.transform import Rotation

from streetdiff_core.cli.main import main
from streetdiff_core.errors import InputError
from streetdiff_core.formats.cubemaps import cube_faces
from streetdiff_core.formats.panoramas import gpano, read_panorama
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.pictures import read_picture, write_picture
from streetdiff_core.prompts.structure import PictureSource
from streetdiff_core.render.classes import class_colours
from training.preparation.sources import Source, read_linear, read_source, tone_mapped

FULL = Sphere(240, 120)


def compass(lens):
    """Each pixel's colour is its direction."""
    return 0.5 + 0.5 * lens.rays().movedim(-1, 0)


def xmp(**fields):
    return " ".join(f'GPano:{name}="{value}"' for name, value in fields.items()).encode()


def crop_xmp(left, top, width, height, scale=1, **others):
    names = ("Left", "Top", "ImageWidth", "ImageHeight")
    area = {f"CroppedArea{name}Pixels": scale * x for name, x in zip(names, (left, top, width, height), strict=True)}
    return xmp(FullPanoWidthPixels=240 * scale, FullPanoHeightPixels=120 * scale, **area, **others)


def cut(picture, left, top, width, height):
    return picture.roll(-left, -1)[..., top : top + height, :width]


@pytest.mark.parametrize("scale", [1, 3], ids=["as written", "resized since"])
@pytest.mark.parametrize(
    "area",
    [(60, 40, 120, 40), (0, 0, 240, 90), (50, 20, 70, 85), (200, 30, 100, 50), (30, 30, 240, 60), (100, 55, 20, 8)],
    ids=["half turn", "no ground", "tall", "across the seam", "turned", "tiny"],
)
def test_a_crop_lies_at_its_place_on_the_sphere(tmp_path, area, scale):
    write_picture(cut(compass(FULL), *area), path := tmp_path / "crop.png", crop_xmp(*area, scale))
    panorama = read_panorama(path)
    errors = (panorama.pixels - compass(Sphere.of(panorama.pixels)))[:, panorama.covered]
    assert panorama.covered.sum() == area[2] * area[3] and errors.abs().max() < 0.0021


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("size", [(64, 16), (64, 15), (65, 17), (64, 8), (64, 32), (64, 33), (65, 32)])
def test_our_own_band_comes_back_pixel_for_pixel(tmp_path, size, suffix):
    write_picture(torch.rand(3, size[1], size[0]), path := tmp_path / f"band.{suffix}", gpano(Sphere(*size)))
    panorama = read_panorama(path)
    assert torch.equal(panorama.pixels, read_picture(path)) and panorama.covered.all()


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "tif"])
@pytest.mark.parametrize("area", [(0, 0, 240, 120), (0, 40, 240, 40), (60, 30, 120, 50)])
def test_a_tilted_panorama_is_levelled(tmp_path, area, suffix):
    east_north_up = FULL.rays()[..., [1, 0, 2]] * torch.tensor([-1, 1, 1])
    world = Rotation.from_euler("XY", [15, -6], degrees=True).apply(east_north_up.flatten(0, 1))  # GPano's own rule
    seen = 0.5 + 0.5 * (torch.from_numpy(world).float() * torch.tensor([-1, 1, 1]))[:, [1, 0, 2]].T.view(3, 120, 240)
    pose = crop_xmp(*area, PosePitchDegrees=15, PoseRollDegrees="-6.0")
    write_picture(cut(seen, *area), path := tmp_path / f"tilted.{suffix}", pose)
    panorama = read_panorama(path)
    level = Sphere.of(panorama.pixels)
    assert (panorama.pixels - compass(level))[:, panorama.covered].abs().mean() < 0.006
    wanted = cut(FULL.pitches().deg2rad().cos()[:, None].expand(-1, 240), *area).sum()
    assert (panorama.covered * level.pitches().deg2rad().cos()[:, None]).sum() == pytest.approx(float(wanted), rel=0.01)


def test_project_places_a_crop_and_never_blends_labels(tmp_path):
    labels = class_colours(torch.randint(1, 5, (40, 120)))
    write_picture(labels, path := tmp_path / "labels.png", crop_xmp(60, 40, 120, 40, PoseRollDegrees=5))
    assert main(["project", str(path), "--labels", "--rig", "cube", "--size", "32", "--out", str(tmp_path)]) == 0
    front, back = (Image.open(tmp_path / f"{name}.png") for name in ("00", "02"))
    assert {c for _, c in front.getcolors(1024)} == {(0, 0, 0), *(c for _, c in Image.open(path).getcolors())}
    assert back.getbbox() is None


def test_a_cropped_structure_image_guides_only_where_it_is(tmp_path):
    write_picture(class_colours(torch.full((40, 120), 2)), path := tmp_path / "crop.png", crop_xmp(60, 40, 120, 40))
    panorama = read_panorama(path, exact=True)
    source = PictureSource(panorama.pixels[None], "segmentation", covered=panorama.covered)
    _, covered = source.hints(ring(32, 4).cameras, 0, None)
    assert covered[:, 0, 16].mean(1).tolist() == [1, 0.5, 0, 0.5]
    assert source.labels(FULL, 0).flatten().bincount().tolist() == [240 * 120 - 40 * 120, 0, 40 * 120]


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (crop_xmp(60, 20, 120, 80), "it is 120x40, but its GPano metadata is for a crop of 120x80"),
        (crop_xmp(60, 500, 120, 40), "CroppedAreaTopPixels"),
        (crop_xmp(60, 40, 999, 40), "CroppedAreaImageWidthPixels is 999"),
        (xmp(PosePitchDegrees="NaN"), "PosePitchDegrees is nan"),
        (xmp(FullPanoWidthPixels="wide"), "FullPanoWidthPixels must be a number"),
        (xmp(ProjectionType="cylindrical"), "projection is cylindrical"),
    ],
    ids=range(6),
)
def test_metadata_that_cannot_be_true_is_named(tmp_path, metadata, message):
    write_picture(torch.zeros(3, 40, 120), tmp_path / "odd.png", metadata)
    with pytest.raises(InputError, match=f"odd.png.*{message}"):
        read_panorama(tmp_path / "odd.png")


def test_prepare_refuses_a_part_of_the_circle(tmp_path):
    write_picture(torch.zeros(3, 80, 120), path := tmp_path / "half.png", crop_xmp(60, 20, 120, 80))
    with pytest.raises(InputError, match="covers only 180°"):
        read_source(Source("", (path,)), 64)


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
P3_PRIMARIES = {b"r": (0.5151, 0.2412, -0.0011), b"g": (0.2920, 0.6922, 0.0419), b"b": (0.1571, 0.0666, 0.7841)}


def display_p3():
    profile = bytearray(SRGB)
    for channel, xyz in P3_PRIMARIES.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(channel + b"XYZ", 128) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(65536 * x) for x in xyz))
    return bytes(profile)


def grey_press():
    """A CMYK profile in which each ink prints neutral grey, L* = 50, and all four print black."""
    ramp, identity = bytes(range(256)), struct.pack(">9i", *(65536 * np.eye(3, dtype=int)).flat)
    corners = b"\xff\x80\x80" + 14 * b"\x80\x80\x80" + b"\0\x80\x80"
    table = b"mft1\0\0\0\0\4\3\2\0" + identity + 4 * ramp + corners + 3 * ramp
    header = struct.pack(">I4xI", 144 + len(table), 0x02100000) + b"prtrCMYKLab " + SRGB[24:128]
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def levels(path, **options):
    return (255 * read_picture(path, **options)[:, 0, 0]).round().tolist()


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_wide_gamut_picture_becomes_srgb_but_labels_keep_their_numbers(tmp_path, mode):
    red = Image.new("RGB", (16, 8), (212, 55, 46)).convert(mode, palette=Image.Palette.ADAPTIVE)
    red.save(path := tmp_path / "p3.png", icc_profile=display_p3())
    assert levels(path) == pytest.approx([231, 29, 31], abs=1) and levels(path, exact=True) == [212, 55, 46]


def test_a_profile_leaves_transparency_and_metadata(tmp_path):
    half = Image.new("RGBA", (120, 40), (212, 55, 46, 0))
    half.save(path := tmp_path / "p3.webp", icc_profile=display_p3(), xmp=crop_xmp(60, 40, 120, 40))
    pixels = read_panorama(path, backdrop=1).pixels
    assert pixels.shape == (3, 40, 240) and pixels.min() == 1


def test_inks_are_read_through_their_profile(tmp_path):
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(path := tmp_path / "cyan.tif", icc_profile=grey_press())
    assert levels(path) == levels(path, exact=True) == pytest.approx([119] * 3, abs=2)


@pytest.mark.parametrize("profile", [SRGB, SRGB[:200], grey_press()], ids=["sRGB", "cut short", "for another mode"])
def test_srgb_and_useless_profiles_change_nothing(tmp_path, profile):
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "tagged.png", icc_profile=profile)
    assert np.array_equal((255 * read_picture(tmp_path / "tagged.png")).round().movedim(0, -1), noise)


def outdoors(sky, ground, spots=()):
    light = torch.where(Sphere(256, 128).pitches() > 0, sky, ground)[:, None].repeat(3, 1, 256)
    for column, strength in spots:
        light[:, 50:52, column : column + 2] = strength
    return light


@pytest.mark.parametrize("form", ["sphere", "band", "cube"])
@pytest.mark.parametrize(
    ("light", "is_night"),
    [
        (outdoors(0.02, 0.3), True),
        (outdoors(0.1, 0.05, [(column, 200) for column in range(10, 250, 40)]), True),
        (outdoors(3.0, 0.5), False),
        (outdoors(1.0, 2.0, [(40, 1e5), (170, 2e3)]), False),
    ],
    ids=["lit square", "lamps under a glowing sky", "overcast", "sun on snow, and its glint"],
)
def test_an_hdr_night_stays_dark_in_any_unit(light, is_night, form):
    light = {"sphere": light, "band": light[:, 32:96], "cube": torch.stack(list(cube_faces(light).values()))}[form]
    for unit in (1e-3, 1e3):
        assert tone_mapped(unit * light).mean() < 0.27 if is_night else tone_mapped(unit * light).mean() > 0.4


def test_of_the_real_hdr_files_only_the_night_is_dark(data):
    for path in (data / "panoramas").glob("*.[he][dx]r"):
        mean = tone_mapped(read_linear(path)).mean()
        assert mean < 0.27 if "night" in path.name else mean > 0.4


@pytest.mark.parametrize("value", ["", "x", "-1", "0", "0.4", "1e9", "-1e9", "nan", "inf", "7", "239", "241"])
def test_any_gpano_number_is_used_or_refused(tmp_path, value):
    sound = crop_xmp(60, 40, 120, 40, PosePitchDegrees=1, PoseRollDegrees=1).decode().split()
    for index, field in enumerate(sound):
        spoilt = [*sound[:index], f'{field.partition("=")[0]}="{value}"', *sound[index + 1 :]]
        write_picture(torch.ones(3, 40, 120), tmp_path / "odd.png", " ".join(spoilt).encode())
        try:
            panorama = read_panorama(tmp_path / "odd.png")
        except InputError as error:
            assert "odd.png" in str(error)
        else:
            assert panorama.covered.any() and panorama.pixels.min() > 0.999
