"""StreetDiff's ablations on the mini. Every variant starts from the bundled base and gets the same number of steps."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

from streetdiff_core.attention.correspondence import Correspondence
from streetdiff_core.attention.windows import Grid, Windows
from streetdiff_core.diffusers_backend.models import load_model
from streetdiff_core.geometry.projection import extract
from streetdiff_core.metrics.consistency import detail, edge_match, overlap_psnr
from streetdiff_core.pictures import write_picture
from streetdiff_core.sampling.joint import Ensemble
from training import train_streetdiff
from training.configs import parse_with_configs
from training.input_fusion import MODES, InputFusion
from training.loop import PRECISIONS, Run, train
from training.stages import StageJob

from .streets import UnseenStreet


@dataclass(frozen=True)
class Variant:
    stages: tuple[tuple[str, int], ...]  # with the quarters of the budget that each gets
    fusion: str = "attention"
    is_naive: bool = False


THREE_STAGES, END_TO_END = (("1", 1), ("2", 1), ("3", 2)), (("end-to-end", 4),)
VARIANTS = {
    "Panorama only": Variant((("1", 4),)),
    "Views only": Variant((("1", 1), ("2", 3))),
    "Both, three stages": Variant(THREE_STAGES),
    "Both, three stages, global attention for PAM": Variant(THREE_STAGES, is_naive=True),
    "Both, end to end": Variant(END_TO_END),
    "Both, end to end, ControlNet without attention": Variant(END_TO_END, "stock"),
    "Both, end to end, Concatenation": Variant(END_TO_END, "concatenation"),
    "Both, end to end, Add": Variant(END_TO_END, "add"),
}


class GlobalCorrespondence(Correspondence):
    """Every cell sees the whole panorama, with no geometry."""

    def to_panorama(self, grid: Grid, source: Grid, radius: int | None) -> Windows:
        return Windows.whole(len(self.cameras) * grid[0] * grid[1], source[0] * source[1])


def trained(variant: Variant, common: list[object], out: Path, steps: int) -> StageJob:
    """Stages that variants share are trained once, and a second run of this script resumes."""
    name, start = variant.fusion, list[object]()
    for stage, quarters in variant.stages:
        is_naive, share = variant.is_naive and stage == "3", max(1, steps * quarters // 4)
        name += f"_{stage}{'-naive' * is_naive}x{share}"
        options = ["--preset", "mini", "--stage", stage, "--steps", share, "--out", out / name, *start, *common]
        settings = parse_with_configs(train_streetdiff.parser(), list(map(str, options)))
        job = train_streetdiff.prepare(settings, without=() if variant.fusion == "attention" else ["fusion"])
        ensemble, branches = job.scenes.ensemble, job.branches
        if is_naive:
            ensemble.correspondence = GlobalCorrespondence(ensemble.cameras, ensemble.sphere)
        if variant.fusion in MODES:
            unets = branches.views.unet, branches.panorama.unet
            job.controls = nn.ModuleDict({k: InputFusion(variant.fusion, branches.views, unets) for k in job.controls})  # type: ignore[assignment]
        train(job, Run.of(settings))
        branches.save(settings.out)
        start = ["--start", settings.out]
    return job


def sampled(variant: Variant, job: StageJob, street: UnseenStreet) -> list[Tensor]:
    last_stage, ensemble = variant.stages[-1][0], job.scenes.ensemble
    street.structures = [replace(s, control=job.controls[s.source.kind]) for s in street.structures]
    if last_stage == "2":
        ensemble = Ensemble(street.mini.family, street.rig, None)
    result = street.jointly(job.branches, ensemble)
    if last_stage == "1" and result.panorama is not None:
        return [view[0] for view in extract(result.panorama[None], street.rig.cameras)]
    return result.views


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that `render_streets --ring` wrote")
    parser.add_argument("--out", type=Path, required=True, help="for each variant's weights, and sheet.png")
    parser.add_argument("--steps", type=int, default=400, help="for each variant, over all its stages")
    parser.add_argument("--plans", type=int, default=8)
    parser.add_argument("--precision", choices=list(PRECISIONS), default="no", help="in training and sampling")
    args = parser.parse_args()
    mini = load_model(None)
    with torch.no_grad():
        streets = [UnseenStreet(mini, seed) for seed in range(args.plans)]
        truths = [street.true_views() for street in streets]
    table, sheet = ["| Variant | Overlap PSNR | Detail over true views | Edge match |", "|---|---|---|---|"], []
    for name, variant in VARIANTS.items():
        job, rig = (
            trained(variant, ["--data", args.data, "--precision", args.precision], args.out, args.steps),
            streets[0].rig,
        )
        with torch.no_grad():
            results = [sampled(variant, job, street) for street in streets]
        pairs = list(zip(results, truths, strict=True))
        overlap, match = (
            fmean(overlap_psnr(views, rig) for views in results),
            fmean(edge_match(*pair) for pair in pairs),
        )
        sharpness = fmean(detail(views, rig) / detail(truth, rig) for views, truth in pairs)
        table.append(f"| {name} | {overlap:.1f} dB | {sharpness:.0%} | {match:.2f} |")
        sheet.append(torch.cat(results[0], 2))
    print("\n".join(table))
    write_picture(torch.cat(sheet, 1), args.out / "sheet.png")


if __name__ == "__main__":
    main()
