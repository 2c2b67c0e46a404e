"""Linear light as a photograph shows it. HDR files state no unit, so night is known by how its light lies."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from streetdiff_core.errors import InputError
from streetdiff_core.geometry.rigs import cube
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.geometry.stitching import stitch

LUMA = torch.tensor([0.2126, 0.7152, 0.0722])
DAY_KEY, NIGHT_KEY, WHITE = 0.18, 0.03, 6.0  # of Reinhard's operator
METER = Sphere(128, 64)
SKY_PITCH = 15.0
LAMP = 16.0  # times as bright as nine tenths of the scene
SUN_REACH = 25.0  # degrees round the brightest spot
# Each sign of night, from where it begins to count to where it is sure.
DARK_SKY_STOPS = 1.5, 2.75
LAMP_SHARES = 0.1, 0.25


def tone_mapped(light: Tensor) -> Tensor:
    """A panorama (3, H, W) or a cube's faces (6, 3, S, S) in sRGB, by Reinhard et al. (2002) on each channel."""
    luminance = light.movedim(-3, -1) @ LUMA
    if not luminance.any():
        raise InputError("It is black all over.")
    relative = 1 / luminance[luminance > 0].log().mean().exp()
    key = DAY_KEY * (NIGHT_KEY / DAY_KEY) ** _nightness(*_metered(luminance * relative))
    exposed = (light * (key * relative)).clamp(max=WHITE)
    shown = exposed * (1 + exposed / WHITE**2) / (1 + exposed)
    return torch.where(shown < 0.0031308, 12.92 * shown, 1.055 * shown ** (1 / 2.4) - 0.055).clamp(0, 1)


def _metered(luminance: Tensor) -> tuple[Tensor, Sphere]:
    """A panorama's (H, W) or a cube's (6, S, S) luminance on a coarse grid, and that grid."""
    if luminance.ndim == 2:
        grid = Sphere.of(luminance).resized(METER.width, METER.height)
        return adaptive_avg_pool2d(luminance[None], (grid.height, grid.width))[0], grid
    faces = adaptive_avg_pool2d(luminance, METER.width // 4)[:, None, None]
    return stitch(list(faces), cube(), METER, match_exposure=False, nearest=True)[0][0, 0], METER


def _nightness(luminance: Tensor, grid: Sphere) -> float:
    """From 0 by day to 1 at night."""
    dark_sky = np.interp(_sky_stops_below_ground(luminance, grid), DARK_SKY_STOPS, (0, 1))
    lamps = np.interp(_lamp_share(luminance, grid), LAMP_SHARES, (0, 1))
    return float(max(dark_sky, lamps))


def _sky_stops_below_ground(luminance: Tensor, grid: Sphere) -> float:
    """The brightest part of what is overhead stands for the sky, since roofs and walls may hide the rest."""
    sky = luminance[grid.pitches() > SKY_PITCH].quantile(0.9)
    ground = luminance[grid.pitches() < 0].median()
    return float((ground / sky).log2().nan_to_num())


def _lamp_share(luminance: Tensor, grid: Sphere) -> float:
    """How much of all light comes from small bright spots, leaving out the brightest, which may be the sun."""
    rays = grid.rays()
    brightest = rays.flatten(0, 1)[luminance.argmax()]
    is_elsewhere = rays @ brightest < np.cos(np.radians(SUN_REACH))
    is_lamp = luminance > LAMP * luminance.quantile(0.9)
    flux = luminance * grid.pitches().deg2rad().cos()[:, None]
    return float(flux[is_lamp & is_elsewhere].sum() / flux.sum())
