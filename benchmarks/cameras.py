"""How well the mini's cameras agree when their centres differ: round a car, and between two stops 5 m apart."""

import argparse
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from tqdm import trange

from streetdiff_core.diffusers_backend.models import load_model
from streetdiff_core.geometry.rigs import Rig, car
from streetdiff_core.jobs.cameras import Cameras, paint_cameras
from streetdiff_core.jobs.independent import IndependentViews, paint_independently
from streetdiff_core.metrics.consistency import detail, shared_surface_psnr
from streetdiff_core.pictures import write_picture
from streetdiff_core.render.transfer import Painted
from streetdiff_core.sampling.panorama import panorama_grid

from .streets import UnseenStreet

SPACING = 5.0


def scores(street: UnseenStreet, rig: Rig, views: list[Tensor], panorama: Tensor) -> dict[str, float]:
    painted = [Painted(street.scene.view(camera), view) for camera, view in zip(rig.cameras, views, strict=True)]
    first, second = painted[: len(rig) // 2], painted[len(rig) // 2 :]
    band = Painted(street.scene.view(panorama_grid(street.mini.family)), panorama)
    return {
        "Neighbouring cameras, dB": shared_surface_psnr(zip(first, first[1:] + first[:1], strict=True)),
        "One camera at two stops, dB": shared_surface_psnr(zip(first, second, strict=True)),
        "Camera and panorama, dB": shared_surface_psnr((view, band) for view in first),
        "Detail at the first stop": detail(views[: len(first)], Rig(rig.cameras[: len(first)])),
        "Detail at the second stop": detail(views[len(first) :], Rig(rig.cameras[len(first) :])),
    }


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", type=int, default=12)
    parser.add_argument("--sheet", type=Path, help="save both stops of every plan in this picture")
    args = parser.parse_args()
    mini = load_model(None)
    size = mini.family.native(16, 9)
    rig = Rig(tuple(camera.resized(*size) for camera in car().cameras)).along_path(2, SPACING)
    rows, sheet = [], list[Tensor]()
    for seed in trange(args.plans):
        street = UnseenStreet(mini, seed, turned=False)
        job = Cameras(structures=street.structures, seed=seed, rig=rig)
        (alone,) = paint_independently(street.backend(), job.step(IndependentViews))
        (carried,) = paint_cameras(street.backend(), job)
        independent, ours = (scores(street, rig, result.views, carried.whole()) for result in (alone, carried))
        rows.append({k: (v, ours[k]) if k.endswith("dB") else (1, ours[k] / v) for k, v in independent.items()})
        sheet += torch.cat(carried.views, 2).chunk(2, 2)
    print("| Measure | Independent | Carried |\n|---|---|---|")
    for name in rows[0]:
        print(f"| {name} | {fmean(row[name][0] for row in rows):.2f} | {fmean(row[name][1] for row in rows):.2f} |")
    if args.sheet:
        write_picture(torch.cat(sheet, 1), args.sheet)


if __name__ == "__main__":
    main()
