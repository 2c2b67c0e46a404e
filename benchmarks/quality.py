"""Seams, detail and agreement of the mini's streets, on plans that it was not trained on."""

import argparse
from pathlib import Path

import torch
from torch import Tensor
from tqdm import trange

from streetdiff_core.diffusers_backend.models import Parts, load_model
from streetdiff_core.geometry.stitching import stitch_scene
from streetdiff_core.jobs.draft import Draft, sample_draft
from streetdiff_core.jobs.views import Views, paint_views
from streetdiff_core.metrics.consistency import detail, join_detail, overlap_psnr, seam_ratio
from streetdiff_core.pictures import write_picture

from .streets import UnseenStreet
from .tables import print_spread

VIEW_EDGES = range(0, 360, 45)
JOINS = [edge + 22.5 for edge in VIEW_EDGES]  # where the stitch passes from one view to the next


@torch.inference_mode()
def measure(mini: Parts, seed: int) -> tuple[dict[str, float], Tensor]:
    """The figures and the stitched panorama (3, H, W) of one street, at default settings."""
    unseen = UnseenStreet(mini, seed)
    rig, structures = unseen.rig, unseen.structures
    draft = sample_draft(unseen.backend(), Draft(structures=structures, seed=seed))
    (street,) = paint_views(unseen.backend(), Views(structures=structures, seed=seed, rig=rig, panoramas=draft))
    panorama, alone, true_views = stitch_scene(street.views, rig), unseen.uncoupled_views(), unseen.true_views()

    figures = {}
    places = (
        ("the Pano Branch's wrap", draft[0], [180]),
        ("the wrap", panorama, [180]),
        ("the eight joins", panorama, JOINS),
        ("the views' edges", panorama, VIEW_EDGES),
    )
    for name, picture, headings in places:
        figures[f"seam ratio at {name}"] = seam_ratio(picture, headings)
        figures[f"detail at {name}"] = join_detail(picture, headings)
    raw_views = [street.raw_views[index] for index in range(len(rig))]
    for name, pictures in (("coupled", raw_views), ("uncoupled", alone), ("ceiling", true_views)):
        figures[f"overlap PSNR, {name}"] = overlap_psnr(pictures, rig)
    for name, pictures in (("coupled", street.views), ("ceiling", true_views)):
        figures[f"detail over uncoupled, {name}"] = detail(pictures, rig) / detail(alone, rig)
    return figures, panorama


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--model", help="a mini that you trained (default: the bundled one)")
    parser.add_argument("--sheet", type=Path, help="save all the panoramas in this picture")
    args = parser.parse_args()
    mini = load_model(args.model)
    streets, panoramas = zip(*(measure(mini, seed) for seed in trange(args.seeds)), strict=True)
    print_spread(streets)
    if args.sheet:
        write_picture(torch.cat(panoramas, 1), args.sheet)


if __name__ == "__main__":
    main()
