"""A plan seen from above."""

import math

import torch
from PIL import ImageDraw, ImageFont
from torch import Tensor

from ..geometry.cameras import Camera
from ..pictures import to_image, to_tensor
from .raycast import cast
from .scene import Frame, Scene

ALTITUDE = 3000.0  # high enough to hide every wall
SPAN, MOST_SPAN = 100.0, 600.0


def span_of(scene: Scene) -> float:
    """Metres across a preview that shows most of a plan."""
    plan = scene.plan
    roads = [street.line for street in plan.streets] or [area.outline for area in plan.areas if area.kind != "grass"]
    reach = [abs(value) for road in roads for corner in road for value in corner]
    return min(MOST_SPAN, max(SPAN, 1.5 * max(reach, default=0)))


def top_down(scene: Scene, span: float = SPAN, size: int = 512) -> Tensor:
    """The plan round its viewpoint (3, size, size), x up, with the camera in red, a scale, north and any credit."""
    plan, viewpoint = scene.plan, scene.plan.viewpoint
    camera = Camera.looking(0, -90, 2 * math.degrees(span / 2 / ALTITUDE), size)
    origin, rays = torch.tensor([viewpoint.x, viewpoint.y, ALTITUDE]), camera.rays()
    frame = Frame(scene, camera, origin, rays, *cast(scene.mesh, origin, rays))
    image = to_image(torch.maximum(0.8 * frame.segmentation(), frame.lines() * 0.9))
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(14)

    def arrow(x: float, y: float, heading: float, colour: str) -> None:
        corners = ((math.radians(heading + turn), reach) for turn, reach in ((0, 18), (140, 10), (220, 10)))
        pen.polygon([(x + r * math.sin(angle), y - r * math.cos(angle)) for angle, r in corners], colour, "white")

    def write(x: float, y: float, text: str, anchor: str) -> None:
        pen.text((x, y), text, "white", font, anchor, stroke_width=2, stroke_fill="black")

    arrow(size / 2, size / 2, viewpoint.heading, "red")
    metres = 10 * round(span / 50)
    pen.rectangle([12, size - 16, 12 + size * metres / span, size - 10], "white", "black")
    write(12, size - 22, f"{metres} m", "ls")
    write(size - 8, size - 10, " ".join(plan.credit.split())[:200], "rs")
    if plan.north is not None:
        arrow(size - 28, 28, plan.north, "black")
        write(size - 28, 56, "N", "ms")
    return to_tensor(image)
