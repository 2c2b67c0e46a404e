"""Score folders of results, and write scores.json and index.html. A model named `none` leaves its measures out."""

import argparse
import json
import math
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from streetdiff_core.diffusers_backend.models import load_model
from streetdiff_core.errors import InputError, require_range
from streetdiff_core.files import write_text
from streetdiff_core.formats.folders import replacing
from streetdiff_core.pictures import to_image

from .evaluation.distributions import PUBLISHED, Inception
from .evaluation.results import Result, read_results
from .evaluation.scores import MEASURES, Judges, Tally
from .pages import page
from .pretrained import CLIP, DINO, ONEFORMER, Embedder, Segmenter, TextMatcher
from .script import script

SCORES, PAGE = "scores.json", "index.html"
SCORES_VERSION = 1
MOST_SHOWN = 12
MODELS = ("dino", "inception", "clip", "segmenter", "model")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("results", type=Path, nargs="+", help="folders of panoramas, or of folders of views")
    add("--reference", type=Path, help="real pictures in any such folder, or a data set, whose test scenes are used")
    add("--out", type=Path, required=True)
    add("--overwrite", action="store_true", help="replace earlier scores")
    add("--size", type=int, default=0, metavar="PX", help="at which views are scored (default: the first result's)")
    add("--dino", default=DINO)
    add("--inception", default=PUBLISHED, help="a file of torch-fidelity's weights (default: download them)")
    add("--clip", default=CLIP, help="for the mini, the `words` of train_judges")
    add("--segmenter", default=ONEFORMER, help="for the mini, the `segmenter` of train_judges")
    add("--model", default="none", help="whose autoencoder gives the ceiling: `mini`, a checkpoint, folder or hub id")
    return parser


def _judges(args: argparse.Namespace, samples: Sequence[Result]) -> Judges:
    def loaded(load: Callable[[str], Any], name: str, is_needed: object = True) -> Any:
        return load(name) if is_needed and name != "none" else None

    return Judges(
        loaded(Embedder, args.dino, args.reference),
        loaded(Inception, args.inception),
        loaded(TextMatcher, args.clip, any(result.prompt for result in samples)),
        loaded(Segmenter, args.segmenter, any(result.labels for result in samples)),
        loaded(lambda name: load_model(None if name == "mini" else name), args.model, args.reference),
    )


def _first(folder: Path, count: int) -> list[Result]:
    if not (results := list(islice(read_results(folder), count))):
        raise InputError(f"{folder} holds no pictures. Name a folder of panoramas, or of folders of views.")
    return results


def _shown(result: Result) -> tuple[Result, list[Any]]:
    return result, [to_image(p) for p in (result.panorama, *result.views[:8]) if p is not None]


@torch.inference_mode()
def write_scores(args: argparse.Namespace, out: Path) -> None:
    short = [folder.resolve().name for folder in args.results]
    folders = dict(zip(short if len(set(short)) == len(short) else map(str, args.results), args.results, strict=True))
    samples = {name: _first(folder, MOST_SHOWN) for name, folder in folders.items()}
    if args.reference:
        _first(args.reference, 1)
    everything = [result for results in samples.values() for result in results]
    size, judges = args.size or round(math.sqrt(everything[0].views[0][0].numel())), _judges(args, everything)

    def tally(folder: Path, **options: bool) -> Tally:
        return Tally(tqdm(read_results(folder), folder.name, unit=" results"), judges, size, **options)

    reference = args.reference and tally(args.reference, is_reference=True)
    scores = {name: tally(folder).scores(reference) for name, folder in folders.items()}
    own = {"reference": reference.scores(None) if reference else None, "size": size}
    models = {
        name: Path(value).name if Path(value).exists() else value for name in MODELS for value in [vars(args)[name]]
    }
    document = {"streetdiff_scores_version": SCORES_VERSION, "scores": scores, **own, "models": models}
    write_text(out / SCORES, json.dumps(document, indent=2, allow_nan=False) + "\n")
    shown = {name: list(map(_shown, results)) for name, results in samples.items()}
    values = {"scores": scores, "measures": MEASURES, "reference": args.reference and args.reference.resolve().name}
    write_text(out / PAGE, page("scores.html", shown=shown, **values))


@script
def main() -> None:
    args = parser().parse_args()
    require_range("--size", args.size, 0, 4096)
    with replacing(args.out, lambda folder: (folder / SCORES, folder / PAGE), overwrite=args.overwrite) as staging:
        write_scores(args, staging)
    print(args.out / PAGE)


if __name__ == "__main__":
    main()
