"""Make a data set from a folder of panoramas. Run it again to resume, to add panoramas, or to rewrite captions."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import torch
from tqdm import tqdm

from streetdiff_core.errors import InputError, require_range
from streetdiff_core.files import write_text
from streetdiff_core.formats.folders import claimed
from streetdiff_core.formats.resuming import Settings, files_named, require_same

from .pages import page
from .preparation.choosing import Chooser, with_splits
from .preparation.duplicates import duplicate_of
from .preparation.folder import NO_CAPTIONER, Prepared
from .preparation.labels import global_caption, scene_rows
from .preparation.rewriting import Endpoint, NoAnswerError
from .preparation.sources import read_source
from .pretrained import CAPTIONER, ONEFORMER, Captioner, Segmenter, short_name
from .script import script

KEY_VARIABLE = "STREETDIFF_API_KEY"
REWRITTEN = ", rewritten by "
MOST_SHOWN = 200
MOST_FAILURES = 5  # in a row, before the endpoint counts as down


def label_all(args: argparse.Namespace, prepared: Prepared) -> None:
    if not (choices := Chooser(args.panoramas, prepared, args.size).choose()):
        return
    models = load_models(args)
    for choice in tqdm(with_splits(choices, prepared, args.test_share), "labelling", unit="scene"):
        panorama = read_source(choice.source, 8 * args.size)
        rows = scene_rows(choice.record.scene, panorama, args.size, *models)
        if choice.replaces:
            prepared.drop(choice.replaces, duplicate_of(choice.source.name))
        prepared.write(choice.record, rows)


def require_same_rewriter(prepared: Prepared, model: str) -> None:
    """The rows name it, once it has rewritten any."""
    used = {prepared.labelled_by(record).partition(REWRITTEN)[2] for record in prepared.kept} - {""}
    if used and model not in used:
        require_same(prepared.folder, Settings({"rewrite_model": min(used)}), Settings({"rewrite_model": model}))


def rewrite_all(prepared: Prepared, endpoint: Endpoint) -> None:
    failures = 0
    for record in tqdm([r for r in prepared.kept if REWRITTEN not in prepared.labelled_by(r)], unit="scene"):
        rows = prepared.read(record)
        try:
            captions = endpoint.rewritten(rows[0]["image"], [row["caption"] for row in rows[1:]])
        except NoAnswerError as error:
            prepared.note(replace(record, not_rewritten=str(error)))
            if (failures := failures + 1) == MOST_FAILURES:
                raise InputError(f"--rewrite-url keeps failing ({error}). Mend that, and run again.") from None
            continue
        for row, caption in zip(rows, [global_caption(captions), *captions], strict=True):
            row |= {"caption": caption, "labelled_by": f"{row['labelled_by']}{REWRITTEN}{endpoint.model}"}
        prepared.write(replace(record, not_rewritten=""), rows)
        failures = 0


def report(prepared: Prepared) -> None:
    kept, skipped = prepared.kept, [record for record in prepared.records.values() if record.skipped]
    unfinished, sheet = [record for record in kept if record.not_rewritten], prepared.folder / "contact-sheet.html"
    scenes = ((record, prepared.read(record)) for record in sorted(kept, key=lambda r: r.scene)[:MOST_SHOWN])
    write_text(sheet, page("contact_sheet.html", kept=len(kept), skipped=skipped, unfinished=unfinished, scenes=scenes))
    for record in skipped:
        print(f"Skipped {record.source}: {record.skipped}")
    for record in unfinished:
        print(f"Not rewritten, so run again: {record.source} ({record.not_rewritten})")
    print(f"{len(kept)} scenes, {sum(record.split == 'test' for record in kept)} of them for testing. Check {sheet}")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("panoramas", type=Path, help="a folder, which is searched to any depth")
    add("--out", type=Path, required=True)
    add("--size", type=int, default=512, metavar="PX", help="of each view: 1024 for SDXL, 128 for the mini")
    add("--test-share", type=float, default=0.05, help="of the scenes, held out for evaluation")
    add("--segmenter", default=ONEFORMER, help="a transformers model's name or folder")
    add("--captioner", default=CAPTIONER, help="likewise, or `none`")
    add("--rewrite-url", help=f"an OpenAI-compatible endpoint, which is sent each panorama and ${KEY_VARIABLE}")
    add("--rewrite-model", default="")
    add("--rewrite-timeout", type=float, default=Endpoint.timeout, metavar="SECONDS")
    return parser


def load_models(args: argparse.Namespace) -> tuple[Segmenter, Captioner | None]:
    return Segmenter(args.segmenter), None if args.captioner == NO_CAPTIONER else Captioner(args.captioner)


def _settings(args: argparse.Namespace) -> Settings:
    models = {"segmenter": args.segmenter, "captioner": args.captioner}
    options = {"size": args.size, "test_share": args.test_share} | {key: short_name(x) for key, x in models.items()}
    return Settings.of(options, {key: files_named(name) for key, name in models.items()})


@torch.inference_mode()
def prepare(args: argparse.Namespace) -> None:
    require_range("--size", args.size, 32, 2048)
    require_range("--test-share", args.test_share, 0, 1)
    if not args.panoramas.is_dir() or args.out.resolve().is_relative_to(args.panoramas.resolve()):
        raise InputError(f"Name a folder of panoramas, and an --out outside it, not {args.panoramas} and {args.out}.")
    key = os.environ.get(KEY_VARIABLE, "").strip()
    endpoint = args.rewrite_url and Endpoint(args.rewrite_url, args.rewrite_model, key, args.rewrite_timeout)
    with claimed(args.out):
        prepared = Prepared(args.out, _settings(args))
        if endpoint:
            require_same_rewriter(prepared, endpoint.model)
        try:
            label_all(args, prepared)
            if endpoint:
                rewrite_all(prepared, endpoint)
        finally:
            report(prepared)
    if not prepared.kept:
        raise InputError(f"{args.panoramas} holds no usable panorama.")


@script
def main() -> None:
    prepare(parser().parse_args())


if __name__ == "__main__":
    main()
