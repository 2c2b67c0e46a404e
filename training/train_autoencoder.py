"""Train the mini's autoencoder."""

import torch
from torch import Tensor, nn

from streetdiff_core.mini.architecture import save_mini
from streetdiff_core.mini.autoencoder import Autoencoder

from .data import Pictures
from .loop import Run, train

CROP = 64
LATENT_NOISE = 0.06  # teaches the decoder to forgive a sampler's small errors


class Reconstruction(nn.Module):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.autoencoder, self.pictures, self.batch = Autoencoder(), Pictures(run.data), run.batch

    def forward(self, step: int) -> Tensor:
        (views,), _ = self.pictures.draw(self.batch, panoramas=False, layers=("image",))
        corners = torch.randint(views.shape[-1] - CROP + 1, (self.batch, 2)).tolist()
        crops = torch.stack([view[:, y : y + CROP, x : x + CROP] for view, (y, x) in zip(views, corners, strict=True)])
        target = 2 * crops.to(next(self.parameters()).device) - 1
        latents = self.autoencoder.encoder(target)
        error = self.autoencoder.decoder(latents + LATENT_NOISE * torch.randn_like(latents)) - target
        edges = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
        variance, mean = torch.var_mean(latents, (0, 2, 3))
        standardised = (mean.square() + (variance.sqrt() - 1).square()).mean()
        return error.abs().mean() + 2 * error.square().mean() + 0.5 * edges + 0.05 * standardised


def main() -> None:
    run = Run(**vars(Run.parser(__doc__, steps=2500, batch=12, rate=2e-3).parse_args()))
    torch.manual_seed(run.seed)
    job = Reconstruction(run)
    if train(job, run):
        save_mini(job.state_dict(), run.out / "autoencoder.safetensors")


if __name__ == "__main__":
    main()
