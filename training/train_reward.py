"""Fine-tune stage 3's weights on how well their views agree, by GRPO, DDPO or Diffusion-DPO."""

import argparse
import math
from dataclasses import fields, replace
from pathlib import Path

from streetdiff_core.errors import InputError

from .branches import Branches
from .configs import parse_with_configs
from .loop import Run, sole_run, train
from .pretrained import CLIP, TextMatcher
from .rewards import METHODS, TUNED, RewardJob, Tuning
from .scenes import Scenes
from .script import script
from .train_streetdiff import add_base_options, load_base

HELP = {
    "method": ", ".join(METHODS),
    "tune": f"{TUNED[0]}: how hard each module pulls. {TUNED[1]}: all modules and the view LoRA, at a far lower --rate",
    "group": "samples of one scene that are compared",
    "at_once": "of those; fewer need less memory",
    "rollout_steps": "denoising steps of each sample",
    "trained_steps": "of those",
    "explore_from": "the share of the steps that lay the picture out, before samples may differ",
    "cfg": "guidance in the rollouts; 0 is the model's usual",
    "geometric_weight": "for each decibel of overlap",
    "detail_floor": "start: keep stage 3's detail. real: gain overlap or detail alike, up to the real views'",
    "semantic_weight": "for each point of CLIP score; 0 loads no CLIP",
    "kl_weight": "beta in equation 6",
    "clip_range": "epsilon in equation 6",
    "dpo_beta": "Diffusion-DPO's",
}


def parser() -> argparse.ArgumentParser:
    parser = Run.parser(__doc__, steps=200, rate=0.03)
    parser.add_argument("--start", type=Path, required=True, help="the --out folder of stage 3")
    parser.add_argument("--clip", default=CLIP, help="a CLIP model, or for the mini the `words` of train_judges")
    add_base_options(parser)
    for name, default in vars(Tuning()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default, help=HELP[name])
    return parser


def prepare(args: argparse.Namespace) -> tuple[RewardJob, Run]:
    tuning, run = Tuning(**{field.name: getattr(args, field.name) for field in fields(Tuning)}), Run.of(args)
    if args.out.resolve() == args.start.resolve():
        raise InputError("--out is the folder of --start, whose weights would be lost. Choose another.")
    parts, controls = load_base(args)
    branches, reference = Branches(parts, args.start), Branches(parts, args.start)
    if not branches.coupling.pam:
        raise InputError(f"--start: {args.start} has no PAM. Name the folder of stage 3.")
    if args.gradient_checkpointing:
        branches.checkpoint_gradients()
    matcher = TextMatcher(args.clip) if tuning.semantic_weight else None
    job = RewardJob(tuning, branches, reference, Scenes(args.data, parts, args.size, args.contours), controls, matcher)
    # A checkpoint holds no rollout, so it must fall between two.
    return job, replace(run, save_every=math.lcm(run.save_every, tuning.passes))


@script
def main() -> None:
    args = parse_with_configs(parser(), stage="reward")
    with sole_run(args.out):
        job, run = prepare(args)
        if train(job, run):
            job.finished().save(run.out)


if __name__ == "__main__":
    main()
