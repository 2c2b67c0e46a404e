"""How well the trained mini's raw views agree on unseen plans, with controls for where the gain comes from."""

import argparse
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from tqdm import trange

from streetdiff_core.attention.correspondence import Correspondence
from streetdiff_core.attention.windows import Grid
from streetdiff_core.diffusers_backend.models import load_model
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.metrics.consistency import detail, edge_match, overlap_psnr
from streetdiff_core.mini.architecture import BUNDLED_STAGES
from streetdiff_core.pictures import write_picture
from streetdiff_core.sampling.joint import Ensemble
from streetdiff_core.sampling.panorama import panorama_grid
from training.branches import Branches

from .streets import UnseenStreet

UNCOUPLED, FULL, CEILING = "Uncoupled", "PAM Sampler", "Ceiling"


class TurnedCorrespondence(Correspondence):
    """The cells of every `step`th view look for their partners behind them."""

    def __init__(self, ensemble: Ensemble, step: int) -> None:
        super().__init__(ensemble.cameras, ensemble.sphere)
        self.step = step

    def rays(self, grid: Grid) -> Tensor:
        rays = super().rays(grid)
        rays[:: self.step, ..., :2] *= -1
        return rays


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", type=int, default=32)
    parser.add_argument("--weights", type=Path, default=BUNDLED_STAGES, help="stage 3's folder (default: bundled)")
    parser.add_argument("--sheet", type=Path, help="save the PAM Sampler's views in this picture")
    args = parser.parse_args()
    mini = load_model(None)
    branches, rig, band = Branches(mini, args.weights), ring(mini.family.view_size), panorama_grid(mini.family)
    both, turned, halved, lone = (Ensemble(mini.family, rig, sphere) for sphere in (band, band, band, None))
    turned.correspondence, halved.correspondence = TurnedCorrespondence(both, 1), TurnedCorrespondence(both, 2)

    scores: dict[str, list[tuple[float, float, float]]] = {}
    sheet = []
    for seed in trange(args.plans):
        street = UnseenStreet(mini, seed)
        results = {
            UNCOUPLED: street.uncoupled_views(),
            "Shared noise alone": street.jointly(branches, lone, strength=0).views,
            "Correspondence turned by 180°": street.jointly(branches, turned).views,
            "The same in every other view": street.jointly(branches, halved).views,
            "Multi-View Sampler with weights": street.jointly(branches, lone).views,
            FULL: street.jointly(branches, both).views,
            CEILING: street.true_views(),
        }
        for name, views in results.items():
            sharpness = detail(views, rig) / detail(results[UNCOUPLED], rig)
            scores.setdefault(name, []).append(
                (overlap_psnr(views, rig), sharpness, edge_match(views, results[CEILING]))
            )
        sheet.append(torch.cat(results[FULL], 2))

    lowest, highest = (fmean(score[0] for score in scores[name]) for name in (UNCOUPLED, CEILING))
    print("| Views | Overlap PSNR: mean (range) | Gap closed | Detail | Edge match |\n|---|---|---|---|---|")
    for name, rows in scores.items():
        overlaps, details, matches = zip(*rows, strict=True)
        overlap = f"{fmean(overlaps):.1f} dB ({min(overlaps):.1f} to {max(overlaps):.1f})"
        closed = (fmean(overlaps) - lowest) / (highest - lowest)
        print(f"| {name} | {overlap} | {closed:.0%} | {fmean(details):.0%} | {fmean(matches):.2f} |")
    if args.sheet:
        write_picture(torch.cat(sheet, 1), args.sheet)


if __name__ == "__main__":
    main()
