"""Grey pictures of class ids. No file says how it numbers its classes, so the numbering that gives a street wins."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..errors import InputError
from ..geometry.filters import by_strips, nearest_known
from ..render.classes import ADE20K
from . import cityscapes

UNLABELLED, IGNORED = "unlabelled", 255
LABEL_OF = {name: label for label, name in enumerate([UNLABELLED, *ADE20K])}
HIGHEST_USUAL_ID = 50  # a street's large classes all come before it, and every palette's greys well after
MOST_TINT = 2  # levels that compression may put between a grey's channels
MOST_RAMPS = 0.2  # of the steps between pixels, where edges are hard
LEAST_FIT, LEAST_LEAD = 0.5, 0.12
# What fills a street's top, middle and bottom third, and what else may be anywhere in it.
OVERHEAD, UNDERFOOT = {"sky", "building", "house", "skyscraper", "tree"}, {"road", "sidewalk"}
THIRDS = OVERHEAD, OVERHEAD | UNDERFOOT | {"car"}, UNDERFOOT
OUTDOORS = {
    UNLABELLED, "building", "house", "tree", "wall", "fence", "grass", "earth", "plant", "field", "sand", "path",
    "water", "sea", "river", "mountain", "bridge", "car", "van", "truck", "bus", "person",
}  # fmt: skip
REMEDY = "Use the picture in ADE20K or Cityscapes colours, such as the CAMERA.seg.png beside a CAMERA.class.png"


@dataclass(frozen=True)
class Numbering:
    name: str
    classes: dict[int, str]  # ADE20K's names, by id

    def labels(self) -> np.ndarray:
        """The ADE20K label (256,) of each id."""
        return np.array([LABEL_OF[self.classes.get(id, UNLABELLED)] for id in range(256)], np.uint8)

    def fit(self, shares: np.ndarray) -> float:
        """From 0 to 1: how like a street these shares (3, 256) of each third are. Unknown ids count against it."""
        names = [self.classes.get(id, UNLABELLED if id == IGNORED else "") for id in range(256)]
        worth = [[1 if name in usual else 0.5 * (name in OUTDOORS) for name in names] for usual in THIRDS]
        return float((shares * worth).sum())


_CITYSCAPES = {id: name for id, (_, name) in cityscapes.CLASSES.items()}
NUMBERINGS = (
    Numbering("ADE20K ids from 1", dict(enumerate(LABEL_OF))),
    Numbering("ADE20K ids from 0", dict(enumerate(ADE20K))),
    Numbering("Cityscapes label ids", dict.fromkeys(range(1, 5), UNLABELLED) | _CITYSCAPES),  # it hardly uses 0
    Numbering("Cityscapes train ids", dict(enumerate(_CITYSCAPES[id] for id in cityscapes.TRAINED))),
)


def _counts(ids: np.ndarray) -> np.ndarray:
    """Of each id (256,). NumPy's count would first copy them at eight times their size."""
    return torch.bincount(torch.from_numpy(ids.ravel()), minlength=256).numpy()


def ids_in(picture: Tensor) -> np.ndarray | None:
    """The ids (H, W) of a picture (3, H, W) that is grey and nearly black, as class ids in 8 or 16 bits are."""
    scale = 65535 if picture.max() < 1 / 255 else 255
    levels = by_strips(lambda rows: (rows * scale).round_().clamp_(0, 255).byte(), picture).cpu().numpy()
    if np.ptp(levels, axis=0).max() > MOST_TINT:
        return None
    ids = levels[1]
    is_unblended = ids[1:, 1:] == ids[:-1, :-1]
    counts = _counts(ids[1:, 1:][is_unblended])
    return ids if counts[1:HIGHEST_USUAL_ID].sum() > counts[HIGHEST_USUAL_ID:IGNORED].sum() else None


def read_ids(ids: np.ndarray) -> tuple[np.ndarray, str]:
    """ADE20K labels (H, W), and the name of the numbering that they were read in."""
    ids = _unblended(ids) if _has_soft_edges(ids) else ids
    shares = np.stack([_counts(third) for third in np.array_split(ids, 3)]) / ids.size
    best, *others = sorted(NUMBERINGS, key=lambda numbering: -numbering.fit(shares))
    if best.fit(shares) < LEAST_FIT:
        raise InputError(f"image is nearly black, like class ids, but as ids it shows no street. {REMEDY}.")
    for other in others:
        differs = shares[:, other.labels() != best.labels()].any()
        if differs and best.fit(shares) - other.fit(shares) < LEAST_LEAD:
            raise InputError(f"image holds class ids that could be {best.name} or {other.name}. {REMEDY}.")
    return best.labels()[ids], best.name


def _has_soft_edges(ids: np.ndarray) -> bool:
    """Smooth resizing and JPEG turn a step between two ids into a ramp through others."""
    slopes = [np.sign(np.diff(lines.astype(np.int16))) for lines in (ids, ids.T)]
    ramps = sum(np.count_nonzero(slope[:, 1:] * slope[:, :-1] > 0) for slope in slopes)
    return bool(ramps > MOST_RAMPS * sum(map(np.count_nonzero, slopes)))


def _unblended(ids: np.ndarray) -> np.ndarray:
    """A blend of two ids is a third class, so only flat areas are believed, and the rest joins the nearest."""
    is_flat = ndimage.morphological_gradient(ids, 5, mode="nearest") == 0
    if is_flat.mean() < 0.25:
        raise InputError(f"image is not a segmentation: it is nearly black, but too uneven for class ids. {REMEDY}.")
    return ids[nearest_known(is_flat)]
