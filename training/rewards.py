"""Consistency-reward fine-tuning (section III-F): three objectives over the same rollouts and rewards."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from streetdiff_core.attention.modules import LEVEL_WAVES
from streetdiff_core.errors import require_choice, require_finite, require_range
from streetdiff_core.geometry.rigs import Rig
from streetdiff_core.metrics.consistency import at_real_detail, detail, overlap_psnr
from streetdiff_core.prompts.structure import PLAN_STRENGTHS, hints_for

from .branches import Branches
from .divergence import LOWER_RATE, WIDER_PRECISION
from .draws import GOLDEN_RATIO, pass_sigma
from .policy import Brief, Move, Policy, State, log_probability, roll_out
from .pretrained import TextMatcher
from .scenes import Scenes
from .stages import batch_text, structures_of

METHODS = ("grpo", "ddpo", "dpo")
TUNED = ("gains", "weights")
FLOOR_STEEPNESS = {"start": 2.0, "real": 1.0}
QUIET_STEPS = 2  # the last adds no noise, and the one before so little that rounding would pass for an action
MOST_ADVANTAGE = 5.0
LEAST_SPREAD = 1e-4  # of rewards; a group that differs by less teaches little


@dataclass(frozen=True)
class Tuning:
    method: str = "grpo"
    tune: str = "gains"
    group: int = 8
    at_once: int = 8
    rollout_steps: int = 10
    trained_steps: int = 2
    explore_from: float = 0.4
    cfg: float = 0.0
    geometric_weight: float = 1.0
    detail_floor: str = "real"
    semantic_weight: float = 0.1
    kl_weight: float = 0.002
    clip_range: float = 1e-4
    dpo_beta: float = 5000.0

    def __post_init__(self) -> None:
        require_choice("--method", self.method, METHODS)
        require_choice("--tune", self.tune, TUNED)
        require_choice("--detail-floor", self.detail_floor, FLOOR_STEEPNESS)
        require_range("--group", self.group, 2, 1024)
        require_range("--at-once", self.at_once, 1, 1024)
        require_range("--rollout-steps", self.rollout_steps, 1 + QUIET_STEPS, 100)
        require_range("--trained-steps", self.trained_steps, 1, self.rollout_steps - QUIET_STEPS)
        require_range("--explore-from", self.explore_from, 0, 1)

    @property
    def chunks(self) -> tuple[Tensor, ...]:
        return torch.arange(self.group).split(self.at_once)

    def explored(self, rollout: int) -> range:
        """A few steps that move along from one rollout to the next; for DDPO, all that may explore."""
        if self.method == "ddpo":
            return range(self.rollout_steps - QUIET_STEPS)
        latest = self.rollout_steps - QUIET_STEPS - self.trained_steps
        starts = range(min(latest, round(self.explore_from * self.rollout_steps)), latest + 1)
        first = starts[int((rollout + 1) * GOLDEN_RATIO % 1 * len(starts))]
        return range(first, first + self.trained_steps)

    @property
    def passes(self) -> int:
        """For each rollout."""
        return len(self.chunks) * self.trained_steps


def geometric_reward(views: Sequence[Tensor], rig: Rig, floor: float, steepness: float = 1) -> float:
    """Overlap PSNR, less what detail under the floor costs. At a steepness of 1, lost contrast wins just nothing."""
    return at_real_detail(overlap_psnr(views, rig), (detail(views, rig) / max(floor, 1e-9)) ** steepness)


def advantages(rewards: Tensor) -> Tensor:
    return ((rewards - rewards.mean()) / (rewards.std() + LEAST_SPREAD)).clamp(-MOST_ADVANTAGE, MOST_ADVANTAGE)


def clipped_loss(ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """The first term of equation 6."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip_range, 1 + clip_range) * advantage).mean()


def preference_loss(winners: Tensor, losers: Tensor, beta: float) -> Tensor:
    """Diffusion-DPO (Wallace et al., 2024), from each side's error less the reference's."""
    return -logsigmoid(-beta / 2 * (winners - losers)).mean()


class Gains(nn.Module):
    """Nine numbers for each PAM and CAA module: a scale for its pull, and a shift of all its gates by noise level."""

    def __init__(self, branches: Branches) -> None:
        super().__init__()
        self.tuned = [*branches.coupling.pam.values(), *branches.coupling.caa.values()]
        self.weight = nn.Parameter(torch.zeros(len(self.tuned), 1 + LEVEL_WAVES))
        self.hooks = [
            layer.register_forward_hook(partial(hook, index))
            for index, module in enumerate(self.tuned)
            for layer, hook in ((module.output, self._scaled), (module.gate, self._shifted))
        ]

    def _scaled(self, index: int, _layer: nn.Module, _inputs: tuple[Tensor], pull: Tensor) -> Tensor:
        return pull + pull * self.weight[index, 0]

    def _shifted(self, index: int, _layer: nn.Module, waves: tuple[Tensor], gates: Tensor) -> Tensor:
        return gates + (self.weight[index, 1:] * waves[0]).sum().to(gates)

    @torch.no_grad()
    def merge(self) -> None:
        for module, own in zip(self.tuned, self.weight, strict=True):
            module.output.weight *= 1 + own[0]
            module.gate.weight += own[1:]
        for hook in self.hooks:
            hook.remove()


@dataclass(frozen=True)
class Group:
    brief: Brief
    finished: State
    moves: list[Move]
    rewards: Tensor  # (G,)


class RewardJob(nn.Module):
    """A pass trains a chunk of a group at one step. The first pass of each group rolls it out."""

    def __init__(
        self,
        tuning: Tuning,
        branches: Branches,
        reference: Branches,
        scenes: Scenes,
        controls: Mapping[str, Any],
        matcher: TextMatcher | None,
    ) -> None:
        super().__init__()
        self.tuning, self.scenes, self.controls, self.matcher = tuning, scenes, controls, matcher
        self.policy, self.reference = Policy(branches, scenes.ensemble), Policy(reference, scenes.ensemble)
        self.group: Group | None = None
        self.figures: dict[str, float] = {}
        reference.trainable(lambda *_: False)
        self.trained = branches.trainable(lambda kind, _: tuning.tune == "weights" and kind != "panorama")
        self.gains = Gains(branches) if tuning.tune == "gains" else None

    def forward(self, number: int) -> Tensor:
        rollout, within = divmod(number, self.tuning.passes)
        if self.group is None or within == 0:
            self.group = self._rolled_out(rollout)
        chunk, move = divmod(within, self.tuning.trained_steps)
        if self.tuning.method == "dpo":
            return self._preference(self.group, chunk, number)
        return self._policy_gradient(self.group, self.group.moves[move], self.tuning.chunks[chunk])

    def finished(self) -> Branches:
        if self.gains:
            self.gains.merge()
        return self.policy.branches

    @torch.no_grad()
    def _rolled_out(self, number: int) -> Group:
        tuning, parts, rng = self.tuning, self.policy.branches.views, random.Random(torch.initial_seed())
        scene = rng.randrange(len(self.scenes))
        captions, structures = (
            self.scenes.captions(scene),
            structures_of(self.scenes, scene, self.controls, PLAN_STRENGTHS),
        )
        hints = [hints_for(structures, lenses, 0) for lenses in self.scenes.ensemble.branches]
        texts = batch_text(parts, captions[:1]), batch_text(parts, captions[1:])
        brief, shared = (
            Brief(hints, texts, parts.encode_text(""), tuning.cfg or parts.family.cfg),
            tuning.method != "ddpo",
        )
        course = brief, parts.sigmas(tuning.rollout_steps), tuning.explored(number)
        if tuning.detail_floor == "real":
            standard = self.scenes.latents(scene).views
        else:
            with torch.random.fork_rng(devices=()):
                standard = roll_out(self.reference, *course, [torch.arange(1)], shared=shared)[0].views[0]
        finished, moves = roll_out(self.policy, *course, tuning.chunks, shared=shared)
        rewards = self._rewards(finished, standard, captions[1:])
        return Group(brief, finished, rng.sample(moves, tuning.trained_steps), rewards)

    def _rewards(self, finished: State, standard: Tensor, captions: Sequence[str]) -> Tensor:
        """On raw views: decibels of overlap above the detail of the `standard` latents, and points of text score."""
        tuning, rig = self.tuning, self.scenes.rig
        with torch.autocast("cpu", enabled=False), torch.autocast(finished.views.device.type, enabled=False):
            members, floor = list(map(self._decoded, finished.views)), detail(self._decoded(standard), rig)
            steepness = FLOOR_STEEPNESS[tuning.detail_floor]
            geometric = torch.tensor([geometric_reward(views, rig, floor, steepness) for views in members])
            semantic = torch.tensor([self.matcher.scores(v, captions).mean() if self.matcher else 0.0 for v in members])
        self.figures |= {"geometric reward": float(geometric.mean()), "semantic reward": float(semantic.mean())}
        rewards = tuning.geometric_weight * geometric + tuning.semantic_weight * semantic
        return require_finite(rewards, "The reward", "Check --clip, and that the cameras in --data overlap")

    def _decoded(self, latents: Tensor) -> list[Tensor]:
        pictures = self.policy.branches.views.decode(latents)
        require_finite(pictures, "A sampled picture", f"{LOWER_RATE}. In fp16: {WIDER_PRECISION}")
        return list((pictures / 2 + 0.5).clamp(0, 1).cpu())

    def _policy_gradient(self, group: Group, move: Move, members: Tensor) -> Tensor:
        """Equation 6. DDPO has no KL term."""
        tuning, action, mean = self.tuning, move.action[members], move.mean(self.policy, group.brief, members)
        old_mean = move.old_mean if len(move.old_mean) == 1 else move.old_mean[members]
        ratio = (
            log_probability(action, mean, move.deviation) - log_probability(action, old_mean, move.deviation)
        ).exp()
        loss = clipped_loss(ratio, advantages(group.rewards)[members].to(ratio), tuning.clip_range)
        off = ratio.detach() - 1
        self.figures |= {
            "largest change of the ratio": float(off.abs().max()),
            "clipped above": float((off > tuning.clip_range).float().mean()),
            "clipped below": float((off < -tuning.clip_range).float().mean()),
        }
        if tuning.method == "ddpo" or not tuning.kl_weight:
            return loss
        with torch.no_grad():
            anchor = move.mean(self.reference, group.brief, members)
        divergence = ((mean - anchor) / move.deviation).square().mean() / 2
        self.figures["KL"] = float(divergence.detach())
        return loss + tuning.kl_weight * divergence

    def _preference(self, group: Group, chunk: int, number: int) -> Tensor:
        """The best against the worst, the second best against the second worst and so on, under one draw of noise."""
        order, parts = group.rewards.argsort(descending=True), self.policy.branches.views
        ranks = (self.tuning.chunks[chunk] // 2).unique() % (len(order) // 2)
        clean, sigma = group.finished.members(torch.cat([order[ranks], order[-1 - ranks]])), pass_sigma(parts, number)
        noisy, brief = clean.plus(self.policy.noise(1), float(sigma)), replace(group.brief, cfg=1)

        def errors(policy: Policy) -> Tensor:
            missed = (policy.estimate(noisy, sigma, brief).views - clean.views) / parts.clean_per_prediction(sigma)
            return missed.square().flatten(1).mean(1)

        with torch.no_grad():
            before = errors(self.reference)
        winners, losers = (errors(self.policy) - before).chunk(2)
        self.figures["pairs in order"] = float((winners < losers).float().mean())
        return preference_loss(winners, losers, self.tuning.dpo_beta)
