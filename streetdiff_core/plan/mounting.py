"""A rig's cameras in a plan."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import shapely

from ..errors import InputError
from ..geometry.cameras import Camera, as_matrix
from ..geometry.rigs import Rig
from ..geometry.sphere import heading_matrix
from ..geometry.stops import stop_of
from .outlines import as_point
from .plan import Plan, Viewpoint
from .solids import Solids
from .standing import ELBOW_ROOM, SIDE_PATH_COST, in_lane, without_props_at

SHIFTS = sorted(product(np.arange(-3, 3.01, 0.25).tolist(), repeat=2), key=lambda shift: math.hypot(*shift))


def eye_of(viewpoint: Viewpoint, camera: Camera | None) -> np.ndarray:
    """Where a camera, or else the panorama, is (3,) on the plan. One with a mounting height of its own keeps it."""
    mount = np.array(camera.cam_to_ego)[:3, 3] if camera else np.zeros(3)
    height = viewpoint.elevation + (0 if mount[2] > 0 else viewpoint.height)
    return heading_matrix(viewpoint.heading) @ mount + (viewpoint.x, viewpoint.y, height)


def with_room_for(plan: Plan, rig: Rig) -> tuple[Plan, Rig]:
    """No camera is left inside anything. Each stop steps out of walls, and the props in its way go.

    The first stop takes the viewpoint with it, so that its cameras keep their calibration.
    """
    solids, cameras = Solids(plan), list(rig.cameras)
    for order, stop in enumerate(dict.fromkeys(map(stop_of, cameras))):
        numbers = [number for number, camera in enumerate(cameras) if stop_of(camera) == stop]
        eyes = np.array([eye_of(plan.viewpoint, cameras[number]) for number in numbers])
        if not (shift := _way_out(plan, solids, eyes, cameras[numbers[0]].name)).any():
            continue
        if order == 0:
            x, y = as_point(shift + plan.viewpoint.position)
            plan = replace(plan, viewpoint=replace(plan.viewpoint, x=x, y=y))
        else:
            for number in numbers:
                cameras[number] = _moved(cameras[number], np.r_[shift, 0] @ heading_matrix(plan.viewpoint.heading))
    return without_props_at(plan, [eye_of(plan.viewpoint, camera) for camera in cameras]), Rig(tuple(cameras))


def _way_out(plan: Plan, solids: Solids, eyes: np.ndarray, name: str) -> np.ndarray:
    """The least shift (2,) that takes points (N, 3) out of all solids: a small one, or else one to a street."""

    def is_open(shift: np.ndarray, margin: float) -> bool:
        return not solids.hit(shapely.points(eyes[:, :2] + shift), eyes[:, 2], eyes[:, 2], margin).any()

    def shifts() -> Iterator[np.ndarray]:
        yield from np.array(SHIFTS)
        middle = eyes[:, :2].mean(0)
        yield from np.array(SHIFTS) + in_lane(plan, as_point(middle), SIDE_PATH_COST).position - middle

    if is_open(np.zeros(2), 0):
        return np.zeros(2)
    if (shift := next((shift for shift in shifts() if is_open(shift, ELBOW_ROOM)), None)) is None:
        raise InputError(f"rig: there is no room for {name} and its neighbours outside the walls. Move the camera.")
    return shift


def _moved(camera: Camera, shift: np.ndarray) -> Camera:
    pose = np.array(camera.cam_to_ego)
    pose[:3, 3] += shift
    return replace(camera, cam_to_ego=as_matrix(pose))
