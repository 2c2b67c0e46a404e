"""The mini's autoencoder. It has no normalisation layers, so colours do not depend on the crop or the tile."""

import torch
from torch import Tensor, nn

from .architecture import LATENT_CHANNELS


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_conv(width, width), nn.SiLU(), _conv(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


class Autoencoder(nn.Module):
    """Pictures (B, 3, H, W) from -1 to 1, to latents (B, 4, H/4, W/4) of unit variance, and back."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.PixelUnshuffle(4), _conv(48, 48), _Residual(48), _Residual(48), _conv(48, LATENT_CHANNELS)
        )
        self.decoder = nn.Sequential(
            _conv(LATENT_CHANNELS, 64),
            *(_Residual(64) for _ in range(3)),
            nn.Conv2d(64, 96, 1),
            nn.PixelShuffle(2),
            _Residual(24),
            _conv(24, 12),
            nn.PixelShuffle(2),
        )

    def preview_map(self) -> tuple[list[list[float]], list[float]]:
        """Factors (4, 3) and a bias (3,) that roughly turn one latent cell into its colour."""
        colours = torch.cartesian_prod(*[torch.tensor([-0.4, 0.4])] * 3)
        latents = self.encoder(colours[..., None, None].expand(-1, -1, 52, 52))[..., 6, 6]
        known = nn.functional.pad(latents, (0, 1), value=1)
        fit = torch.linalg.solve(known.T @ known + 0.05 * torch.eye(LATENT_CHANNELS + 1), known.T @ colours)
        return fit[:-1].tolist(), fit[-1].tolist()
