"""Train one camera's LoRA, called up by a token such as cam0 (BEV-to-street, equation 4)."""

import argparse
import random
from pathlib import Path

import torch
from PIL import ImageOps
from safetensors.torch import load_file
from torch import Tensor, nn
from tqdm import tqdm

from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.diffusers_backend.denoiser import estimate_clean
from streetdiff_core.diffusers_backend.models import Parts, load_model
from streetdiff_core.errors import InputError, require_range
from streetdiff_core.files import write_tensors
from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.maps.sources import PICTURES
from streetdiff_core.maps.tables import Tables
from streetdiff_core.pictures import opaque, open_picture, to_tensor
from streetdiff_core.prompts.headings import Text
from streetdiff_core.sampling.backend import Batch
from streetdiff_core.sampling.noise import Draw, derive_seed

from .draws import pass_sigma
from .loop import CHECKPOINT, Run, sole_run, train
from .lora import lora_weights, save_camera_lora, with_lora
from .script import script

PRIOR_PROMPTS = ("road", "car", "street background")


def photos_of(args: argparse.Namespace) -> list[Path]:
    if args.camera:
        tables = Tables(args.data)
        samples = map(tables.sample, random.Random(args.seed).sample(range(len(tables)), min(args.count, len(tables))))
        found = [p for s in samples for c, p in zip(s.rig.cameras, s.photos, strict=True) if c.name == args.camera]
    else:
        found = sorted(path for path in args.data.glob("*") if path.suffix.lower() in PICTURES and path.name[0] != ".")
    if not found:
        raise InputError(
            f"--data: {args.data} has no pictures of that camera. Name a folder of them, or tables and --camera."
        )
    return random.Random(args.seed).sample(found, min(args.count, len(found)))


@torch.no_grad()
def prior_latents(parts: Parts, size: tuple[int, int], count: int, out: Path) -> Tensor:
    """The base model's own pictures, for each prompt in turn. They are kept, so that a resumed run sees the same."""
    path, is_resumed = out / "priors.safetensors", (out / CHECKPOINT).exists()
    if not (is_resumed and path.exists()):  # only a checkpoint vouches for the options that they were made with
        camera, blank = Camera.looking(0, 0, 70, size[0]).reframed(*size), parts.encode_text("")
        backends = [DiffusersBackend(parts, parts.encode_text(p), blank, 0, parts.family.cfg) for p in PRIOR_PROMPTS]
        batches = (Batch([camera], [Draw(derive_seed("prior", number))], []) for number in range(count))
        latents = [
            backends[number % len(backends)].denoise(batch).cpu()
            for number, batch in enumerate(tqdm(batches, "priors", count))
        ]
        write_tensors({"latents": torch.cat(latents)}, {}, path, shared=True)
    return load_file(path)["latents"]


class Adaptation(nn.Module):
    @torch.no_grad()
    def __init__(self, base: Parts, args: argparse.Namespace) -> None:
        super().__init__()
        size = args.width, args.height
        pictures = (to_tensor(ImageOps.fit(opaque(open_picture(path)), size)) for path in photos_of(args))
        self.views = torch.cat([base.encode(2 * picture[None].to(base.unet.device) - 1).cpu() for picture in pictures])
        self.priors = prior_latents(base, size, args.priors, args.out)
        self.texts, self.token = list(map(base.encode_text, PRIOR_PROMPTS)), base.encode_text(args.token)
        self.parts, self.batch, self.view_weight = with_lora(base, args.rank), args.batch, args.view_weight
        self.trained = nn.ParameterList(lora_weights(self.parts.unet).values())

    def forward(self, number: int) -> Tensor:
        kind = number % len(self.texts)
        prior = self._loss(self.priors[kind :: len(self.texts)], self.texts[kind], 2 * number)
        return prior + self.view_weight * self._loss(self.views, self.texts[kind].joined(self.token), 2 * number + 1)

    def _loss(self, pool: Tensor, text: Text, number: int) -> Tensor:
        clean, sigma = (
            pool[torch.randint(len(pool), (self.batch,))].to(self.parts.unet.device),
            pass_sigma(self.parts, number),
        )
        estimate = estimate_clean(self.parts, clean + sigma * torch.randn_like(clean), sigma, [], text, text, None)
        return self.parts.prediction_loss(estimate, clean, sigma)


def parser() -> argparse.ArgumentParser:
    parser = Run.parser(__doc__, steps=5000, rate=1e-4, batch=4, data="a folder of one camera's pictures, or tables")
    parser.add_argument("--camera", help="take this camera, such as CAM_FRONT, from the nuScenes tables in --data")
    parser.add_argument("--token", default="cam0")
    parser.add_argument("--model", help="a .safetensors checkpoint, diffusers folder or hub id (default: the mini)")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--count", type=int, default=100, help="how many pictures to learn from")
    parser.add_argument("--priors", type=int, default=99, help="how many of the base model's own to keep it to")
    parser.add_argument("--width", type=int, default=400)
    parser.add_argument("--height", type=int, default=224)
    parser.add_argument("--view-weight", type=float, default=1.0, help="lambda in equation 4")
    return parser


@script
def main() -> None:
    args = parser().parse_args()
    for name, least in (("count", 1), ("priors", len(PRIOR_PROMPTS)), ("width", 32), ("height", 32)):
        require_range(f"--{name}", getattr(args, name), least, 4096)
    with sole_run(args.out):
        run = Run.of(args, photos_of(args))
        base = load_model(args.model)
        torch.manual_seed(run.seed)
        if train(job := Adaptation(base, args), run):
            save_camera_lora(job.parts, run.out / f"{run.out.resolve().name}.safetensors")


if __name__ == "__main__":
    main()
