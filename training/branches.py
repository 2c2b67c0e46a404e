"""The two branches: one frozen UNet under two LoRAs, the attention between them, and the files that hold all three."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from streetdiff_core.attention.lockstep import Pass
from streetdiff_core.attention.modules import PARTS, Coupling
from streetdiff_core.attention.weights import FOLDERS, save_weights
from streetdiff_core.diffusers_backend.backend import DiffusersBackend, JointDiffusers
from streetdiff_core.diffusers_backend.denoiser import estimate_clean
from streetdiff_core.diffusers_backend.models import Parts
from streetdiff_core.diffusers_backend.weights import base_of, load_set
from streetdiff_core.prompts.headings import Text
from streetdiff_core.prompts.structure import Hint
from streetdiff_core.sampling.presets import STANDARD
from streetdiff_core.sampling.wrapping import CircularConvolutions

from .lora import for_saving, lora_weights, with_lora

DEFAULT_RANK = 8


class Branches:
    def __init__(self, parts: Parts, start: Path | None, adding: Iterable[str] = (), rank: int = DEFAULT_RANK) -> None:
        """The weights in the folder `start`, whose rank then holds, with fresh modules for what it lacks."""
        base = base_of(parts)
        stored = load_set(parts, start) if start else {}
        if stored:
            adding = [*adding, *stored["coupling"][1].parts]
            rank = next(len(x) for name, x in stored["views"][0].items() if name.endswith("lora_down.weight"))
        self.views, self.panorama = with_lora(parts, rank), with_lora(parts, rank)
        self.coupling = Coupling.fresh(replace(base, parts=tuple(part for part in PARTS if part in adding)))
        self.coupling.to(parts.unet.device)
        for kind, (tensors, _) in stored.items():
            for name, weight in self.weights(kind).items():
                weight.data.copy_(tensors.get(name, weight.data) if kind == "coupling" else tensors[name])

    def weights(self, kind: str) -> dict[str, nn.Parameter]:
        if kind == "coupling":
            return dict(self.coupling.named_parameters())
        return lora_weights(getattr(self, kind).unet)

    def trainable(self, wanted: Callable[[str, str], bool]) -> nn.ParameterDict:
        """The weights that are wanted, by their kind and name. All others are frozen."""
        chosen = nn.ParameterDict()
        for kind in FOLDERS:
            for name, weight in self.weights(kind).items():
                if weight.requires_grad_(wanted(kind, name)).requires_grad:
                    chosen[f"{kind}/{name.replace('.', '/')}"] = weight
        return chosen

    def save(self, folder: Path) -> None:
        """As `loras/NAME-views`, `loras/NAME-panorama` and `model_patches/NAME-coupling`, after the folder's name."""
        for kind, subfolder in FOLDERS.items():
            path = folder / subfolder / f"{folder.resolve().name}-{kind}.safetensors"
            save_weights(for_saving(self.weights(kind)), kind, self.coupling.architecture, path)

    def estimate(self, noisy: Tensor, hints: Sequence[Hint], text: Text, coupled: Pass) -> Tensor:
        """The clean latents, by the branch whose pass this is."""
        parts = self.panorama if coupled.is_panorama else self.views
        with CircularConvolutions() if coupled.is_panorama else nullcontext():
            return estimate_clean(parts, noisy, coupled.sigma.cpu(), hints, text, text, coupled)

    def checkpoint_gradients(self) -> None:
        def wrapping(module: nn.Module, *args: Any) -> Any:
            """The replay happens outside the forward pass's context, and must wrap too."""
            return checkpoint(
                module, *args, use_reentrant=False, context_fn=lambda: (nullcontext(), CircularConvolutions())
            )

        self.views.unet.enable_gradient_checkpointing()
        self.panorama.unet.enable_gradient_checkpointing(wrapping)

    def backend(self, positive: Text, negative: Text, steps: int, cfg: float, preset: str = STANDARD) -> JointDiffusers:
        both = self.views, self.panorama
        views, panorama = (DiffusersBackend(parts, positive, negative, steps, cfg, preset=preset) for parts in both)
        return JointDiffusers(views, panorama, self.coupling)
