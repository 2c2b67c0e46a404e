"""Train the mini's UNet, ControlNet and word vectors together, on views and panoramas in turn."""

import random
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from streetdiff_core.diffusers_backend.mini import Mini
from streetdiff_core.mini.architecture import load_mini, save_mini
from streetdiff_core.sampling.wrapping import CircularConvolutions

from .data import Pictures
from .draws import hint_strength, hints_shown, timesteps
from .loop import Run, sole_run, train
from .script import script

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


class Denoising(nn.Module):
    def __init__(self, data: Path, batch: int, autoencoder: Path) -> None:
        super().__init__()
        self.mini, self.pictures, self.batch = Mini(), Pictures(data), batch
        self.mini.autoencoder.requires_grad_(False).load_state_dict(load_mini(autoencoder)["autoencoder"])
        nn.init.zeros_(self.mini.unet.conv_out.weight)
        # Trained whole, the text encoder collapses to "day or night". Large word vectors through a fixed layer cannot.
        words = self.mini.text_encoder.requires_grad_(False).get_input_embeddings()
        nn.init.normal_(words.requires_grad_(True).weight, std=WORD_SCALE)

    def read(self, step: int, seed: int) -> tuple[Tensor, list[str], bool]:
        panoramas = step % PANORAMA_EVERY == PANORAMA_EVERY - 1
        count = max(1, self.batch // VIEWS_PER_PANORAMA) if panoramas else self.batch
        return *self.pictures.draw(seed, count, panoramas), panoramas

    def forward(self, step: int) -> Tensor:
        layers, captions, panoramas = self.read(step, torch.initial_seed())
        mini, rng, count = self.mini, random.Random(torch.initial_seed()), len(captions)
        images, *hints = layers.to(mini.unet.device)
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


@script
def main() -> None:
    parser = Run.parser(__doc__, steps=8500, batch=12, rate=1.6e-3)
    parser.add_argument("--autoencoder", type=Path, required=True, help="the file that train_autoencoder wrote")
    args = parser.parse_args()
    with sole_run(args.out):
        run = Run.of(args)
        torch.manual_seed(run.seed)
        job = Denoising(args.data, run.batch, args.autoencoder)
        if train(job, run):
            save_mini(job.mini.state_dict(), run.out / "mini.safetensors")


if __name__ == "__main__":
    main()
