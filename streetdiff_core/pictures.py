"""Between image files and tensors (3, H, W)."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps, PngImagePlugin
from torch import Tensor

from .errors import InputError, require_finite
from .files import whole
from .profiles import in_srgb

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff")
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")  # of Pillow's others, EPS would start a program
MAX_FILE_PIXELS = 178_000_000
MAX_WEBP_SIDE = 16383
CONVERTED_PIXELS = 2**22  # at a time
EXIF_MODEL, TIFF_XMP = 0x0110, 700


def to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1).contiguous().float().div_(255)


def to_image(picture: Tensor) -> Image.Image:
    height, width = picture.shape[1:]
    image, step = Image.new("RGB", (width, height), None), max(1, CONVERTED_PIXELS // width)
    for top in range(0, height, step):
        levels = picture[:, top : top + step].mul(255).round_().clamp_(0, 255).byte()
        image.paste(Image.fromarray(levels.permute(1, 2, 0).cpu().numpy()), (0, top))
    return image


def open_picture(path: Path, *, exact: bool = False) -> Image.Image:
    """An image file, upright and in sRGB. Labels, maps and depth are `exact`: no profile changes their numbers."""
    try:
        with Image.open(path, formats=FORMATS) as file:
            if file.width * file.height > MAX_FILE_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(file)
        return image if exact and image.mode != "CMYK" else in_srgb(image)  # inks hold no RGB numbers to keep
    except Image.DecompressionBombError:
        raise InputError(f"{path} has over {MAX_FILE_PIXELS // 10**6} million pixels. Save it smaller.") from None
    except (OSError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"Cannot read {path} ({error}). Name a PNG, JPEG, WebP or TIFF picture.") from None


def opaque(image: Image.Image, backdrop: float = 0) -> Image.Image:
    """RGB, with a level of grey behind transparent parts."""
    if image.has_transparency_data:
        behind = Image.new("RGBA", image.size, (round(255 * backdrop),) * 3)
        image = Image.alpha_composite(behind, image.convert("RGBA"))
    return image.convert("RGB")


def pixels_of(image: Image.Image, name: str, backdrop: float = 0) -> Tensor:
    if image.mode[0] in "IF":  # Pillow clips deep grey instead of scaling it
        grey = torch.from_numpy(np.array(image, dtype=np.float32) / (1 if image.mode == "F" else 65535))
        return require_finite(grey, name, "Fill those pixels with numbers, and save it again").expand(3, -1, -1)
    return to_tensor(opaque(image, backdrop))


def read_picture(path: Path, backdrop: float = 0, *, exact: bool = False) -> Tensor:
    return pixels_of(open_picture(path, exact=exact), str(path), backdrop)


def write_picture(
    picture: Tensor, path: Path, xmp: bytes = b"", texts: dict[str, str] | None = None, quality: int = 95
) -> None:
    require_finite(picture, f"The picture for {path.name}", "Check the step that made it")
    write_image(to_image(picture), path, xmp, texts, quality)


def require_webp_width(width: int) -> None:
    if width > MAX_WEBP_SIDE:
        raise InputError(f"WebP holds at most {MAX_WEBP_SIDE} px across. Save as PNG or JPEG.")


def write_image(
    image: Image.Image, path: Path, xmp: bytes = b"", texts: dict[str, str] | None = None, quality: int = 95
) -> None:
    """PNG and WebP also hold `texts`, where ComfyUI looks for a workflow. JPEG has no room for them."""
    suffix, items = path.suffix.lower(), (texts or {}).items()
    options: dict[str, Any] = {"quality": quality, "subsampling": 0, "xmp": xmp}
    if suffix == ".png":
        options = {"pnginfo": (chunks := PngImagePlugin.PngInfo()), "compress_level": 1}
        for key, text in items:
            chunks.add_text(key, text)
        if xmp:
            chunks.add_itxt("XML:com.adobe.xmp", xmp)
    elif suffix == ".webp":
        require_webp_width(image.width)
        options |= {"exif": (exif := Image.Exif()), "method": 2}
        exif.update({EXIF_MODEL - number: f"{key}:{text}" for number, (key, text) in enumerate(items)})
    elif suffix in (".tif", ".tiff"):
        options = {"tiffinfo": {TIFF_XMP: xmp} if xmp else {}}
    with whole(path) as partial:
        image.save(partial, Image.registered_extensions()[suffix], **options)
