"""Procedural facades: windows, shop fronts and cornices."""

import torch
from torch import Tensor

from ..plan.things import Building
from .looks import FACADES, Look, linear

SIGNS = linear("7a2622", "1f4a38", "24365c", "2c2c30", "c9b890", "9a5a24")
TRIM, WINDOW_LIGHT = linear("e2ddd0", "ffcf8a")
# Half a window's width and height, as shares of a bay and a storey: tall, square, wide, ribbon.
WINDOWS = ((0.2, 0.3), (0.25, 0.25), (0.34, 0.26), (0.6, 0.22))


def _within(distance: Tensor, limit: Tensor | float, blur: Tensor) -> Tensor:
    """A soft test of |distance| < limit."""
    return ((limit - distance.abs()) / blur + 0.5).clamp(0, 1)


class Facades:
    def __init__(self, buildings: tuple[Building, ...], look: Look) -> None:
        styles = torch.tensor([self._style(building, look) for building in buildings]).reshape(-1, 12)
        self.wall_colours, self.styles = styles[:, :3], styles[:, 3:].T
        self.is_night = look.time == "night"

    @staticmethod
    def _style(building: Building, look: Look) -> list[float]:
        rng = look.stream(("style", building.id))
        tone = rng.uniform(0.8, 1.1)
        wall = [
            value * tone * rng.uniform(0.95, 1.05) for value in linear(FACADES[look.facade_of(building.id)])[0].tolist()
        ]
        sign, window = SIGNS[rng.randrange(len(SIGNS))].tolist(), rng.choices(WINDOWS, (4, 4, 2, 1))[0]
        has_shop = not building.roof_height and rng.random() < 0.6
        bay, trim = rng.uniform(3.2, 4.0), rng.uniform(0, 0.6)
        return [*wall, *sign, *window, bay, trim, has_shop, building.storey_height]

    def paint(
        self, building: Tensor, wall: Tensor, quads: Tensor, points: Tensor, footprint: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Albedo (3, N), glass share (N,) and glow (3, N) at points (N, 3) on quads (N, 4, 3) of colours `wall` (3, N).

        `footprint` is metres per pixel.
        """
        sign, (half_width, half_height, bay, trim, has_shop, storey) = self.styles[:, building].split((3, 6))
        start, end, z, height = quads[:, 0, :2], quads[:, 1, :2], points[:, 2], quads[:, 2:, 2].amin(1)
        along, length = (points[:, :2] - start).norm(dim=1), (end - start).norm(dim=1)
        column, row = along / length * (length / bay).round().clamp(min=1), z / storey
        across, up, blur = column.frac() - 0.5, row.frac() - 0.52, footprint / storey
        shop = has_shop * (row < 1)
        half_width, half_height = half_width.lerp(torch.tensor(0.4), shop), half_height.lerp(torch.tensor(0.3), shop)
        up = up + 0.13 * shop

        glass = _within(across, half_width, blur) * _within(up, half_height, blur) * (z < height)
        frame = _within(across, half_width + 0.045, blur) * _within(up, half_height + 0.05, blur) * (z < height)
        cornice = _within(height - z, 0.4, footprint)
        albedo = wall.lerp(TRIM[:, None], torch.maximum(frame * trim, cornice * 0.45))
        albedo = albedo.lerp(sign, shop * _within(up - 0.48, 0.11, blur))
        albedo = albedo * (1 - 0.3 * _within(height - z - 0.55, 0.15, footprint))

        chance = (torch.sin(column.floor() * 12.99 + row.floor() * 78.23 + bay * 37.7) * 437.585) % 1
        lit = torch.maximum((chance > 0.4) * (0.3 + 0.4 * chance), 0.7 * shop) * self.is_night
        return albedo, glass, WINDOW_LIGHT[:, None] * (glass * lit)
