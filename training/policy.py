"""The view branch as a policy, with the frozen panorama branch as part of its surroundings.

An exploring step is Euler-ancestral. Its noise is what sampling uses: a field that all pictures share, and a private
part in each cell. The field is taken as given, so the private part alone is the action, and its density is exact.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from streetdiff_core.attention.lockstep import Pass, Record, rows_of
from streetdiff_core.prompts.headings import Text
from streetdiff_core.prompts.structure import Hint
from streetdiff_core.sampling.joint import Ensemble
from streetdiff_core.sampling.shared_noise import PRIVATE

from .branches import Branches


@dataclass(frozen=True)
class State:
    """The latents of a group. A leading 1 stands for all its members."""

    panoramas: Tensor  # (G or 1, C, H, W)
    views: Tensor  # (G or 1, N, C, h, w)

    def members(self, chosen: Tensor) -> "State":
        return State(*(x if len(x) == 1 else x[chosen] for x in (self.panoramas, self.views)))

    def plus(self, other: "State", scale: float) -> "State":
        return State(self.panoramas + scale * other.panoramas, self.views + scale * other.views)

    def toward(self, clean: "State", share: float) -> "State":
        """An Euler step that keeps this share of the noise."""
        return State(clean.panoramas.lerp(self.panoramas, share), clean.views.lerp(self.views, share))


@dataclass(frozen=True)
class Brief:
    """One scene's hints, prompts and negative prompt, by branch."""

    hints: Sequence[Sequence[Hint]]
    texts: Sequence[Text]
    negative: Text
    cfg: float


def _repeated(text: Text, rows: int) -> Text:
    times = rows // len(text.tokens)
    return Text(text.tokens.repeat(times, 1, 1), None if text.pooled is None else text.pooled.repeat(times, 1))


def ancestral(sigma: float, sigma_next: float) -> tuple[float, float]:
    """The level that a step first goes down to, and the deviation of the noise that it then adds."""
    up = sigma_next * math.sqrt(1 - (sigma_next / sigma) ** 2)
    return math.sqrt(sigma_next**2 - up**2), up


def log_probability(x: Tensor, mean: Tensor, deviation: float) -> Tensor:
    """(G,) of a Gaussian, as the mean over all of a member's cells."""
    return -((x - mean) / deviation).square().flatten(1).mean(1) / 2 - math.log(deviation * math.sqrt(math.tau))


@dataclass(frozen=True)
class Policy:
    branches: Branches
    ensemble: Ensemble

    def noise(self, count: int, *, private_views: bool = True) -> State:
        ensemble, device = self.ensemble, self.branches.views.unet.device
        white = torch.randn(count, 1, *ensemble.white_shape(self.branches.views.unet.config.in_channels))
        if not private_views:
            white[..., -ensemble.view_cells :] = 0
        panoramas, views = zip(*map(ensemble.unpack, ensemble.noise(white).to(device)), strict=True)
        return State(torch.cat(panoramas), torch.stack(views))

    def estimate(self, state: State, sigma: Tensor, brief: Brief) -> State:
        """The guided estimate of the clean latents."""
        wanted = self._unguided(state, sigma, brief.hints, brief.texts)
        if brief.cfg == 1:
            return wanted
        return wanted.toward(self._unguided(state, sigma, brief.hints, [brief.negative] * 2), brief.cfg)

    def _unguided(self, state: State, sigma: Tensor, hints: Sequence[Sequence[Hint]], texts: Sequence[Text]) -> State:
        def branch(number: int, x: Tensor, record: Record) -> Tensor:
            coupled = Pass(self.branches.coupling, self.ensemble.correspondence, number == 0, 1.0, sigma.to(x), record)
            tiled = [
                replace(h, pictures=h.pictures.to(x).repeat(len(x) // len(h.pictures), 1, 1, 1)) for h in hints[number]
            ]
            return self.branches.estimate(x, tiled, _repeated(texts[number], len(x)), coupled)

        record: Record = {}
        with torch.no_grad():
            panoramas = branch(0, state.panoramas, record)
        torch.clear_autocast_cache()  # or weights that were cast without a gradient would stay so
        if len(state.panoramas) < len(state.views):
            record = rows_of([(record, 0)] * len(state.views))
        return State(panoramas, branch(1, state.views.flatten(0, 1), record).view_as(state.views))


@dataclass(frozen=True)
class Move:
    """One exploring step of a group."""

    before: State
    sigma: Tensor
    kept: float  # the share of its noise that the step keeps
    deviation: float
    action: Tensor  # (G, N, C, h, w): the views after the step, less the shared field
    old_mean: Tensor

    def mean(self, policy: Policy, brief: Brief, members: Tensor) -> Tensor:
        before = self.before.members(members)
        return before.toward(policy.estimate(before, self.sigma, brief), self.kept).views


@torch.no_grad()
def roll_out(
    policy: Policy, brief: Brief, sigmas: Tensor, exploring: range, chunks: Sequence[Tensor], *, shared: bool
) -> tuple[State, list[Move]]:
    """A group's finished latents and its moves. Other steps are plain Euler steps.

    With `shared`, members differ only in their private noise, in opposite pairs: what it does to the reward whatever
    its sign then cancels. They are one sample until they first differ.
    """
    size, moves = sum(map(len, chunks)), []
    own = torch.Generator().manual_seed(int(torch.randint(2**62, ())))  # so that the rest is alike at any size
    first = policy.noise(1 if shared else size)
    state = first.plus(first, math.sqrt(1 + sigmas[0] ** 2) - 1)
    for step, (sigma, sigma_next) in enumerate(zip(sigmas, sigmas[1:].tolist(), strict=False)):
        parts = [policy.estimate(state.members(chunk), sigma, brief) for chunk in chunks[: len(state.views)]]
        panoramas = torch.cat([part.panoramas for part in parts])[: len(state.panoramas)]
        clean = State(panoramas, torch.cat([part.views for part in parts]))
        if step not in exploring:
            state = state.toward(clean, sigma_next / float(sigma))
            continue
        down, up = ancestral(float(sigma), sigma_next)
        mean, deviation = state.toward(clean, down / float(sigma)), up * math.sqrt(PRIVATE)
        private = torch.randn(size, *state.views.shape[1:], generator=own).to(state.views)
        if shared:
            private[1::2] = -private[: size - 1 : 2]
        moves.append(Move(state, sigma, down / float(sigma), deviation, mean.views + deviation * private, mean.views))
        field = policy.noise(len(state.panoramas), private_views=False)
        state = State(mean.panoramas, moves[-1].action).plus(field, up)
    return state, moves
