"""Labels, depth, instances and lines of a plan, through any lens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..geometry.cameras import Camera, Lens
from ..geometry.filters import row_blocks
from ..geometry.sphere import Sphere, heading_matrix
from ..mesh.mesh import Mesh
from ..mesh.shapes import Surface
from ..plan.plan import UNLABELLED, VEHICLE_KINDS, Building, Plan
from .classes import ADE20K, class_colours
from .raycast import cast

GROUND_CLASSES = {
    Surface.SKY: "sky",
    Surface.PAVEMENT: "sidewalk",
    Surface.GRASS: "grass",
    Surface.ROAD: "road",
    Surface.CROSSING: "road",
    Surface.MARKING: "road",
}
PROP_CLASSES = {"pole": "streetlight", "motorcycle": "minibike"}  # the other kinds are ADE20K's own names
FAR = 1e6
MIN_STOREY_PIXELS = 4  # closer storey lines would merge into a white patch


class Scene:
    """A plan made ready for rendering."""

    def __init__(self, plan: Plan, *, boxes: bool = False) -> None:
        """With `boxes`, vehicles are the boxes that the BEV paper projects."""
        self.plan = plan
        self.mesh = mesh = Mesh.of(plan, VEHICLE_KINDS if boxes else ())
        names = list(ADE20K)
        kinds = ["building" if isinstance(t, Building) else PROP_CLASSES.get(t.kind, t.kind) for t in plan.things]
        by_owner = torch.tensor([0, *map(names.index, kinds)])
        by_surface = torch.tensor([names.index(GROUND_CLASSES.get(surface, "sky")) for surface in Surface])
        self.labels = 1 + torch.where(mesh.owners > 0, by_owner[mesh.owners], by_surface[mesh.surfaces])
        if plan.ground == UNLABELLED:
            self.labels[mesh.surfaces == Surface.SKY] = 0
        self.ids = torch.tensor([0, *(thing.id for thing in plan.things)])[mesh.owners]
        self.storey_heights = torch.tensor([1.0, *(b.storey_height for b in plan.buildings), *[1.0] * len(plan.props)])

    def view(self, lens: Lens, hiding: Sequence[bool] = (), rows: slice = slice(None)) -> "Frame":
        """What a lens, or some `rows` of it, sees from the plan's viewpoint, but for the things marked in `hiding`.

        A camera with a mounting height of its own keeps it.
        """
        mesh = self.mesh
        if any(hiding):  # no ray meets a face without a normal
            is_shown = ~torch.tensor([False, *hiding])[mesh.owners[: len(mesh.quads)]]
            mesh = replace(mesh, normals=mesh.normals * is_shown[:, None])
        viewpoint = self.plan.viewpoint
        ego_to_plan = torch.from_numpy(heading_matrix(viewpoint.heading)).float()
        mount = lens.position if isinstance(lens, Camera) else torch.zeros(3)
        origin = ego_to_plan @ mount + torch.tensor([viewpoint.x, viewpoint.y, 0 if mount[2] > 0 else viewpoint.height])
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
        """The id (H, W) of the building or prop at each pixel; 0 for ground and sky."""
        return self.scene.ids[self.primitives]

    def instance_colours(self) -> Tensor:
        """The same as well separated colours (3, H, W); 0 is black."""
        codes = self.scene.ids % 2**24 * 0x9E3779 % 2**24
        return (torch.stack([codes >> shift & 255 for shift in (16, 8, 0)], 1) / 255)[self.primitives].movedim(-1, 0)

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
        facets = torch.where(is_wall, -1 - self.primitives, self.owners * len(Surface) + self.surfaces)
        storey_height = self.scene.storey_heights[self.owners]
        level = self.points()[..., 2] / storey_height
        legible = is_wall & (storey_height * self.lens.density > MIN_STOREY_PIXELS * self.distance)
        return boundaries(facets, wraps) | (boundaries(level.floor(), wraps) & legible)


def boundaries(regions: Tensor, wraps: bool) -> Tensor:
    """Where a map (..., H, W) differs from the pixel to the right or below."""
    edges = regions != regions.roll(-1, -1)
    if not wraps:
        edges[..., -1] = False
    edges[..., :-1, :] |= regions[..., :-1, :] != regions[..., 1:, :]
    return edges
