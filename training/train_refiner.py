"""Train the shape refiner, on procedural silhouettes or on nuScenes with model-labelled vehicles."""

import random
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from streetdiff_core.errors import require_range
from streetdiff_core.files import write_tensors
from streetdiff_core.render.refiner import VERSION, VERSION_KEY, Refiner

from .loop import Run, sole_run, train
from .render_streets import FIRST_SEED
from .script import script
from .silhouettes import Pair, PseudoLabelled, procedural_pair

SEGMENTER = "nvidia/segformer-b2-finetuned-ade-512-512"


class Carving(nn.Module):
    def __init__(self, make_pair: Callable[[int], Pair], pairs: int, batch: int) -> None:
        super().__init__()
        self.refiner, self.make_pair, self.pairs, self.batch = Refiner(), make_pair, pairs, batch
        self.known: dict[int, Pair] = {}

    def pair(self, number: int) -> Pair:
        if number not in self.known:
            with torch.autocast("cpu", enabled=False):
                features, mask = self.make_pair(FIRST_SEED + number)
            self.known[number] = features.half(), mask
        features, mask = self.known[number]
        return features.float(), mask.float()

    def read(self, _number: int, seed: int) -> list[Pair]:
        return list(map(self.pair, random.Random(seed).choices(range(self.pairs), k=self.batch)))

    def forward(self, number: int) -> Tensor:
        pairs = self.read(number, torch.initial_seed())
        features, masks = (torch.stack(part).to(next(self.parameters()).device) for part in zip(*pairs, strict=True))
        return nn.functional.binary_cross_entropy_with_logits(self.refiner(features), masks)


@script
def main() -> None:
    parser = Run.parser(__doc__, steps=6000, rate=8e-4, batch=8, data="")
    parser.add_argument("--nuscenes", type=Path, metavar="TABLES", help="a folder such as v1.0-mini, beside `samples`")
    parser.add_argument("--segmenter", default=SEGMENTER, help="a transformers model, by hub id or folder")
    parser.add_argument("--pairs", type=int, default=4000, help="how many examples to draw; each keeps 0.2 MB")
    args = parser.parse_args()
    require_range("--pairs", args.pairs, 1, 10**6)
    with sole_run(args.out):
        run = Run.of(args)
        make_pair = PseudoLabelled(args.nuscenes, args.segmenter).pair if args.nuscenes else procedural_pair
        torch.manual_seed(run.seed)
        if train(job := Carving(make_pair, args.pairs, run.batch), run):
            weights = {name: weight.half() for name, weight in job.refiner.state_dict().items()}
            labels = f"model-labelled by {Path(args.segmenter).name}" if args.nuscenes else "procedural"
            write_tensors(weights, {VERSION_KEY: str(VERSION), "labels": labels}, run.out / "refiner.safetensors")


if __name__ == "__main__":
    main()
