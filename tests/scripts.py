import sys

import pytest
import torch


def run(script, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["script", *map(str, arguments)])
        script.main()


def disturb(branches):
    """Give every module and both LoRAs something to say, in values that survive being saved."""
    torch.manual_seed(0)
    for kind in ("views", "panorama", "coupling"):
        for weight in branches.weights(kind).values():
            noise = 0.2 * torch.randn(weight.shape) * weight[0].numel() ** -0.5
            weight.data.copy_((weight.data + noise.to(weight)).half())
    return branches
