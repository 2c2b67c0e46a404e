"""Train the mini's UNet, ControlNet and word vectors together, on views and panoramas in turn."""

import os
import random
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from streetdiff_core.mini.architecture import load_mini, save_mini
from streetdiff_core.sampling.noise import derive_seed
from streetdiff_core.sampling.wrapping import CircularConvolutions
from streetdiff_core.standalone.mini import Mini

from .data import Pictures, Prefetcher
from .draws import hint_strength, hints_shown, timesteps
from .loop import Run, join_processes, train

PANORAMA_EVERY = 3
VIEWS_PER_PANORAMA = 4
WORD_SCALE = 2.0


def thinned(caption: str, parts: int, rng: random.Random) -> list[str]:
    """The caption's phrases, some dropped, dealt into `parts` texts; sometimes all empty, for guidance."""
    keep = 0.85 if rng.random() > 0.1 else 0
    phrases = [phrase for phrase in caption.split(", ") if rng.random() < keep]
    rng.shuffle(phrases)
    cuts = [0, *sorted(rng.randint(0, len(phrases)) for _ in range(parts - 1)), len(phrases)]
    return [", ".join(phrases[start:end]) for start, end in pairwise(cuts)]


def draw(pictures: Pictures, batch: int, step: int) -> tuple[Tensor, list[str]]:
    panoramas = step % PANORAMA_EVERY == PANORAMA_EVERY - 1
    return pictures.draw(max(1, batch // VIEWS_PER_PANORAMA) if panoramas else batch, panoramas=panoramas)


def untrained(autoencoder: Path) -> Mini:
    mini = Mini()
    mini.autoencoder.load_state_dict(load_mini(autoencoder)["autoencoder"])
    nn.init.zeros_(mini.unet.conv_out.weight)
    nn.init.normal_(mini.text_encoder.get_input_embeddings().weight, std=WORD_SCALE)
    return mini


class Denoising(nn.Module):
    def __init__(self, mini: Mini, batches: Prefetcher) -> None:
        super().__init__()
        self.mini, self.batches = mini, batches
        mini.autoencoder.requires_grad_(False)
        # Trained whole, the text encoder collapses to "day or night". Large word vectors through a fixed layer cannot.
        mini.text_encoder.requires_grad_(False).get_input_embeddings().requires_grad_(True)

    def forward(self, step: int) -> Tensor:
        mini, rng = self.mini, random.Random(torch.initial_seed())
        layers, captions = self.batches.batch(step)
        images, *hints = layers.to(mini.unet.device) / 255
        count, panoramas = len(images), images.shape[3] > images.shape[2]
        parts = rng.choice((1, 1, 2))  # text for a heading arrives as a second, separately encoded part
        texts = [text for caption in captions for text in thinned(caption, parts, rng)]
        context = mini.encode_text(texts).unflatten(0, (count, parts)).flatten(1, 2)
        t = timesteps((torch.arange(count) + torch.rand(())) / count).to(images.device)
        chosen = [hints[i] for i in hints_shown(step)]
        with CircularConvolutions() if panoramas else nullcontext():
            latents = mini.autoencoder.encoder(2 * images - 1).float()
            noise = torch.randn_like(latents)
            noisy = mini.scheduler.add_noise(latents, noise, t)
            controls = [mini.controlnet(noisy, t, context, hint, hint_strength(rng)) for hint in chosen]
            down = [sum(level) for level in zip(*(control[0] for control in controls), strict=True)] or None
            middle = sum(control[1] for control in controls) if controls else None
            v = mini.unet(noisy, t, context, down_block_additional_residuals=down, mid_block_additional_residual=middle)
        return nn.functional.mse_loss(v.sample, mini.scheduler.get_velocity(latents, noise, t))


def main() -> None:
    parser = Run.parser(__doc__, steps=8500, batch=12, rate=1.6e-3)
    start = parser.add_mutually_exclusive_group(required=True)
    start.add_argument("--autoencoder", type=Path, help="the file that train_autoencoder wrote")
    start.add_argument("--start", type=Path, help="a mini to train further")
    spare_cores = max(0, min(12, (os.cpu_count() or 0) - 2))
    parser.add_argument("--workers", type=int, default=spare_cores, help="processes that decode pictures")
    args = parser.parse_args()
    run = Run.of(args)
    torch.manual_seed(run.seed)
    own_seed = derive_seed(run.seed, join_processes().process_index)
    batches = Prefetcher(partial(draw, Pictures(args.data), run.batch), own_seed, args.workers)
    job = Denoising(Mini.load(args.start) if args.start else untrained(args.autoencoder), batches)
    if train(job, run):
        save_mini(job.mini.state_dict(), run.out / "mini.safetensors")


if __name__ == "__main__":
    main()
