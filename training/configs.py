"""Options from YAML files: a preset, then the user's config, then the command line, each overriding the last."""

import argparse
import sys
from pathlib import Path
from typing import Any

import yaml

from streetdiff_core.errors import InputError

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}


def _arguments(path: Path, stage: str | None) -> list[str]:
    """A file's options, with those under `stages` for this stage last, as a command line."""
    try:
        options: dict[str, Any] = dict(yaml.safe_load(path.read_bytes()) or {})
        by_stage = {str(name): dict(own) for name, own in options.pop("stages", {}).items()}
    except (OSError, yaml.YAMLError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"Cannot read {path} ({error}). Write lines such as `steps: 1000`.") from None
    options |= by_stage.get(stage or str(options.get("stage")), {})
    return [_argument(str(name).replace("_", "-"), value) for name, value in options.items() if value is not None]


def _argument(name: str, value: Any) -> str:
    if name == "precision" and value is False:  # YAML reads `no` as false
        value = "no"
    return f"--{'' if value else 'no-'}{name}" if isinstance(value, bool) else f"--{name}={value}"


def parse_with_configs(
    parser: argparse.ArgumentParser, argv: list[str] | None = None, stage: str | None = None
) -> argparse.Namespace:
    """`stage` is for a script that has no --stage."""
    first = argparse.ArgumentParser(add_help=False)
    for each in (first, parser):
        each.add_argument("--preset", choices=list(PRESETS), help="defaults for a model family")
        each.add_argument("--config", type=Path, help="a YAML file of these options")
    first.add_argument("--stage", default=stage)
    argv = sys.argv[1:] if argv is None else argv
    if config := (known := first.parse_known_args(argv)[0]).config:
        argv = _arguments(config, known.stage) + argv
    if preset := (known := first.parse_known_args(argv)[0]).preset:
        argv = _arguments(PRESETS[preset], known.stage) + argv
    return parser.parse_args(argv)
