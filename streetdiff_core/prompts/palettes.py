"""Reading a painted or saved segmentation as ADE20K labels."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..errors import InputError
from ..geometry.filters import by_strips, nearest_known
from ..render.classes import ADE20K, rgb
from . import cityscapes
from .class_ids import LABEL_OF, ids_in, read_ids

CITYSCAPES = dict(cityscapes.CLASSES.values())  # ADE20K's names, by colour
# Distances between colours, in levels out of 255.
EXACT, CLOSE, FLAT = 1.0, 10.0, 8
MIN_SHARE = 2e-4  # of the picture, for a colour to count as used
UNSURE = 255  # in place of a label


@dataclass(frozen=True)
class Reading:
    labels: Tensor  # (H, W) ADE20K ids from 1; 0 is unlabelled
    palette: str  # or the numbering of its class ids
    unknown: dict[str, str]  # a painted colour that is in no palette, and the class that it was read as

    def report(self) -> str:
        guesses = [f"Unknown colour #{code} was read as {name}." for code, name in self.unknown.items()]
        return "\n".join([f"Read as {self.palette}.", *guesses])


def _palettes() -> dict[str, tuple[Tensor, Tensor]]:
    """Colours (N, 3) and their label ids (N,). On a tie the first wins, so road comes before skyscraper."""
    return {
        "ADE20K": (255 * rgb("000000", *ADE20K.values()), torch.arange(len(ADE20K) + 1)),
        "Cityscapes": (
            255 * rgb("000000", *CITYSCAPES),
            torch.tensor([0, *(LABEL_OF[n] for n in CITYSCAPES.values())]),
        ),
    }


def _nearest(colours: Tensor, palette: Tensor) -> tuple[np.ndarray, np.ndarray]:
    found = [torch.cdist(chunk, palette.round()).min(1) for chunk in colours.split(2**16)]
    return torch.cat([f.values for f in found]).numpy(), torch.cat([f.indices for f in found]).numpy()


def read_segmentation(picture: Tensor) -> Reading:
    """Labels for a picture (3, H, W) in the colours or class ids of ADE20K or Cityscapes."""
    if (ids := ids_in(picture)) is not None:
        labels, numbering = read_ids(ids)
        return Reading(torch.from_numpy(labels).int(), numbering, {})
    labels, palette, unknown = _read_colours(picture.cpu())
    if (labels == UNSURE).any():
        labels = labels[nearest_known(labels != UNSURE)]
    return Reading(torch.from_numpy(labels).int(), f"{palette} colours", unknown)


def _colour_codes(picture: Tensor) -> Tensor:
    """0xRRGGBB (H, W) for a picture (3, H, W)."""
    red, green, blue = (picture.clamp(0, 1) * 255).round().int()
    return red << 16 | green << 8 | blue


def _is_flat(codes: Tensor) -> Tensor:
    levels = torch.stack([codes >> 16, codes >> 8, codes]).byte().numpy()
    return torch.from_numpy(ndimage.morphological_gradient(levels, (1, 5, 5), mode="nearest").max(0) <= FLAT)


def _census(code_of: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The codes (N,) that occur in a picture's (H, W), how many pixels each has, and how many in flat areas."""
    counts = torch.bincount(code_of.flatten()).numpy()
    codes, is_flat = np.flatnonzero(counts), by_strips(_is_flat, code_of, reach=2)
    in_flat_areas = torch.from_numpy(code_of.numpy()[is_flat.numpy()])
    return codes, counts[codes], torch.bincount(in_flat_areas, minlength=len(counts)).numpy()[codes]


def _read_colours(picture: Tensor) -> tuple[np.ndarray, str, dict[str, str]]:
    """Labels (H, W), the palette's name, and the colours that it lacks.

    A blend of two class colours often lies nearest to a third class. So only flat areas and exact colours say which
    classes are in use, and any other pixel that is not close to one of those is unsure.
    """
    code_of = by_strips(_colour_codes, picture)
    codes, counts, flat_counts = _census(code_of)
    colours = torch.from_numpy(codes[:, None] >> [16, 8, 0] & 255).float()

    palettes = _palettes()
    matches = {name: _nearest(colours, palette) for name, (palette, _) in palettes.items()}
    name = max(matches, key=lambda name: (counts * (1 - matches[name][0] / CLOSE).clip(0)).sum())
    (palette, ids), (gap, entry) = palettes[name], matches[name]

    least = MIN_SHARE * code_of.numel()
    is_unknown = (gap > CLOSE) & (flat_counts > 5 * least)
    if (
        counts[(gap <= CLOSE) | is_unknown].sum() < 0.5 * code_of.numel()
        or not counts[(gap <= CLOSE) & (entry > 0)].any()
    ):
        raise InputError(
            "image is not a segmentation in ADE20K or Cityscapes colours. Paint it with those colours "
            "(sky #06e6e6, building #b47878, road #8c8c8c), or choose another kind."
        )
    evidence = np.bincount(entry, np.where(gap <= EXACT, counts, flat_counts * (gap <= CLOSE)), len(palette))
    has_hard_edges = len(codes) <= len(palette)
    used = torch.from_numpy(evidence > (0 if has_hard_edges else min(least, evidence.max() / 2))).nonzero()[:, 0]
    used_gap, used_entry = _nearest(colours, palette[used])
    label_of = np.zeros(codes[-1] + 1, np.uint8)
    in_use = np.where(used_gap <= 2 * CLOSE, ids[used].numpy()[used_entry], UNSURE)
    label_of[codes] = np.where(is_unknown, ids.numpy()[entry], in_use)
    names = list(LABEL_OF)
    unknown = {f"{codes[i]:06x}": names[ids[entry[i]]] for i in np.flatnonzero(is_unknown)}
    return label_of[code_of.numpy()], name, unknown
