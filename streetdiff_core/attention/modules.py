"""PAM, CAA and structure fusion: one attention module, at several sites of a UNet."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from ..errors import require_choice, require_range
from .windows import Windows, attend

PARTS = ("fusion", "pam", "caa")
RADII = (1, 2, 3)  # PAM's, from the finest level down
LEVEL_WAVES = 8
CLEAN = "clean"  # the site after the UNet, on its estimate of the clean latents
CLEAN_WIDTH = 32
LATENT_CHANNELS = 4


@dataclass(frozen=True)
class Site:
    width: int
    radius: int | None  # None is the whole map
    control_width: int = 0  # of the ControlNet's output here, if it has one


@dataclass(frozen=True)
class Architecture:
    base: str  # the model family's name
    widths: tuple[int, ...]  # the UNet's, by level
    parts: tuple[str, ...]

    def __post_init__(self) -> None:
        require_range("The number of UNet levels", len(self.widths), 1, len(RADII) + 1)
        for width in self.widths:
            require_range("A UNet level's width", width, 1, 4096)
        for part in self.parts:
            require_choice("A trained part", part, PARTS)

    @cached_property
    def sites(self) -> dict[str, Site]:
        """Where each level starts on the way down and up; the deepest `up` is the bottleneck."""
        widths, deepest = self.widths, len(self.widths) - 1
        sites = {f"down{level}": Site(widths[max(0, level - 1)], RADII[level]) for level in range(deepest)}
        sites[f"up{deepest}"] = Site(widths[-1], None, widths[-1])
        sites |= {f"up{level}": Site(widths[level + 1], RADII[level], widths[level]) for level in range(deepest)}
        return sites | {CLEAN: Site(CLEAN_WIDTH, RADII[0])}


def level_waves(sigma: Tensor) -> Tensor:
    """A noise-to-signal ratio () as smooth features (LEVEL_WAVES,)."""
    return (torch.arange(LEVEL_WAVES, device=sigma.device) * math.pi * sigma / (1 + sigma)).cos()


class WindowedAttention(nn.Module):
    """The residual of equation 2, on tokens (B, Q, width). It starts at zero."""

    def __init__(self, width: int, source_width: int, layers: Any, *, pulls: bool) -> None:
        """With `pulls`, values count relative to the query's own, so features that already agree are left alone."""
        super().__init__()
        inner = min(width, 64 * math.ceil(width / 320))
        self.query = layers.Linear(width, inner, bias=False)
        self.key = layers.Linear(source_width, inner, bias=False)
        self.value = layers.Linear(source_width, inner, bias=False)
        self.own_value = layers.Linear(width, inner, bias=False) if pulls else None
        self.gate = layers.Linear(LEVEL_WAVES, inner, bias=False)
        self.output = layers.Linear(inner, width, bias=False)

    def initialise(self) -> None:
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.output.weight)
        nn.init.orthogonal_(self.value.weight)
        if self.own_value is not None:
            self.own_value.weight.data.copy_(self.value.weight)

    def offer(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """Keys and values (B, S, inner). Values are linear, so a ControlNet's strength carries through."""
        return self.key(layer_norm(source, source.shape[-1:])), self.value(source)

    def forward(self, tokens: Tensor, offered: tuple[Tensor, Tensor], windows: Windows, waves: Tensor) -> Tensor:
        attended = attend(self.query(layer_norm(tokens, tokens.shape[-1:])), *offered, windows)
        if self.own_value is not None:
            attended = attended - self.own_value(tokens) * windows.reached
        return self.output(attended * (1 + self.gate(waves.to(attended))))


class CleanFeatures(nn.Module):
    """Lifts clean latents (B, 4, h, w) to features for attention, and turns a change of those back into latents."""

    def __init__(self, layers: Any) -> None:
        super().__init__()
        self.lift = layers.Conv2d(LATENT_CHANNELS, CLEAN_WIDTH, 3, padding=1)
        self.refine = layers.Conv2d(CLEAN_WIDTH, CLEAN_WIDTH, 3, padding=1)
        self.lower = layers.Conv2d(CLEAN_WIDTH, LATENT_CHANNELS, 3, padding=1, bias=False)

    def forward(self, clean: Tensor) -> Tensor:
        lifted = self.lift(clean)
        return lifted + self.refine(silu(lifted))


class Coupling(nn.Module):
    """All trained modules but the LoRAs. `layers` supplies Linear and Conv2d, so a host can manage their memory."""

    def __init__(self, architecture: Architecture, layers: Any = nn) -> None:
        super().__init__()
        self.architecture = architecture
        self.fusion: Any = nn.ModuleDict()  # each is a WindowedAttention by site
        self.pam: Any = nn.ModuleDict()
        self.caa: Any = nn.ModuleDict()
        for name, site in architecture.sites.items():
            if "fusion" in architecture.parts and site.control_width:
                self.fusion[name] = WindowedAttention(site.width, site.control_width, layers, pulls=False)
            for part in ("pam", "caa"):
                if part in architecture.parts:
                    getattr(self, part)[name] = WindowedAttention(site.width, site.width, layers, pulls=True)
        self.clean = CleanFeatures(layers) if self.pam or self.caa else None

    @classmethod
    def fresh(cls, architecture: Architecture) -> "Coupling":
        coupling = cls(architecture)
        for module in coupling.modules():
            if isinstance(module, WindowedAttention):
                module.initialise()
        return coupling
