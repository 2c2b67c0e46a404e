"""Sky, sun shadows, ambient occlusion and lamp light for one scene under one look."""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate

from ..geometry.cameras import Camera
from ..geometry.sphere import direction
from .looks import SKIES, Look, linear
from .raycast import cast
from .scene import Scene

LAMP_LIGHT = linear("ffd9a0")[0]
LIGHT_DISTANCE = 600.0
LIT_RADIUS = 45.0  # shadows are mapped this far round the viewpoint
MAP_SIZE = 256


def lookup(texture: Tensor, positions: Tensor, padding: str = "border") -> Tensor:
    """A texture (H, W) at positions (N, 2) from -1 to 1, as (N,)."""
    return grid_sample(texture[None, None], positions[None, None], padding_mode=padding, align_corners=False).flatten()


class _DepthMap:
    """The scene as a distant light sees it."""

    def __init__(self, scene: Scene, heading: float, pitch: float, size: int) -> None:
        viewpoint = scene.plan.viewpoint
        self.toward_light = direction(torch.tensor(heading), torch.tensor(pitch))
        self.origin = torch.tensor([viewpoint.x, viewpoint.y, 0]) + LIGHT_DISTANCE * self.toward_light
        self.camera = Camera.looking(heading + 180, -pitch, 2 * math.degrees(LIT_RADIUS / LIGHT_DISTANCE), size)
        self.distance = cast(scene.mesh, self.origin, self.camera.rays())[1].clamp(max=2 * LIGHT_DISTANCE)

    def locate(self, points: Tensor) -> Tensor:
        return self.camera.locate(points - self.origin)


class Lighting:
    def __init__(self, scene: Scene, look: Look) -> None:
        rng = look.stream("light")
        generator = torch.Generator().manual_seed(rng.getrandbits(32))
        colours = linear(*SKIES[look.time][look.weather != "clear"])
        colours = colours * (1 + 0.06 * torch.randn(5, 3, generator=generator)) * rng.uniform(0.85, 1.1)
        self.zenith, self.horizon, self.cloud, self.sunlight, self.skylight = colours[..., None]
        self.cloud_cover = rng.uniform(-0.9, 0.1)
        octaves = [torch.randn(1, 1, size, size, generator=generator) * (8 / size) ** 0.9 for size in (8, 16, 32, 64)]
        self.noise = torch.cat([interpolate(o, size=256, mode="bicubic") for o in octaves]).sum(0)[0] * 0.6

        pitch = rng.uniform(35, 65) if look.time == "day" else rng.uniform(14, 24)
        self.sun = _DepthMap(scene, rng.uniform(0, 360), pitch, MAP_SIZE) if self.sunlight.any() else None
        self.overhead = _DepthMap(scene, 0.0, 90.0, MAP_SIZE)
        ground = self.overhead.origin + self.overhead.camera.rays() * self.overhead.distance[..., None]
        self.cover = avg_pool2d((ground[None, ..., 2] > 0.4).float(), 3, 1, 1)[0]
        lamps = [prop.position for prop in scene.plan.props if prop.kind == "pole" and look.time == "night"]
        gaps = torch.cdist(ground[::4, ::4, :2], torch.tensor(lamps).reshape(1, -1, 2))
        self.lamp_pools = ((1 + (gaps / 7).square()) ** -1.5).sum(-1)

    def sky(self, rays: Tensor) -> Tensor:
        """Radiance (3, N) along unit rays (N, 3)."""
        up = rays[:, 2].clamp(min=0)
        clear = self.zenith.lerp(self.horizon, (-3.5 * up).exp())
        clouds = lookup(self.noise, rays[:, :2] / (up[:, None] + 0.3) * 0.3) + self.cloud_cover
        return clear.lerp(self.cloud, (1.3 * clouds).clamp(0, 0.9) * (6 * up).clamp(max=1))

    def irradiance(self, points: Tensor, normals: Tensor) -> Tensor:
        """Light (3, N) that reaches points (N, 3) with unit normals (N, 3)."""
        z, from_above = points[:, 2], self.overhead.locate(points)
        covered = lookup(self.cover, from_above, "zeros") * (1 - z / 0.6).clamp(min=0)
        openness = (0.8 + 0.2 * normals[:, 2] + 0.1 * normals[:, 0]) * (0.85 + 0.02 * z.clamp(max=14))
        lamps = lookup(self.lamp_pools, from_above) * (1 - z / 14).clamp(min=0.1)
        light = (self.skylight * openness + 0.75 * LAMP_LIGHT[:, None] * lamps) * (1 - 0.7 * covered)
        if self.sun is None:
            return light
        lifted = points + 0.35 * normals
        position = self.sun.locate(lifted)
        blocker_gap = (lifted - self.sun.origin).norm(dim=1) - lookup(self.sun.distance, position)
        in_sun = torch.where(position.abs().amax(1) < 1, (1 - blocker_gap / 0.6).clamp(0, 1), 1)
        return light + self.sunlight * (in_sun * (normals @ self.sun.toward_light).clamp(min=0))
