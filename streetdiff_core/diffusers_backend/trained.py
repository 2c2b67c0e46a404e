"""A trained set, ready to sample with."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..attention.modules import Coupling
from ..attention.weights import HOW_TO_TRAIN
from ..errors import InputError, reading
from .backend import DiffusersBackend, JointDiffusers
from .lora_files import fitted_lora
from .loras import Lora
from .models import Parts
from .weights import load_set


@dataclass(frozen=True)
class TrainedSet:
    views: Lora
    panorama: Lora
    coupling: Coupling

    @classmethod
    def load(cls, path: Path, parts: Parts) -> "TrainedSet":
        with reading("--weights", "a set as training wrote it"):
            stored = load_set(parts, path)
            tensors, architecture = stored["coupling"]
            if "pam" not in architecture.parts:
                raise InputError(f"{path} has no PAM, which stage 3 adds. {HOW_TO_TRAIN}.")
            coupling = Coupling(architecture)
            try:
                coupling.load_state_dict(tensors)
            except RuntimeError:
                raise InputError(f"{path} does not hold what its metadata says. Copy it again.") from None
            views, panorama = (fitted_lora(stored[kind][0], parts) for kind in ("views", "panorama"))
        return cls(views, panorama, coupling.to(parts.unet.device))

    def joint(self, backend: DiffusersBackend, strength: float) -> JointDiffusers:
        """Both branches, with this backend's prompts and settings."""
        views, panorama = (replace(backend, parts=backend.parts.with_lora(own)) for own in (self.views, self.panorama))
        return JointDiffusers(views, panorama, self.coupling, strength)
