"""Options and checks that several commands share."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from ..errors import InputError, require_range
from ..geometry.rigs import RIG_PRESETS
from ..maps.sources import MapSettings
from ..plan.presets import PRESETS
from ..plan.streets import DRIVING_SIDES
from ..sampling.noise import SEED_RANGE
from ..sampling.presets import SAMPLING_PRESETS, STANDARD, Preset
from .layouts import ANY_PRESET
from .loras import LORA_METAVAR

DEFAULT_PROMPT = "a photograph of a city street on a clear day"
RIGS = f"{', '.join(RIG_PRESETS)} or a JSON file"
PLANS = f"{', '.join(PRESETS)}, {ANY_PRESET} or a map file"
LABELS_HELP = "never blend, so that label colours stay exact"


def require_sampling(args: Namespace) -> None:
    require_range("--seed", args.seed, 0, SEED_RANGE - 1)
    Preset.of(args.preset, args.steps)
    if args.cfg is not None:
        require_range("--cfg", args.cfg, 0, 100)
    if not all(map(find_spec, ("diffusers", "transformers"))):
        raise InputError('Painting needs diffusers. Install the `cli` extra: pip install ".[cli]" in a clone.')


def add_painting_options(parser: ArgumentParser, prompt: str) -> None:
    add = parser.add_argument_group("painting").add_argument
    add("--prompt", default=prompt)
    add("--negative", default="")
    add("--seed", type=int, default=0)
    add("--model", help="a .safetensors checkpoint, diffusers folder or hub id (default: the mini)")
    add("--variant", help="of a diffusers folder's or hub id's files, such as fp16")
    add("--lora", action="append", metavar=LORA_METAVAR, help="a .safetensors LoRA; repeat it for more")
    add("--controlnet", help="for the plan's segmentation (a union model reads its depth), or the structure image")
    add("--contour-controlnet", help="for the plan's lines (default: --controlnet, if it is a union model)")
    add("--preset", choices=SAMPLING_PRESETS, default=STANDARD, help="how many steps, and how many of them are guided")
    add("--steps", type=int, default=0, help="instead of a preset: in every pass, all guided")
    add("--cfg", type=float, help="guidance (default: 6, or 2 for the mini)")


def add_map_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("map files").add_argument
    add("--bare", dest="dress", action="store_false", help="add nothing, and leave what is unknown unlabelled")
    add("--map-width", type=float, default=MapSettings.map_width, metavar="M", help="of a painted map")
    add("--latitude", type=float, default=0, help="where to stand in an OpenStreetMap file (default: its centre)")
    add("--longitude", type=float, default=0)
    add("--radius", type=float, default=MapSettings.radius, metavar="M", help="how much of it to keep")
    add("--frame", type=int, default=0, help="of a drive file or of nuScenes tables")
    add(
        "--driving-side",
        choices=DRIVING_SIDES,
        default=MapSettings.driving_side,
        help="for a preset, or a map that does not show it (default: %(default)s)",
    )
