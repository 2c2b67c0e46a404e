"""Stopping a run whose numbers have overflowed, before it saves or exports anything."""

import math

from torch.amp import GradScaler

from streetdiff_core.errors import InputError, require_finite

from .optimisers import Optimiser

LEAST_SCALE = 1.0  # of the loss in fp16; each overflow halves it, and below this it only drowns small gradients
WIDER_PRECISION = "Train with --precision bf16 or no"
LOWER_RATE = "Check the model and the data, or lower --rate"
NEW_FOLDER = "in another --out if this one has a checkpoint"


def require_sound_step(number: int, loss: float, scaler: GradScaler, *, skipped: bool) -> None:
    """Only fp16 may skip steps, while it finds its scale."""
    if scaler.get_scale() < LEAST_SCALE:
        raise InputError(f"Stopped at step {number}: fp16 keeps overflowing. {WIDER_PRECISION}, {NEW_FOLDER}.")
    if skipped and scaler.is_enabled():
        return
    if skipped or not math.isfinite(loss):
        raise InputError(
            f"Stopped at step {number}: the loss or its gradients are NaN or infinite. {LOWER_RATE}, {NEW_FOLDER}."
        )


def require_sound_weights(optimiser: Optimiser) -> None:
    """In half precision, as they are exported."""
    for weight in (*optimiser.hidden, *optimiser.others):
        require_finite(weight.detach().half(), "A trained weight", f"{LOWER_RATE}, {NEW_FOLDER}")


def require_trained(optimiser: Optimiser) -> None:
    if not optimiser.has_stepped:
        raise InputError(f"Nothing was trained: fp16 overflowed at every step. {WIDER_PRECISION}, {NEW_FOLDER}.")
