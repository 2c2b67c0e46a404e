"""Embedded ICC colour profiles."""

import io

import numpy as np
from PIL import Image, ImageCms

PROBE_SIZE = 64, 64
SAME = 1.0  # levels; the many sRGB profiles differ from one another by less, on average


def in_srgb(image: Image.Image) -> Image.Image:
    """An 8-bit picture, converted if its profile differs from sRGB. As in browsers, a broken profile is ignored."""
    if not (profile := image.info.get("icc_profile")) or image.mode[0] in "IF":
        return image
    mode = {"CMYK": "CMYK", "1": "L", "L": "L", "LA": "L"}.get(image.mode, "RGB")
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return image
    if _changes_nothing(transform, mode):
        return image
    converted = transform.apply(image.convert(mode))
    converted.info = {key: value for key, value in image.info.items() if key not in ("icc_profile", "transparency")}
    if image.has_transparency_data:
        converted.putalpha(image.convert("RGBA").getchannel("A"))
    return converted


def _changes_nothing(transform: ImageCms.ImageCmsTransform, mode: str) -> bool:
    """A profile's name proves nothing, so it is tried on many colours."""
    probe = Image.frombytes(mode, PROBE_SIZE, np.random.default_rng(0).bytes(4 * PROBE_SIZE[0] * PROBE_SIZE[1]))
    shift = np.array(transform.apply(probe), int) - np.array(probe.convert("RGB"))
    return bool(np.abs(shift).mean() < SAME)
