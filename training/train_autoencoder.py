"""Train the mini's autoencoder."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from streetdiff_core.mini.architecture import save_mini
from streetdiff_core.mini.autoencoder import Autoencoder

from .data import Pictures
from .loop import Run, sole_run, train
from .script import script

CROP = 64
LATENT_NOISE = 0.04  # teaches the decoder to forgive a sampler's small errors


class Reconstruction(nn.Module):
    def __init__(self, data: Path, batch: int) -> None:
        super().__init__()
        self.autoencoder, self.pictures, self.batch = Autoencoder(), Pictures(data, ("image",)), batch

    def read(self, _number: int, seed: int) -> tuple[Tensor, list[str]]:
        return self.pictures.draw(seed, self.batch)

    def forward(self, number: int) -> Tensor:
        (views,), _ = self.read(number, torch.initial_seed())
        corners = torch.randint(views.shape[-1] - CROP + 1, (self.batch, 2)).tolist()
        crops = torch.stack([view[:, y : y + CROP, x : x + CROP] for view, (y, x) in zip(views, corners, strict=True)])
        target = 2 * crops.to(next(self.parameters()).device) - 1
        latents = self.autoencoder.encoder(target).float()
        error = self.autoencoder.decoder(latents + LATENT_NOISE * torch.randn_like(latents)) - target
        edges = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
        variance, mean = torch.var_mean(latents, (0, 2, 3))
        standardised = (mean.square() + (variance.sqrt() - 1).square()).mean()
        # Left alone, the encoder exaggerates edges. Latents that look like a small picture are far easier to diffuse.
        halved = (self.autoencoder.decoder(avg_pool2d(latents, 2)) - avg_pool2d(target, 2)).abs().mean()
        roughness = latents.diff(dim=2).square().mean() + latents.diff(dim=3).square().mean()
        fidelity = error.abs().mean() + 2 * error.square().mean() + 0.5 * edges
        return fidelity + 0.1 * standardised + 0.25 * halved + 0.012 * roughness


@script
def main() -> None:
    args = Run.parser(__doc__, steps=4500, batch=12, rate=2e-3).parse_args()
    with sole_run(args.out):
        run = Run.of(args)
        torch.manual_seed(run.seed)
        job = Reconstruction(args.data, run.batch)
        if train(job, run):
            save_mini(job.state_dict(), run.out / "autoencoder.safetensors")


if __name__ == "__main__":
    main()
