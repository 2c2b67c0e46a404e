"""One panorama's rows of the data set: the band and the ring, with their hints and captions."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from streetdiff_core.geometry.cameras import Camera, Lens
from streetdiff_core.geometry.filters import look_up
from streetdiff_core.geometry.patches import Patch
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import Rig, ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.pictures import to_image
from streetdiff_core.render.classes import class_colours
from streetdiff_core.render.scene import boundaries

from ..pretrained import Captioner, Segmenter

SEGMENTED_FOV = 100  # eight such views reach past the band
CANNY_THRESHOLDS = 100, 200  # ControlNet's
CANNY_MARGIN = 16


def segmented(panorama: Tensor, band: Sphere, segmenter: Segmenter) -> Tensor:
    """ADE20K ids (H, W). Views' probabilities fade into each other, so no border follows the edge of a view."""
    cameras = ring(max(band.height, 128), fov=SEGMENTED_FOV).cameras
    scores = [segmenter.scores(view[0]) for view in extract(panorama[None], cameras)]
    present = torch.cat([view.argmax(0).flatten() for view in scores]).unique()
    total = torch.zeros(len(present), band.height, band.width)
    for camera, view in zip(cameras, scores, strict=True):
        patch = Patch.of(camera, band)
        weight = (1 - patch.positions.square()).clamp(min=0).square().prod(-1)
        patch.add(total, look_up(view[None, present], patch.positions, "bilinear")[0] * weight)
    return segmenter.ade20k_ids[present[total.argmax(0)]]


def canny(image: Image.Image, *, wraps: bool) -> Image.Image:
    margin = CANNY_MARGIN * wraps
    edges = cv2.Canny(np.pad(np.array(image), ((0, 0), (margin, margin), (0, 0)), "wrap"), *CANNY_THRESHOLDS)
    return Image.fromarray(edges[:, margin : margin + image.width] > 0)


def global_caption(captions: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, captions)))


def scene_rows(
    scene: str, panorama: Tensor, size: int, segmenter: Segmenter, captioner: Captioner | None
) -> list[dict[str, Any]]:
    band = Sphere(4 * size, size)
    lenses: list[Lens] = [band, *ring(size).cameras]
    pictures = [picture[0] for picture in extract(panorama[None], lenses)]
    classes = extract(segmented(panorama, band, segmenter)[None, None].float(), lenses, nearest=True)
    captions = captioner.captions(pictures[1:]) if captioner else [""] * (len(lenses) - 1)
    models = f"segmentation by {segmenter.name}" + (f", captions by {captioner.name}" if captioner else "")
    rows = []
    for lens, picture, ids, caption in zip(
        lenses, pictures, classes, [global_caption(captions), *captions], strict=True
    ):
        image, labels, wraps = to_image(picture), ids[0, 0].long(), not isinstance(lens, Camera)
        rows.append(
            {
                "scene": scene,
                "camera": Rig((lens,)).to_json() if isinstance(lens, Camera) else None,
                "caption": caption,
                "labelled_by": f"model-labelled: {models}",
                "image": image,
                "segmentation": to_image(class_colours(labels)),
                "lines": canny(image, wraps=wraps),
                "boundaries": Image.fromarray(boundaries(labels, wraps).numpy()),
            }
        )
    return rows
