"""One UNet call of either branch, as both backends see it. The panorama goes first; the views then attend to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor

from .correspondence import Correspondence
from .modules import CLEAN, Coupling, level_waves
from .windows import Grid


@dataclass(frozen=True)
class Offer:
    """The panorama's keys and values (prompts, cells, D) at one site."""

    keys: Tensor
    values: Tensor
    grid: Grid


Record = dict[str, Offer]  # by site


def rows_of(records: Sequence[tuple[Record, int]]) -> Record:
    """One record made of the given row of each, for views whose prompts are batched unlike the panorama's."""
    return {
        site: Offer(
            torch.stack([record[site].keys[row] for record, row in records]),
            torch.stack([record[site].values[row] for record, row in records]),
            first.grid,
        )
        for site, first in records[0][0].items()
    }


@dataclass
class Pass:
    """A backend calls `at` at each site and `finish` on the result. Batches hold every picture, prompt by prompt."""

    coupling: Coupling
    correspondence: Correspondence
    is_panorama: bool
    strength: float
    sigma: Tensor  # ()
    record: Record  # the panorama fills it; if it is empty, views use no PAM

    def __post_init__(self) -> None:
        self.waves = level_waves(self.sigma)

    def at(self, site: str, features: Tensor, controls: Sequence[Tensor] = ()) -> Tensor:
        """Features (B, C, h, w) after a site's modules. `controls` are the ControlNets' outputs, fine to coarse."""
        if site not in self.coupling.architecture.sites:
            return features
        grid, tokens, where = (features.shape[2], features.shape[3]), _tokens(features), self.correspondence
        same_size = [control for control in controls if control.shape[2:] == grid]
        if same_size and site in self.coupling.fusion:
            offered = self.coupling.fusion[site].offer(_tokens(same_size[-1]).to(tokens))
            windows = where.windows(offered[0], where.in_place, grid, self.is_panorama)
            tokens = tokens + self.coupling.fusion[site](tokens, offered, windows, self.waves)
        if self.is_panorama and site in self.coupling.pam:
            keys, values = self.coupling.pam[site].offer(tokens)
            self.record[site] = Offer(keys, values, grid)
        elif not self.is_panorama and self.strength:
            tokens = self._coupled(
                site, tokens.reshape(-1, len(where.cameras) * tokens.shape[1], tokens.shape[2]), grid
            )
        return rearrange(tokens.reshape(len(features), *grid, -1), "b h w c -> b c h w")

    def _coupled(self, site: str, tokens: Tensor, grid: Grid) -> Tensor:
        """Tokens (prompts, views * cells, C) after PAM and CAA."""
        where = self.correspondence
        if offer := self.record.get(site):
            radius = self.coupling.architecture.sites[site].radius
            windows = where.windows(offer.keys, where.to_panorama, grid, offer.grid, radius)
            pull = self.coupling.pam[site](tokens, (offer.keys, offer.values), windows, self.waves)
            tokens = tokens.add(pull, alpha=self.strength)
        if site in self.coupling.caa:
            offered = self.coupling.caa[site].offer(tokens)
            windows = where.windows(offered[0], where.between_views, grid)
            tokens = tokens.add(self.coupling.caa[site](tokens, offered, windows, self.waves), alpha=self.strength)
        return tokens

    def finish(self, clean: Tensor) -> Tensor:
        """The estimate of the clean latents (B, 4, h, w), after the last site. Its say fades out with the noise."""
        if self.coupling.clean is None:
            return clean
        features = self.coupling.clean(clean)
        attended = self.at(CLEAN, features)
        if self.is_panorama:  # which only records
            return clean
        change = attended - features
        return clean + self.coupling.clean.lower(change).to(clean) * (self.sigma / (1 + self.sigma**2).sqrt())


def _tokens(features: Tensor) -> Tensor:
    return rearrange(features, "b c h w -> b (h w) c")
