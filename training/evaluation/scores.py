"""All the measures of one folder, gathered a result at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from streetdiff_core.diffusers_backend.models import Parts, device
from streetdiff_core.geometry.filters import resize
from streetdiff_core.geometry.rigs import Rig
from streetdiff_core.metrics.consistency import at_real_detail, detail, overlap_psnr, seam_ratio
from streetdiff_core.plan.things import VEHICLE_KINDS
from streetdiff_core.prompts.places import sees_horizon
from streetdiff_core.render.classes import is_among

from ..pretrained import Embedder, Segmenter, TextMatcher
from .distributions import Inception, frechet_distance, inception_score, kernel_distance
from .results import Result

MEASURES = {
    "results": "Results",
    "views": "Views scored",
    "fid": "FID (lower is better)",
    "inception_score": "Inception score",
    "text_score": "CLIP score, or a word classifier's",
    "dino_distance": "Fréchet distance on DINOv2 (lower is better)",
    "dino_kid": "KID on DINOv2 (lower is better)",
    "overlap_psnr": "Raw overlap PSNR, dB",
    "detail": "Detail",
    "detail_share": "Detail over the reference's",
    "ceiling_psnr": "Ceiling: the reference's overlap through the autoencoder, dB",
    "overall_psnr": "Overall: overlap at the reference's detail, dB",
    "seam_ratio": "Seam ratio (1 is no seam)",
    "road_iou": "Road mIoU",
    "vehicle_iou": "Vehicle mIoU",
}
GROUPS = {"road": ("road",), "vehicle": VEHICLE_KINDS}


@dataclass(frozen=True)
class Judges:
    """A measure whose model is None is left out."""

    dino: Embedder | None = None
    inception: Inception | None = None
    matcher: TextMatcher | None = None
    segmenter: Segmenter | None = None
    codec: Parts | None = None


def overlap_and_union(found: Tensor, wanted: Tensor, names: Sequence[str]) -> Tensor:
    """Pixel counts (2,) for a group of classes, leaving out what is unlabelled."""
    ours, theirs = is_among(found, names) & (wanted > 0), is_among(wanted, names)
    return torch.stack([(ours & theirs).sum(), (ours | theirs).sum()])


def _sized(views: Sequence[Tensor], size: int) -> list[Tensor]:
    """At the area of a square of `size`: detail and PSNR can be compared at one resolution only."""
    scales = (size / math.sqrt(view[0].numel()) for view in views)
    return [
        resize(v[None], round(s * v.shape[2]), round(s * v.shape[1]))[0] for v, s in zip(views, scales, strict=True)
    ]


def _varies(panorama: Tensor) -> bool:
    """From column to column; otherwise there is no usual step to compare a seam with."""
    return bool(panorama.diff(dim=-1).any())


class Tally:
    def __init__(self, results: Iterable[Result], judges: Judges, size: int, *, is_reference: bool = False) -> None:
        self.judges, self.size, self.is_reference, self.results = judges, size, is_reference, 0
        self.numbers: dict[str, list[float]] = defaultdict(list)
        self.tensors: dict[str, list[Tensor]] = defaultdict(list)
        for result in results:
            self._add_agreement(result)
            self._add_views(result)
            self.results += 1

    def _add_agreement(self, result: Result) -> None:
        if result.panorama is not None:
            self.numbers["seam_ratio"].append(seam_ratio(result.panorama) if _varies(result.panorama) else math.nan)
        views, rig = result.raw or (result.views, result.rig)
        level = [index for index, camera in enumerate(rig.cameras) if sees_horizon(camera)] or list(range(len(rig)))
        views, rig = _sized([views[i] for i in level], self.size), Rig(tuple(rig.cameras[i] for i in level))
        self.numbers["detail"].append(detail(views, rig))
        if result.raw and len(rig) > 1:  # a lone camera would agree with itself
            self.numbers["overlap_psnr"].append(overlap_psnr(views, rig))
        if self.is_reference and (codec := self.judges.codec) and (result.raw or result.panorama is not None):
            through = [codec.decode(codec.encode(2 * view[None].to(device()) - 1))[0].cpu() / 2 + 0.5 for view in views]
            self.numbers["ceiling_psnr"].append(overlap_psnr([view.clamp(0, 1) for view in through], rig))

    def _add_views(self, result: Result) -> None:
        judges, level = self.judges, [i for i, camera in enumerate(result.rig.cameras) if sees_horizon(camera)]
        if not (views := _sized([result.views[index] for index in level], self.size)):
            return
        self.numbers["views"].append(len(views))
        if judges.dino:
            self.tensors["dino"].append(judges.dino.features(views))
        if judges.inception:
            for name, features in zip(("pooled", "logits"), judges.inception.features(views), strict=True):
                self.tensors[name].append(features)
        if judges.matcher and result.prompt:
            has_own = len(result.prompts) == len(result.views)
            texts = [result.prompts[index] if has_own else " ".join(result.prompts) for index in level]
            scored = zip(judges.matcher.scores(views, texts).tolist(), texts, strict=True)
            self.numbers["text_score"] += [score for score, text in scored if judges.matcher.can_score(text)]
        if judges.segmenter and result.labels:
            for view, wanted in zip(views, (result.labels[index] for index in level), strict=True):
                found = judges.segmenter.classes(view, wanted.shape)
                for group, names in GROUPS.items():
                    self.tensors[group].append(overlap_and_union(found, wanted, names)[None])

    def features(self, name: str) -> Tensor:
        return torch.cat(self.tensors[name]) if self.tensors[name] else torch.empty(0)

    def mean(self, name: str) -> float | None:
        finite = list(filter(math.isfinite, self.numbers[name]))  # cameras that do not overlap give no PSNR
        return fmean(finite) if finite else None

    def scores(self, reference: "Tally | None") -> dict[str, float | None]:
        scores = {name: self.mean(name) for name in MEASURES}
        scores |= {"results": self.results, "views": sum(self.numbers["views"])}
        for group in (group for group in GROUPS if self.features(group).any()):
            overlap, union = self.features(group).sum(0).tolist()
            scores[f"{group}_iou"] = overlap / union
        if len(self.features("logits")):
            scores["inception_score"] = inception_score(self.features("logits"))
        scores |= self._against(reference) if reference else {}
        return {name: score if score is not None and math.isfinite(score) else None for name, score in scores.items()}

    def _against(self, reference: "Tally") -> dict[str, float | None]:
        scores = {"ceiling_psnr": reference.mean("ceiling_psnr")}
        distances = {"fid": ("pooled", frechet_distance), "dino_distance": ("dino", frechet_distance)}
        for name, (kind, distance) in (distances | {"dino_kid": ("dino", kernel_distance)}).items():
            if min(len(self.features(kind)), len(reference.features(kind))) > 1:
                scores[name] = distance(self.features(kind), reference.features(kind))
        if (own := self.mean("detail")) is not None and (real := reference.mean("detail")):
            overlap = self.mean("overlap_psnr")
            scores |= {"detail_share": own / real, "overall_psnr": overlap and at_real_detail(overlap, own / real)}
        return scores
