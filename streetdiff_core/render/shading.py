"""Shaded, textured pictures of a plan: the mini's training data, and a preview for artists."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..geometry.cameras import Lens
from ..geometry.filters import blank, resize
from ..geometry.sphere import Sphere
from ..mesh.faces import Surface
from ..mesh.mesh import NO_COLOUR
from ..plan.things import Prop
from .classes import unpacked
from .facades import Facades
from .lighting import Lighting, lookup
from .looks import VISIBILITY, Look, linear
from .scene import Frame, Scene

ALBEDO = {
    Surface.PAVEMENT: "aaa49a",
    Surface.GRASS: "5f8040",
    Surface.ROAD: "5c5c5e",
    Surface.CROSSING: "e4e4de",
    Surface.MARKING: "e4e4de",
    Surface.ROOF: "70483c",
    Surface.TYRE: "222226",
    Surface.METAL: "5c6064",
    Surface.LAMP: "d8d8d0",
    Surface.TAIL_LAMP: "901414",
    Surface.BARK: "50402f",
    Surface.FOLIAGE: "587c38",
    Surface.SKIN: "c09070",
    Surface.KERB: "b8b4ac",
    Surface.CYCLE: "74564e",
    Surface.RAIL: "8e9094",
    Surface.BALLAST: "7c7266",
    Surface.WATER: "2e4a58",
    Surface.MASONRY: "9a9488",
    Surface.BRIDGE: "a4a29c",
    Surface.HEDGE: "486a32",
    Surface.WOOD: "84603c",
}
PAINTS = linear("e8e8e8", "e8e8e8", "b0b4b8", "5a5e64", "26282c", "b42420", "b42420", "24488c", "d8ac28", "2c5c44")
SNOW, DARK_GLASS, LAMP_GLOW, TAIL_GLOW = linear("f2f5fa", "232a32", "fff0d0", "e02818")
MOTTLE = {Surface.GRASS: 0.25, Surface.ROAD: 0.1, Surface.PAVEMENT: 0.06, Surface.BALLAST: 0.2, Surface.WATER: 0.2}
SNOW_COVER = {Surface.ROAD: 0.45, Surface.MARKING: 0.6, Surface.CROSSING: 0.6, Surface.GLASS: 0.0, Surface.WATER: 0.0}
GLOSS = {Surface.PAINT: 0.3, Surface.WATER: 1.5}


def _by_surface(values: dict[Surface, float], default: float) -> Tensor:
    return torch.tensor([values.get(surface, default) for surface in Surface])


class Shader:
    def __init__(self, scene: Scene, look: Look) -> None:
        self.scene, self.look = scene, look
        self.lighting = Lighting(scene, look)
        self.facades = Facades(scene.plan.buildings, look)
        self.albedo = self._primitive_colours().T

    def picture(self, lens: Lens, supersampling: float = 1.5) -> Tensor:
        """An antialiased sRGB picture (3, H, W)."""
        frame = self.scene.view(lens.resized(round(lens.width * supersampling), round(lens.height * supersampling)))
        return resize(self.shade(frame)[None], lens.width, lens.height, wraps=isinstance(lens, Sphere))[0]

    def shade(self, frame: Frame) -> Tensor:
        """An sRGB picture (3, H, W), one ray to a pixel."""
        picture = blank(3, *frame.distance.shape)
        for rows, part in frame.blocks():
            light = self._radiance(part).view(3, *part.distance.shape)
            picture[:, rows] = (2.0 * light / (1 + 0.95 * light)).clamp(1e-6, 1) ** (1 / 2.2)
        return picture

    def _primitive_colours(self) -> Tensor:
        mesh, rng = self.scene.mesh, self.look.stream("surfaces")
        tones = torch.tensor([[rng.uniform(0.75, 1.25)] for _ in Surface])
        colours = (linear(*(ALBEDO.get(surface, "000000") for surface in Surface)) * tones)[mesh.surfaces]
        draws = torch.tensor([0.0, *(self.look.stream(thing.id).random() for thing in self.scene.plan.things)])
        draws = draws[mesh.owners, None]
        colours = torch.where(mesh.surfaces[:, None] == Surface.PAINT, PAINTS[(draws[:, 0] * 9.99).long()], colours)
        leaves = colours * (0.7 + draws * torch.tensor([0.9, 0.5, 0.2]))
        colours = torch.where(mesh.surfaces[:, None] == Surface.FOLIAGE, leaves, colours)
        colours = torch.where(mesh.surfaces[:, None] == Surface.WALL, self._wall_colours(), colours)
        given = unpacked(mesh.colours) ** 2.2
        return torch.where(mesh.colours[:, None] == NO_COLOUR, colours, given)

    def _wall_colours(self) -> Tensor:
        """Those (P, 3) of each primitive's building."""
        others = len(self.scene.plan.things) - len(self.scene.plan.buildings)
        return pad(self.facades.wall_colours, (0, 0, 1, others))[self.scene.mesh.owners]

    def _radiance(self, frame: Frame) -> Tensor:
        """Linear light (3, H * W)."""
        rays, primitives = frame.rays.flatten(0, 1), frame.primitives.flatten()
        radiance = self.lighting.sky(rays)
        solid = frame.surfaces.flatten().nonzero()[:, 0]
        distance = frame.distance.flatten()[solid]
        points = frame.origin + rays[solid] * distance[:, None]
        lit = self._surface_light(primitives[solid], points, rays[solid], distance / frame.lens.density)
        haze = 1 - (-distance / VISIBILITY[self.look.weather]).exp()
        if self.look.weather == "fog":
            radiance = radiance.lerp(self.lighting.horizon, 0.8)
        radiance[:, solid] = lit.lerp(self.lighting.horizon, haze)
        return radiance

    def _normals(self, primitives: Tensor, points: Tensor) -> Tensor:
        mesh = self.scene.mesh
        normals = pad(mesh.normals, (0, 0, 0, len(mesh.balls)))[primitives]
        leaf = (primitives >= len(mesh.quads)).nonzero()[:, 0]
        crowns = [
            (*t.position, t.elevation + 0.6 * t.size[2]) if isinstance(t, Prop) else (0, 0, 0)
            for t in self.scene.plan.things
        ]
        from_crown = points[leaf] - torch.tensor([(0, 0, 0), *crowns])[mesh.owners[primitives[leaf]]]
        from_clump = points[leaf] - mesh.balls[primitives[leaf] - len(mesh.quads), :3]
        normals[leaf] = normalize(normalize(from_crown, dim=1) + 0.7 * normalize(from_clump, dim=1), dim=1)
        return normals

    def _surface_light(self, primitives: Tensor, points: Tensor, rays: Tensor, footprint: Tensor) -> Tensor:
        mesh, lighting = self.scene.mesh, self.lighting
        surfaces, normals = mesh.surfaces[primitives], self._normals(primitives, points)
        mottle = lookup(lighting.noise, points[:, :2] / 25, "reflection")
        albedo = self.albedo[:, primitives] * (1 + _by_surface(MOTTLE, 0)[surfaces] * mottle)
        glass, glow = (surfaces == Surface.GLASS).float(), torch.zeros_like(albedo)

        wall = (surfaces == Surface.WALL).nonzero()[:, 0]
        building = mesh.owners[primitives[wall]] - 1
        quads = mesh.quads[primitives[wall]]
        painted = self.facades.paint(building, albedo[:, wall], quads, points[wall], footprint[wall])
        albedo[:, wall], glass[wall], glow[:, wall] = painted

        if self.look.time == "night":
            glow += LAMP_GLOW[:, None] * (surfaces == Surface.LAMP)
            glow += TAIL_GLOW[:, None] * (surfaces == Surface.TAIL_LAMP)
        if self.look.weather == "snow":
            lying = (2.5 * normals[:, 2] - 0.6).clamp(0, 1) * _by_surface(SNOW_COVER, 0.95)[surfaces]
            albedo = albedo.lerp(SNOW[:, None], lying * (0.95 + 0.08 * mottle).clamp(max=1))
        gloss = torch.maximum(glass, _by_surface(GLOSS, 0)[surfaces])
        if self.look.weather == "rain":
            wet = normals[:, 2].clamp(min=0)
            albedo, gloss = albedo * (1 - 0.55 * wet), torch.maximum(gloss, wet * (0.5 + 0.2 * mottle))
        grazing = (1 + (rays * normals).sum(1)).clamp(0, 1) ** 3
        reflection = (lighting.zenith + lighting.horizon) / 2 * gloss * (0.06 + 0.25 * grazing)
        return albedo.lerp(DARK_GLASS[:, None], glass) * lighting.irradiance(points, normals) + reflection + glow
