"""Train the mini's two judges on procedural streets: a small segmenter, and a classifier of time and weather.

They stand in for OneFormer and CLIP, which have never seen such pictures, and load through transformers as those do.
"""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, interpolate

from streetdiff_core.formats.folders import replacing
from streetdiff_core.render.classes import ADE20K, rgb
from streetdiff_core.render.looks import SKIES, VISIBILITY

from .data import Pictures
from .loop import Run, sole_run, train
from .script import script

CLASSES = ("sky", "building", "road", "sidewalk", "grass", "tree", "car", "van", "truck", "bus", "pole", "person")
WORDS = (*SKIES, *VISIBILITY)
SIZE = 128
IGNORED = -100
SEGMENTER = {
    "hidden_sizes": [16, 32, 64, 64], "depths": [1] * 4, "num_attention_heads": [1, 1, 2, 2], "mlp_ratios": [2] * 4,
    "strides": [2] * 4, "patch_sizes": [5, 3, 3, 3], "sr_ratios": [16, 8, 4, 2], "decoder_hidden_size": 32,
    "drop_path_rate": 0.0, "classifier_dropout_prob": 0.0,
}  # fmt: skip
CLASSIFIER = {"embedding_size": 16, "hidden_sizes": [16, 32, 64], "depths": [1] * 3, "layer_type": "basic"}


def _named(names: tuple[str, ...]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(names))}


class Judges(nn.Module):
    def __init__(self, data: Path, batch: int) -> None:
        super().__init__()
        self.pictures, self.batch = Pictures(data, ("image", "segmentation")), batch
        segmenter = transformers.SegformerConfig(**SEGMENTER, **_named(CLASSES))
        self.segmenter = transformers.SegformerForSemanticSegmentation(segmenter)
        self.words = transformers.ResNetForImageClassification(transformers.ResNetConfig(**CLASSIFIER, **_named(WORDS)))

    def read(self, _number: int, seed: int) -> tuple[Tensor, list[str]]:
        return self.pictures.draw(seed, self.batch)

    def forward(self, number: int) -> Tensor:
        layers, captions = self.read(number, torch.initial_seed())
        images, colours = layers.to(self.words.device)
        soft = interpolate(images, scale_factor=0.5, mode="area")  # as the mini paints
        images = 2 * images.lerp(interpolate(soft, images.shape[2:], mode="bilinear"), float(torch.rand(()))) - 1
        logits = self.segmenter(images).logits.float()
        palette = rgb(*(ADE20K[name] for name in CLASSES)).to(colours)[:, :, None, None]
        gap, labels = (colours[:, None, :, ::2, ::2] - palette).abs().amax(2).min(1)
        said = torch.tensor([[word in caption.split(", ") for word in WORDS] for caption in captions]).to(logits)
        heard = self.words(images).logits.float()
        return cross_entropy(logits, labels.where(gap < 0.01, IGNORED)) + binary_cross_entropy_with_logits(heard, said)

    def save(self, folder: Path) -> None:
        scaling = {"size": {"height": SIZE, "width": SIZE}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
        for name, model in {"segmenter": self.segmenter, "words": self.words}.items():
            with replacing(folder / name, lambda _: (), overwrite=True) as staging:
                model.to(memory_format=torch.contiguous_format).save_pretrained(staging)
                transformers.SegformerImageProcessor(**scaling).save_pretrained(staging)


@script
def main() -> None:
    args = Run.parser(__doc__, steps=1500, batch=12, rate=4e-3).parse_args()
    with sole_run(args.out):
        run = Run.of(args)
        torch.manual_seed(run.seed)
        if train(job := Judges(args.data, run.batch), run):
            job.save(run.out)


if __name__ == "__main__":
    main()
