"""The BEV paper's Table II in miniature: boxes, then the shape refiner, then a camera's LoRA."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from streetdiff_core.diffusers_backend.models import load_model
from streetdiff_core.geometry.cameras import Lens
from streetdiff_core.geometry.rigs import Rig
from streetdiff_core.pictures import write_picture
from streetdiff_core.prompts.structure import PlanSource, Render
from streetdiff_core.render.shaping import frames_of
from streetdiff_core.sampling.blending import fill_in
from training.evaluation.results import Result
from training.evaluation.scores import Judges, Tally
from training.pretrained import DINO, Embedder, Segmenter

from .camera_lora import BONNET, FRONT, adapted, photo, sampled
from .streets import UnseenStreet
from .tables import print_seeds

COLUMNS = {"dino_distance": ".0f", "road_iou": ".3f", "vehicle_iou": ".3f"}


@dataclass(frozen=True)
class Shaped(PlanSource):
    shapes: str

    def hints(self, lenses: Sequence[Lens], scene: int, _render: Render) -> tuple[Tensor, Tensor]:
        return super().hints(lenses, scene, cache(lambda own, lens: next(frames_of(own.plan, [lens], self.shapes))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judges", type=Path, required=True, help="the --out folder of train_judges")
    parser.add_argument("--out", type=Path, required=True, help="that of benchmarks.camera_lora, or a new one")
    parser.add_argument("--plans", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=3)
    args, mini = parser.parse_args(), load_model(None)
    variants = {
        "Base diffusion": ("boxes", mini, ""),
        "+ shape refinement": ("refiner", mini, ""),
        "+ view adaptation": ("refiner", adapted(mini, args.out), "cam0"),
    }
    torch.set_grad_enabled(False)
    streets = [UnseenStreet(mini, seed, turned=False) for seed in range(args.plans)]
    truths = [street.scene.view(FRONT).labels().where(~BONNET, 0) for street in streets]
    looks, layout = Judges(Embedder(DINO)), Judges(segmenter=Segmenter(str(args.judges / "segmenter")))

    def tally(views: list[Tensor], judges: Judges) -> Tally:
        return Tally(
            (Result("", [v], Rig((FRONT,)), labels=[t]) for v, t in zip(views, truths, strict=True)), judges, 128
        )

    sheet = [list(map(photo, streets))]
    real = tally(sheet[0], looks)

    def scores(views: list[Tensor]) -> dict[str, Any]:
        """The segmenter has never seen a bonnet, so that part of every picture is painted over for it."""
        cleared = tally([fill_in(view, (~BONNET).float()) for view in views], layout).scores(None)
        return cleared | {"dino_distance": tally(views, looks).scores(real)["dino_distance"]}

    rows = {"Renders": [scores(sheet[0])]}
    for name, (shapes, parts, token) in variants.items():
        for street in streets:
            street.structures = [
                replace(s, source=Shaped(street.scene, s.source.kind, shapes)) for s in street.structures
            ]
        runs = [[sampled(parts, street, token, seed) for street in streets] for seed in range(args.seeds)]
        rows[name] = list(map(scores, runs))
        sheet.append(runs[0])
    print_seeds(rows, COLUMNS)
    write_picture(torch.cat([torch.cat(views[:8], 2) for views in sheet], 1), args.out / "ablations.png")


if __name__ == "__main__":
    main()
