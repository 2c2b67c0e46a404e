import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.jobs.independent import IndependentViews, paint_independently
from streetdiff_core.jobs.views import Views, paint_views


class Meter(TorchDispatchMode):
    """The most bytes that tensors which were made or read in this context held at once."""

    def __init__(self):
        super().__init__()
        self.held, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for tensor in filter(torch.is_tensor, tree_leaves((args, result))):
            self.held[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self.held.values()))
        return result


@torch.no_grad()
def peak(mini, count, paint=paint_views, kind=Views, **settings):
    meter = Meter()

    class Metered(DiffusersBackend):
        def denoise(self, batch):
            with meter:
                return super().denoise(batch)

    backend = Metered(mini, mini.encode_text("day"), mini.encode_text(""), 1, 1)
    paint(backend, kind(rig=ring(128, count), panoramas=torch.rand(1, 3, 128, 512), **settings))
    return meter.peak / 1e6


def test_the_models_peak_for_24_views_is_within_15_percent_of_that_for_6(mini):
    six, many, unchunked = (
        peak(mini, 6),
        peak(mini, 24),
        peak(mini, 24, paint_independently, IndependentViews, views_at_once=24),
    )
    print(f"\n6 views: {six:.1f} MB; 24: {many:.1f} MB; 24 at once: {unchunked:.1f} MB")
    assert many < 1.15 * six < unchunked
