"""A camera's LoRA on the mini: it must learn a bonnet that only its token calls up."""

import argparse
from pathlib import Path

import torch
from torch import Tensor

from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.diffusers_backend.models import Parts, load_model
from streetdiff_core.geometry.filters import cell_centres
from streetdiff_core.geometry.rigs import Rig, car
from streetdiff_core.jobs.independent import IndependentViews, paint_independently
from streetdiff_core.pictures import write_picture
from streetdiff_core.render.shading import Shader
from training import train_camera
from training.loop import Run, train
from training.render_streets import FIRST_SEED

from .streets import UnseenStreet

WIDTH, HEIGHT, STEPS = 160, 96, 1000
FRONT = car().cameras[0].resized(WIDTH, HEIGHT)
BONNET = ((cell_centres(HEIGHT, WIDTH) - torch.tensor([0, 1.3])) / torch.tensor([1.1, 0.65])).norm(dim=-1) < 1
RED = torch.tensor([0.7, 0.1, 0.1])[:, None, None]


def sampled(parts: Parts, street: UnseenStreet, token: str, seed: int = 0) -> Tensor:
    positive = street.texts[0].joined(parts.encode_text(token)) if token else street.texts[0]
    backend = DiffusersBackend(parts, positive, street.texts[1], 25, parts.family.cfg)
    job = IndependentViews(structures=street.structures, seed=street.seed + 1000 * seed, rig=Rig((FRONT,)))
    return paint_independently(backend, job)[0].views[0]


def photo(street: UnseenStreet) -> Tensor:
    return RED.where(BONNET, Shader(street.scene, street.look).picture(FRONT))


def adapted(mini: Parts, out: Path, steps: int = STEPS) -> Parts:
    """The mini under the camera's LoRA, which is trained in `out` unless it is there already."""
    for number in range(100):
        street = UnseenStreet(mini, FIRST_SEED + number, turned=False)
        write_picture(photo(street), out / f"photos/{number}.png")
    options = ["--data", out / "photos", "--out", out, "--steps", steps, "--rate", 3e-3, "--priors", 30]
    settings = train_camera.parser().parse_args(list(map(str, [*options, "--width", WIDTH, "--height", HEIGHT])))
    torch.manual_seed(0)
    train(job := train_camera.Adaptation(mini, settings), Run.of(settings))
    return job.parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="for the pictures, the run and sheet.png")
    parser.add_argument("--steps", type=int, default=STEPS)
    args, mini = parser.parse_args(), load_model(None)
    tuned = adapted(mini, args.out, args.steps)
    variants = {
        "No LoRA, with the token": (mini, "cam0"),
        "LoRA, no token": (tuned, ""),
        "LoRA and token": (tuned, "cam0"),
    }
    with torch.no_grad():
        streets = [UnseenStreet(mini, seed, turned=False) for seed in range(8)]
        rows = {
            name: torch.stack([sampled(parts, s, token) for s in streets]) for name, (parts, token) in variants.items()
        }
    print("| Model | Share of the bonnet that is red |\n|---|---|")
    for name, views in rows.items():
        print(f"| {name} | {((views - RED).abs().amax(1) < 0.2)[:, BONNET].float().mean():.0%} |")
    write_picture(torch.cat([torch.cat(list(views), 2) for views in rows.values()], 1), args.out / "sheet.png")


if __name__ == "__main__":
    main()
