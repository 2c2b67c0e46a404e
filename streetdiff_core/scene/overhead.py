"""A plan seen from above."""

import math

import torch
from PIL import ImageDraw
from torch import Tensor

from ..geometry.cameras import Camera
from ..pictures import to_image, to_tensor
from .raycast import cast
from .render import Frame, Scene

ALTITUDE = 3000.0  # high enough to hide every wall
SPAN = 100.0


def top_down(scene: Scene, size: int = 512) -> Tensor:
    """The 100 m round the viewpoint (3, size, size), forward up, with the camera as a red arrowhead."""
    viewpoint = scene.plan.viewpoint
    camera = Camera.looking(0, -90, 2 * math.degrees(SPAN / 2 / ALTITUDE), size)
    origin, rays = torch.tensor([viewpoint.x, viewpoint.y, ALTITUDE]), camera.rays()
    frame = Frame(scene, camera, origin, rays, *cast(scene.mesh, origin, rays))
    image = to_image(torch.maximum(0.8 * frame.segmentation(), frame.lines() * 0.9))
    corners = [
        (math.radians(viewpoint.heading + turn), reach) for turn, reach in ((0, 0.035), (140, 0.02), (220, 0.02))
    ]
    arrow = [
        (size * (0.5 + reach * math.sin(angle)), size * (0.5 - reach * math.cos(angle))) for angle, reach in corners
    ]
    ImageDraw.Draw(image).polygon(arrow, fill="red", outline="white")
    return to_tensor(image)
