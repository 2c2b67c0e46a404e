"""What each preset costs in the mini's scores, on unseen plans and from the same seeds."""

import argparse
from pathlib import Path

import torch
from torch import Tensor
from tqdm import trange

from streetdiff_core.diffusers_backend.models import load_model
from streetdiff_core.geometry.stitching import stitch_scene
from streetdiff_core.jobs.views import Views, paint_views
from streetdiff_core.metrics.consistency import detail, edge_match, overlap_psnr, seam_ratio
from streetdiff_core.mini.architecture import BUNDLED_STAGES
from streetdiff_core.pictures import write_picture
from streetdiff_core.sampling.joint import Ensemble
from streetdiff_core.sampling.panorama import panorama_grid
from streetdiff_core.sampling.presets import SAMPLING_PRESETS
from streetdiff_core.sampling.views import Street360
from training.branches import Branches

from .quality import JOINS
from .streets import UnseenStreet
from .tables import print_table

REFERENCE = "fine"
FORMATS = {
    "Overlap PSNR": ".1f",
    "Detail over true views": ".1%",
    "Edge match": ".3f",
    "Seam ratio at the joins": ".2f",
}


def scores(street: Street360, unseen: UnseenStreet, true_views: list[Tensor]) -> list[float]:
    rig = unseen.rig
    return [
        overlap_psnr([street.raw_views[index] for index in range(len(rig))], rig),
        detail(street.views, rig) / detail(true_views, rig),
        edge_match(street.views, true_views),
        seam_ratio(stitch_scene(street.views, rig), JOINS),
    ]


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", type=int, default=12)
    parser.add_argument("--sheet", type=Path, help="save the panoramas in this picture, a column for each preset")
    args = parser.parse_args()
    mini, rows, sheet = load_model(None), dict[tuple[str, str], list[list[float]]](), []
    branches, band = Branches(mini, BUNDLED_STAGES), panorama_grid(mini.family)
    for seed in trange(args.plans):
        true_views, panoramas = UnseenStreet(mini, seed).true_views(), []
        for preset in SAMPLING_PRESETS:
            unseen = UnseenStreet(mini, seed, preset=preset)
            (passes,) = paint_views(unseen.backend(), Views(structures=unseen.structures, seed=seed, rig=unseen.rig))
            joint = unseen.jointly(branches, Ensemble(mini.family, unseen.rig, band))
            for sampler, street in (("Untrained", passes), ("PAM Sampler", joint)):
                rows.setdefault((sampler, preset), []).append(scores(street, unseen, true_views))
            panoramas.append(passes.whole())
        sheet.append(torch.cat(panoramas, 2))

    def cells(sampler: str, preset: str) -> list[str]:
        """Means, each with the standard error of its difference from the reference."""
        own, reference = (torch.tensor(rows[sampler, name]).T for name in (preset, REFERENCE))
        errors = (own - reference).std(1) / args.plans**0.5
        means = zip(own.mean(1).tolist(), errors.tolist(), FORMATS.values(), strict=True)
        return [f"{mean:{form}}" + f" ± {error:{form}}" * (preset != REFERENCE) for mean, error, form in means]

    print_table(["Sampler", "Preset", *FORMATS], [[*row, *cells(*row)] for row in sorted(rows, reverse=True)])
    if args.sheet:
        write_picture(torch.cat(sheet, 1), args.sheet)


if __name__ == "__main__":
    main()
