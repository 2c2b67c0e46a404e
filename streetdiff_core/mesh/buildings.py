"""The faces of buildings and barriers."""

from collections.abc import Iterator

import numpy as np
import shapely

from ..plan.outlines import Shape, edges_of, merged
from ..plan.things import Barrier, Building, Part
from .faces import Faces, Surface, prisms, sides, undersides
from .roofs import roof_of

MATERIALS = {
    "brick": "#a0523d", "stone": "#b3aa98", "sandstone": "#cdb48a", "concrete": "#a5a5a0", "plaster": "#ddd5c4",
    "wood": "#8a6844", "glass": "#6d8ca0", "metal": "#8d9398", "copper": "#6aa592", "slate": "#4e535b",
    "roof_tiles": "#a2503a", "tar_paper": "#3e3e40", "grass": "#5f8040", "thatch": "#9c8658",
}  # fmt: skip
POST_SPACING = 2.0
RAILS = (0.35, 0.65, 1.0)  # of a fence's height


def building_faces(building: Building) -> Iterator[Faces]:
    for part in building.volumes:
        floors = [(shape, floor) for shape, floor in building.floors_of(part) if floor <= part.eaves]
        if floors or (part.shape.area and part.min_height > part.eaves):
            yield from _part_faces(part, floors or [(part.shape, part.eaves)])


def _part_faces(part: Part, floors: list[tuple[Shape, float]]) -> Iterator[Faces]:
    roof = roof_of(part, merged(shape for shape, _ in floors) if len(floors) > 1 else floors[0][0])
    yield Faces(roof.quads, Surface.ROOF, colour=part.roof_colour or MATERIALS.get(part.roof_material, ""))
    colour, rim = part.colour or MATERIALS.get(part.material, ""), part.shape.boundary
    for shape, floor in floors:
        creased = shapely.snap(shape, shapely.multipoints(roof.creases), 1e-6) if len(roof.creases) else shape
        walls = sides(creased, floor, roof.wall_top)
        is_outer = shapely.dwithin(rim, shapely.points(walls[:, :2, :2].mean(1)), 1e-4) if len(floors) > 1 else True
        yield Faces(walls, np.where(is_outer, Surface.WALL, Surface.MASONRY), colour=colour)
        if floor:
            yield Faces(undersides(shape, floor), Surface.MASONRY, colour=colour)


def barrier_faces(barrier: Barrier) -> Iterator[Faces]:
    if barrier.kind != "fence":
        surface = Surface.HEDGE if barrier.kind == "hedge" else Surface.MASONRY
        yield Faces(prisms(barrier.shape, 0, barrier.height), surface)
        return
    for share in RAILS:
        yield Faces(prisms(barrier.shape, share * barrier.height - 0.06, share * barrier.height), Surface.METAL)
    posts = np.unique(edges_of(barrier.course.shape.segmentize(POST_SPACING)).reshape(-1, 2), axis=0)
    yield Faces(sides(shapely.box(*(posts - 0.04).T, *(posts + 0.04).T).tolist(), 0, barrier.height), Surface.METAL)
