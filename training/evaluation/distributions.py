"""Measures of a whole set of pictures, by torchmetrics, from features (N, D) that are computed once."""

from collections.abc import Sequence
from pickle import UnpicklingError
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics.image.fid import FrechetInceptionDistance, NoTrainInceptionV3
from torchmetrics.image.inception import InceptionScore
from torchmetrics.image.kid import KernelInceptionDistance

from streetdiff_core.diffusers_backend.models import device
from streetdiff_core.errors import InputError

KID_SUBSET, IS_SPLITS = 1000, 10
PUBLISHED = "published"


class Inception:
    """The network of the original FID and IS code, through torch-fidelity, which downloads its weights."""

    def __init__(self, weights: str) -> None:
        path = None if weights == PUBLISHED else weights
        try:
            if path:  # torch-fidelity would unpickle anything
                torch.load(path, "cpu", weights_only=True)
            self.network = NoTrainInceptionV3("inception-v3-compat", ["2048", "logits_unbiased"], path).to(device())
        except (OSError, RuntimeError, UnpicklingError) as error:
            raise InputError(f"--inception: cannot load its weights ({error}). Name their file, or `none`.") from None

    def features(self, pictures: Sequence[Tensor]) -> list[Tensor]:
        """The pooled features (N, 2048) and the logits (N, 1008)."""
        levels = ((255 * picture[None]).round().byte().to(device()) for picture in pictures)
        return [torch.cat(each).cpu() for each in zip(*map(self.network._torch_fidelity_forward, levels), strict=True)]


class _AsGiven(nn.Identity):
    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.num_features = features.shape[1]


def _compared(metric: Any, ours: Tensor, real: Tensor) -> Any:
    metric.update(ours.double(), real=False)
    metric.update(real.double(), real=True)
    return _seeded(metric)


def _seeded(metric: Any) -> Any:
    with torch.random.fork_rng(devices=()):
        torch.default_generator.manual_seed(0)
        return metric.compute()


def frechet_distance(ours: Tensor, real: Tensor) -> float:
    return float(_compared(FrechetInceptionDistance(_AsGiven(ours)), ours, real))


def kernel_distance(ours: Tensor, real: Tensor) -> float:
    size = min(KID_SUBSET, len(ours), len(real))
    return float(_compared(KernelInceptionDistance(_AsGiven(ours), subset_size=size), ours, real)[0])


def inception_score(logits: Tensor) -> float:
    """In ten splits, or fewer if they would hold under 100 pictures each."""
    metric = InceptionScore(_AsGiven(logits), splits=max(1, min(IS_SPLITS, len(logits) // 100)))
    metric.update(logits)
    return float(_seeded(metric)[0])
