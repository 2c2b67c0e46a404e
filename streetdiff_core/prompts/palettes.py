"""Reading a painted or saved segmentation as ADE20K labels."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..errors import InputError
from ..geometry.filters import nearest_known
from ..scene.classes import ADE20K, rgb
from . import cityscapes
from .class_ids import LABEL_OF, ids_in, read_ids

CITYSCAPES = dict(cityscapes.CLASSES.values())  # ADE20K's names, by colour
# Distances between colours, in levels out of 255.
EXACT, CLOSE, FLAT = 1.0, 10.0, 8
MIN_SHARE = 2e-4  # of the picture, for a colour to count as used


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
    if (ids := ids_in(picture)) is None:
        return _read_colours(picture)
    labels, numbering = read_ids(ids)
    return Reading(torch.from_numpy(labels), numbering, {})


def _read_colours(picture: Tensor) -> Reading:
    """Each colour's class.

    A blend of two class colours often lies nearest to a third class. So only flat areas and exact colours say which
    classes are in use, and any other pixel that is not close to one of those joins the nearest area.
    """
    levels = (picture.clamp(0, 1) * 255).round().byte().cpu().numpy()
    codes, colour_of, counts = np.unique(
        np.tensordot([65536, 256, 1], levels, 1), return_inverse=True, return_counts=True
    )
    colour_of = colour_of.reshape(levels.shape[1:])
    colours = torch.from_numpy(codes[:, None] >> [16, 8, 0] & 255).float()
    is_flat = ndimage.morphological_gradient(levels, (1, 5, 5), mode="nearest").max(0) <= FLAT
    flat_counts = np.bincount(colour_of[is_flat], minlength=len(codes))

    palettes = _palettes()
    matches = {name: _nearest(colours, palette) for name, (palette, _) in palettes.items()}
    name = max(matches, key=lambda name: (counts * (1 - matches[name][0] / CLOSE).clip(0)).sum())
    (palette, ids), (gap, entry) = palettes[name], matches[name]

    least = MIN_SHARE * colour_of.size
    is_unknown = (gap > CLOSE) & (flat_counts > 5 * least)
    if (
        counts[(gap <= CLOSE) | is_unknown].sum() < 0.5 * colour_of.size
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
    labels = np.where(is_unknown, ids.numpy()[entry], ids[used].numpy()[used_entry])[colour_of]
    unsure = ~(is_unknown | (used_gap <= 2 * CLOSE))[colour_of]
    if unsure.any():
        labels = labels[nearest_known(~unsure)]
    names = list(LABEL_OF)
    unknown = {f"{codes[i]:06x}": names[ids[entry[i]]] for i in np.flatnonzero(is_unknown)}
    return Reading(torch.from_numpy(labels), f"{name} colours", unknown)
