"""Panorama files, with Google's Photo Sphere metadata (GPano)."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import interpolate

from ..documents import Field
from ..errors import InputError, reading, require_range
from ..geometry.filters import blank, clamp_like, is_inside, look_up, resize, row_blocks, wrap_columns
from ..geometry.projection import MARGIN
from ..geometry.sphere import MAX_PANORAMA_WIDTH, Sphere, direction
from ..pictures import open_picture, pixels_of

GPANO_FIELD = re.compile(r"""GPano:(\w+)\s*(?:>|=\s*["'])\s*([^<"'\s]+)""")  # an element or an attribute
MOST_STRETCH = 0.01  # of a resized crop's shape, beyond the rounding of its sides


def gpano(sphere: Sphere, bearing: float | None = None) -> bytes:
    """Google's Photo Sphere XMP. A band is a crop from the middle of the full sphere.

    `bearing` is that of the picture's centre, in degrees clockwise from north.
    """
    full_height = sphere.height if sphere.is_full else sphere.width // 2
    fields = {
        "ProjectionType": "equirectangular",
        "UsePanoramaViewer": "True",
        "FullPanoWidthPixels": sphere.width,
        "FullPanoHeightPixels": full_height,
        "CroppedAreaImageWidthPixels": sphere.width,
        "CroppedAreaImageHeightPixels": sphere.height,
        "CroppedAreaLeftPixels": 0,
        "CroppedAreaTopPixels": (full_height - sphere.height) // 2,
    }
    if bearing is not None:
        fields["PoseHeadingDegrees"] = f"{round(bearing, 2) % 360:.2f}"
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:GPano="http://ns.google.com/photos/1.0/panorama/">'
        + "".join(f"<GPano:{name}>{value}</GPano:{name}>" for name, value in fields.items())
        + '</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


@dataclass(frozen=True)
class Panorama:
    """A level sphere or band. Where its file shows nothing, the picture's edge goes on, so that filters stay clean."""

    pixels: Tensor  # (3, H, W)
    covered: Tensor  # (H, W), true where the file shows something

    @classmethod
    def all_covered(cls, pixels: Tensor) -> "Panorama":
        sphere = Sphere(pixels.shape[2], pixels.shape[1])
        return cls(pixels, torch.tensor(True).expand(sphere.height, sphere.width))


@dataclass(frozen=True)
class _Crop:
    """A picture's place on the whole sphere, in pixels."""

    full_width: float
    width: float
    height: float
    left: float
    horizon: float  # down from the picture's top edge

    def __post_init__(self) -> None:
        require_range("GPano's FullPanoWidthPixels", self.full_width, 8, 1e6)
        require_range("GPano's CroppedAreaImageWidthPixels", self.width, 1, self.full_width + 1)
        require_range("GPano's CroppedAreaImageHeightPixels", self.height, 1, self.full_width)
        require_range("GPano's CroppedAreaLeftPixels", self.left, -self.full_width, self.full_width)
        if not abs(self.horizon - self.height / 2) < self.full_width / 4:
            raise InputError("GPano's CroppedAreaTopPixels puts the picture past a pole. Correct it.")

    @property
    def is_band(self) -> bool:
        """All the way round and centred, so that the picture's own shape says the rest."""
        return self.width >= self.full_width and not self.left and abs(self.horizon - self.height / 2) <= 1


def read_panorama(path: Path, backdrop: float = 0, *, exact: bool = False) -> Panorama:
    """A file at its place on the sphere, levelled by its pose. Heading 0 is the sphere's centre, whatever the compass.

    Labels and depth are `exact`: their values are neither blended nor changed by a colour profile.
    """
    image = open_picture(path, exact=exact)
    pixels, fields = pixels_of(image, str(path), backdrop), _gpano_of(image)
    with reading(str(path), "a panorama with sound GPano metadata, or with none"):
        if (projection := fields.get("ProjectionType", "equirectangular").text()).lower() != "equirectangular":
            raise InputError(f"its GPano projection is {projection}. Export it as equirectangular.")
        crop = _crop_of(fields, *image.size)
        pitch, roll = (fields.get(f"Pose{angle}Degrees", 0).number() for angle in ("Pitch", "Roll"))
        require_range("GPano's PosePitchDegrees", pitch, -360, 360)
        require_range("GPano's PoseRollDegrees", roll, -360, 360)
        panorama = _placed(pixels, crop, exact) if crop and not crop.is_band else Panorama.all_covered(pixels)
    return _levelled(panorama, pitch, roll, exact) if pitch or roll else panorama


def _gpano_of(image: Image.Image) -> Field:
    xmp = image.info.get("xmp", b"")
    text = xmp.decode(errors="replace") if isinstance(xmp, bytes) else str(xmp)
    return Field(dict(GPANO_FIELD.findall(text)), "GPano")


def _crop_of(fields: Field, file_width: int, file_height: int) -> _Crop | None:
    """Cameras that know no size write 0, or nothing."""

    def pixels(name: str, default: float = 0) -> float:
        return fields.get(f"{name}Pixels", default).number()

    if not (full_width := pixels("FullPanoWidth")):
        return None
    full_height = pixels("FullPanoHeight") or full_width / 2
    width = pixels("CroppedAreaImageWidth") or min(file_width, full_width)
    height = pixels("CroppedAreaImageHeight") or width * file_height / file_width
    left = pixels("CroppedAreaLeft", (full_width - width) / 2)
    top = pixels("CroppedAreaTop", (full_height - height) / 2)
    return _Crop(full_width, width, height, left, full_height / 2 - top)


def _placed(pixels: Tensor, crop: _Crop, exact: bool) -> Panorama:
    """On the narrowest band that holds it, moved by whole pixels so that nothing blurs."""
    height, width = pixels.shape[1:]
    if not math.isclose(height, crop.height * width / crop.width, rel_tol=MOST_STRETCH, abs_tol=1 + height / width):
        raise InputError(
            f"it is {width}x{height}, but its GPano metadata is for a crop of {crop.width:g}x{crop.height:g}. "
            "It was cut or stretched since: use the original, or correct the metadata."
        )
    scale = min(width / crop.width, MAX_PANORAMA_WIDTH / crop.full_width)
    if scale < width / crop.width:
        width, height = max(1, round(scale * crop.width)), max(1, round(scale * crop.height))
        batch = pixels[None]
        pixels = (interpolate(batch, (height, width), mode="nearest-exact") if exact else resize(batch, width, height))[
            0
        ]
    full_width, horizon = round(scale * crop.full_width), round(scale * crop.horizon)
    reach = max(horizon, height - horizon, math.ceil(full_width / 16))  # a band is 8:1 at most
    band = Sphere(full_width, min(2 * reach, full_width // 2))
    rows = torch.arange(band.height) - band.height // 2 + horizon
    half_gap = (full_width - width) // 2  # each side edge goes on through half of what is missing
    columns = (torch.arange(full_width) - round(scale * crop.left) + half_gap) % full_width - half_gap
    own_rows, own_columns = rows.clamp(0, height - 1), columns.clamp(0, width - 1)
    return Panorama(pixels[:, own_rows[:, None], own_columns], (rows == own_rows)[:, None] & (columns == own_columns))


def _levelled(panorama: Panorama, pitch: float, roll: float, exact: bool) -> Panorama:
    """The camera was pitched up and rolled clockwise by these degrees. A band grows by its tilt."""
    camera_to_level = torch.from_numpy(Rotation.from_euler("xy", [roll, -pitch], degrees=True).as_matrix()).float()
    tilt = float(camera_to_level[2, 2].clamp(-1, 1).acos().rad2deg())
    tilted = Sphere.of(panorama.pixels)
    level = tilted if tilted.is_full else Sphere.spanning(tilted.width, min(90, tilted.max_pitch + tilt))
    source, mask = wrap_columns(panorama.pixels[None], MARGIN), panorama.covered[None, None].float()
    onto_source = torch.tensor([tilted.width / source.shape[3], 1])
    pixels, covered = blank(3, level.height, level.width), torch.empty(level.height, level.width, dtype=torch.bool)
    for rows in row_blocks(slice(0, level.height), level.width):
        rays = direction(level.headings()[None], level.pitches()[rows, None])
        positions = tilted.locate(rays @ camera_to_level)
        pixels[:, rows] = look_up(source, positions * onto_source, "nearest" if exact else "bicubic")[0]
        covered[rows] = look_up(mask, positions, "nearest")[0, 0].bool() & is_inside(positions)
    return Panorama(pixels if exact else clamp_like(pixels, source), covered)
