"""Labels, depth, instances and lines of a plan, through any lens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..geometry.cameras import Camera, Lens
from ..geometry.filters import row_blocks
from ..geometry.sphere import Sphere, heading_matrix
from ..mesh.faces import Surface
from ..mesh.mesh import Mesh
from ..plan.mounting import eye_of
from ..plan.plan import UNLABELLED, Plan
from ..plan.things import VEHICLE_KINDS, Building
from .classes import ADE20K, class_colours, unpacked
from .raycast import cast

GROUND_CLASSES = {
    Surface.SKY: "sky",
    Surface.PAVEMENT: "sidewalk",
    Surface.GRASS: "grass",
    Surface.ROAD: "road",
    Surface.CROSSING: "road",
    Surface.MARKING: "road",
    Surface.KERB: "sidewalk",
    Surface.CYCLE: "road",
    Surface.RAIL: "road",
    Surface.BALLAST: "earth",
    Surface.WATER: "water",
    Surface.MASONRY: "wall",
    Surface.BRIDGE: "bridge",
}
# The other kinds are ADE20K's own names. It has no tram.
THING_CLASSES = {
    "pole": "streetlight", "motorcycle": "minibike", "tram": "bus", "sign": "signboard", "shelter": "booth",
    "bollard": "pole", "bin": "ashcan", "hedge": "plant",
}  # fmt: skip
FAR = 1e6
MIN_STOREY_PIXELS = 4  # closer storey lines would merge into a white patch


class Scene:
    """A plan made ready for rendering."""

    def __init__(self, plan: Plan, *, boxes: bool = False) -> None:
        """With `boxes`, vehicles are the boxes that the BEV paper projects."""
        self.plan = plan
        self.mesh = mesh = Mesh.of(plan, VEHICLE_KINDS if boxes else ())
        names = list(ADE20K)
        kinds = ["building" if isinstance(t, Building) else THING_CLASSES.get(t.kind, t.kind) for t in plan.things]
        by_owner = torch.tensor([0, *map(names.index, kinds)])
        by_surface = torch.tensor([names.index(GROUND_CLASSES.get(surface, "sky")) for surface in Surface])
        self.labels = 1 + torch.where(mesh.owners > 0, by_owner[mesh.owners], by_surface[mesh.surfaces])
        if plan.ground == UNLABELLED:
            self.labels[mesh.surfaces == Surface.SKY] = 0
        self.ids = torch.tensor([0, *(thing.id for thing in plan.things)])[mesh.owners]
        storey_heights = (thing.storey_height if isinstance(thing, Building) else 1.0 for thing in plan.things)
        self.storey_heights = torch.tensor([1.0, *storey_heights])

    @cached_property
    def facets(self) -> Tensor:
        """A number (P,) that primitives share if no line parts them: one surface of a thing, or one plane of a wall."""
        mesh = self.mesh
        facets = mesh.owners * len(Surface) + mesh.surfaces
        walls = (mesh.surfaces == Surface.WALL).nonzero()[:, 0]
        normals = mesh.normals[walls].double()
        offsets = (normals * mesh.quads[walls, 0]).sum(1, keepdim=True)
        planes = torch.cat([mesh.owners[walls, None], (100 * normals).round(), (20 * offsets).round()], 1)
        facets[walls] = -1 - torch.from_numpy(np.unique(planes.numpy(), axis=0, return_inverse=True)[1]).flatten()
        return facets

    def view(self, lens: Lens, hiding: Sequence[bool] = (), rows: slice = slice(None)) -> "Frame":
        """What a lens, or some `rows` of it, sees from the plan's viewpoint, but for the things marked in `hiding`."""
        mesh = self.mesh
        if any(hiding):  # no ray meets a face without a normal
            is_shown = ~torch.tensor([False, *hiding])[mesh.owners[: len(mesh.quads)]]
            mesh = replace(mesh, normals=mesh.normals * is_shown[:, None])
        viewpoint = self.plan.viewpoint
        ego_to_plan = torch.from_numpy(heading_matrix(viewpoint.heading)).float()
        origin = torch.from_numpy(eye_of(viewpoint, lens if isinstance(lens, Camera) else None)).float()
        rays = lens.rays(rows) @ ego_to_plan.T
        return Frame(self, lens, origin, rays, *cast(mesh, origin, rays))


@dataclass(frozen=True)
class Frame:
    scene: Scene
    lens: Lens
    origin: Tensor  # (3,) in the plan's frame
    rays: Tensor  # (H, W, 3) in the plan's frame
    primitives: Tensor  # (H, W)
    distance: Tensor  # (H, W) metres along each ray, infinite for sky

    @cached_property
    def surfaces(self) -> Tensor:
        return self.scene.mesh.surfaces[self.primitives]

    @cached_property
    def owners(self) -> Tensor:
        return self.scene.mesh.owners[self.primitives]

    def blocks(self, overlap: int = 0) -> Iterator[tuple[slice, "Frame"]]:
        """A few rows at a time, each with so many more below. Work on a whole 8K frame is several times slower."""
        for rows in row_blocks(slice(0, len(self.rays)), self.rays.shape[1]):
            yield rows, self.part(slice(rows.start, rows.stop + overlap))

    def part(self, rows: slice) -> "Frame":
        return replace(self, rays=self.rays[rows], primitives=self.primitives[rows], distance=self.distance[rows])

    def points(self) -> Tensor:
        """Where each ray ends (H, W, 3) on the plan; for sky, very far off."""
        return self.origin + self.rays * self.distance.clamp(max=FAR)[..., None]

    def labels(self) -> Tensor:
        """ADE20K label ids (H, W), from 1; 0 is unlabelled."""
        return self.scene.labels[self.primitives]

    def instances(self) -> Tensor:
        """The id (H, W) of the thing at each pixel; 0 for ground and sky."""
        return self.scene.ids[self.primitives]

    def instance_colours(self) -> Tensor:
        """The same as well separated colours (3, H, W); 0 is black."""
        codes = self.scene.ids % 2**24 * 0x9E3779 % 2**24
        return unpacked(codes)[self.primitives].movedim(-1, 0)

    def segmentation(self) -> Tensor:
        """(3, H, W) in ADE20K colours."""
        return class_colours(self.labels())

    def depth_hint(self) -> Tensor:
        """Inverse depth (3, H, W), sky black. White is the ground underfoot, for every lens in the scene.

        A camera's depth runs along its axis, as a depth estimator's does. The root spreads walls over the range.
        """
        viewpoint, depth = self.scene.plan.viewpoint, self.distance
        if isinstance(self.lens, Camera):
            axis = torch.from_numpy(heading_matrix(viewpoint.heading)).float() @ self.lens.rotation[:, 2]
            depth = depth * (self.rays @ axis)
        return (viewpoint.height / depth).clamp_(max=1).sqrt_().expand(3, -1, -1)

    def metres(self) -> Tensor:
        """Distance along each ray (3, H, W), 0 for sky."""
        return self.distance.nan_to_num(posinf=0).expand(3, -1, -1)

    def lines(self) -> Tensor:
        """Kerbs, markings, outlines, building edges and storeys (3, H, W), one pixel wide, white on black."""
        drawn = torch.cat([part._edges()[: rows.stop - rows.start] for rows, part in self.blocks(overlap=1)])
        return drawn.float().expand(3, -1, -1)

    def _edges(self) -> Tensor:
        wraps = isinstance(self.lens, Sphere)
        is_wall = self.surfaces == Surface.WALL
        storey_height = self.scene.storey_heights[self.owners]
        level = self.points()[..., 2] / storey_height
        legible = is_wall & (storey_height * self.lens.density > MIN_STOREY_PIXELS * self.distance)
        return boundaries(self.scene.facets[self.primitives], wraps) | (boundaries(level.floor(), wraps) & legible)


def boundaries(regions: Tensor, wraps: bool) -> Tensor:
    """Where a map (..., H, W) differs from the pixel to the right or below."""
    edges = regions != regions.roll(-1, -1)
    if not wraps:
        edges[..., -1] = False
    edges[..., :-1, :] |= regions[..., :-1, :] != regions[..., 1:, :]
    return edges
