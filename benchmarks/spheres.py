"""The poles, the wrap and the cube edges of the mini's full spheres, on plans that it was not trained on."""

import argparse
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d
from tqdm import trange

from streetdiff_core.diffusers_backend.models import Parts, load_model
from streetdiff_core.formats.cubemaps import cube_faces
from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import poles, sphere
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.jobs.street import WholeStreet, paint_street
from streetdiff_core.mesh.faces import Surface
from streetdiff_core.metrics.consistency import cube_edge_ratios, join_detail, laplacian, seam_ratio
from streetdiff_core.pictures import write_picture
from streetdiff_core.render.shading import Shader

from .streets import UnseenStreet
from .tables import print_spread

PROBE_FOV = 30


def ground_detail(panorama: Tensor, street: UnseenStreet, pitch: float) -> Tensor:
    """Laplacian RMS over the plain road in narrow views at a pitch, away from any edge. NaN if there is none."""
    size = round(panorama.shape[-1] * PROBE_FOV / 360)
    cameras = [Camera.looking(heading, pitch, PROBE_FOV, size) for heading in range(0, 360, PROBE_FOV)]
    others = torch.stack([street.scene.view(camera).surfaces != Surface.ROAD for camera in cameras]).float()
    plain = max_pool2d(others, 13, 1, 6)[:, 1:-1, 1:-1] == 0
    return laplacian(torch.cat(extract(panorama[None], cameras))).square().mean(1)[plain].mean().sqrt()


@torch.inference_mode()
def measure(mini: Parts, seed: int, width: int | None, at_once: int) -> tuple[dict[str, float], Tensor]:
    street, rig = UnseenStreet(mini, seed), sphere(mini.family.view_size)
    job = WholeStreet(structures=street.structures, seed=seed, rig=rig, refined_width=width, views_at_once=at_once)
    panorama = paint_street(street.backend(), job)[0].whole()
    figures = {"seam ratio at the wrap": seam_ratio(panorama), "detail at the wrap": join_detail(panorama)}
    figures |= {f"cube edge {k}": v for k, v in cube_edge_ratios(list(cube_faces(panorama).values())).items()}
    if not width:
        true = Shader(street.scene, street.look).picture(Sphere.of(panorama))
        for name, picture in {"painted": panorama, "rendered": true}.items():
            below, aslant = (1000 * float(ground_detail(picture, street, pitch)) for pitch in (-90, -45))
            if below > 0 and aslant > 0:
                figures |= {f"{name} road, detail straight down": below, f"{name} road, detail at 45°": aslant}
    return figures, panorama


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--width", type=int, help="refine to this width first")
    parser.add_argument("--views-at-once", type=int, default=WholeStreet.views_at_once)
    parser.add_argument("--sheet", type=Path, help="save each panorama with its views up and down in this picture")
    args = parser.parse_args()
    mini, streets, rows = load_model(None), [], []
    for seed in trange(args.seeds):
        figures, panorama = measure(mini, seed, args.width, args.views_at_once)
        streets.append(figures)
        rows.append(torch.cat(extract(panorama[None], [Sphere(512, 256), *poles(256).cameras]), 3)[0])
    print_spread(streets)
    if args.sheet:
        write_picture(torch.cat(rows, 1), args.sheet)


if __name__ == "__main__":
    main()
