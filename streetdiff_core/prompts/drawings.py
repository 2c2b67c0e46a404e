"""A drawing's strokes, told from its paper and from the light on that paper."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ..errors import InputError
from ..geometry.filters import by_strips

MIN_INK = 0.05
SURVEY_SIDE = 512  # the light is judged at about this size
WIDEST_STROKE = 1 / 40  # of a photograph's longer side; anything wider is shade, unless it is nearly black
SHADE = 0.03  # the least difference from the paper's usual level
MOST_SHADED_AREA, MOST_SHADED_BORDER = 0.15, 0.1  # of a drawing that counts as evenly lit
DEEPEST_SHADOW = 0.15  # of the brightest paper


def ink(drawing: Tensor, *, firm: bool) -> Tensor:
    """A drawing (3, H, W), or a photograph of one, as white on black (1, H, W). `firm` drops paper grain."""
    grey = drawing.mean(0).cpu().numpy()
    if _is_evenly_lit(grey):
        paper = torch.stack([channel.median() for channel in drawing])[:, None, None]
        strokes = by_strips(lambda rows: (rows - paper).abs().amax(0, keepdim=True), drawing)
    else:
        strokes = torch.from_numpy(_strokes_in_shade(grey))[None].to(drawing)
    if strokes.max() < MIN_INK:
        raise InputError("image is blank. Draw on an opaque background, dark on light or light on dark.")
    strokes /= strokes.max()
    return strokes.sub_(0.15).div_(0.4).clamp_(0, 1) if firm else strokes


def _stride(grey: np.ndarray) -> int:
    return math.ceil(max(grey.shape) / SURVEY_SIDE)


def _window(grey: np.ndarray) -> int:
    """An odd number of pixels that no stroke fills."""
    return max(7, round(WIDEST_STROKE * max(grey.shape)) | 1)


def _is_evenly_lit(grey: np.ndarray) -> bool:
    """Shade is wide and fainter than ink, and a cast shadow comes in from the border."""
    sample = grey[:: _stride(grey), :: _stride(grey)]
    offsets = sample - np.median(sample)
    weaker, stronger = sorted((offsets.max(), -offsets.min()))
    is_off_paper = np.abs(offsets) > SHADE
    if weaker < 0.15 * stronger:  # all marks lie to one side of the paper, so the strongest are ink however wide
        is_off_paper &= np.abs(offsets) < 0.95 * stronger
    is_shade = np.abs(ndimage.uniform_filter(np.sign(offsets) * is_off_paper, _window(sample))) > 0.7
    border = np.concatenate([is_shade[0], is_shade[-1], is_shade[:, 0], is_shade[:, -1]])
    return bool(is_shade.mean() < MOST_SHADED_AREA and border.mean() < MOST_SHADED_BORDER)


def _has_light_strokes(grey: np.ndarray) -> bool:
    """A median passes over strokes, and follows a shadow's edge."""
    small = avg_pool2d(torch.from_numpy(grey)[None], _stride(grey), ceil_mode=True)[0].numpy()
    offsets = small - ndimage.median_filter(small, _window(small), mode="nearest")
    return bool((offsets * np.abs(offsets).clip(max=MIN_INK)).sum() > 0)


def _paper_under(page: np.ndarray) -> np.ndarray:
    """A page (H, W) without its dark strokes. A closing fills them in, and leaves a shadow's edge where it is."""
    window = _window(page)
    closed = ndimage.grey_closing(np.pad(page, window, "edge"), window)
    paper = closed[window:-window, window:-window]
    return np.where(paper < DEEPEST_SHADOW * paper.max(), paper.max(), paper)


def _strokes_in_shade(grey: np.ndarray) -> np.ndarray:
    """The contrast (H, W) that the strokes would have in full light."""
    is_flipped = _has_light_strokes(grey)
    page = 1 - grey if is_flipped else grey
    paper = _paper_under(page)
    contrast = paper - page
    grain = 2 * np.median(contrast)  # the closing rides on the grain's peaks, so the median is half of its span
    contrast = (contrast - grain).clip(min=0)
    if contrast.max() < MIN_INK:  # an empty page, whose grain must not be brightened into strokes
        return contrast
    # Light strokes are chalk on a board, or a negative of ink on paper. Either way they are fainter in the shade.
    is_board = is_flipped and _fades_as_paper_rises(contrast, paper)
    light = 1 - paper if is_board else paper
    return contrast / (light / light.max()).clip(min=2 * DEEPEST_SHADOW)


def _fades_as_paper_rises(contrast: np.ndarray, paper: np.ndarray) -> bool:
    on_strokes = contrast > DEEPEST_SHADOW * contrast.max()
    return bool(on_strokes.sum() > 1 and np.cov(contrast[on_strokes], paper[on_strokes])[0, 1] < 0)
