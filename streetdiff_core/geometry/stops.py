"""Where a rig's cameras stand. One panorama shows one stop."""

import torch

from ..errors import InputError
from .cameras import Camera, Lens
from .rigs import Rig

SAME_PLACE = 1e-3  # metres
VEHICLE_SPAN = 4.0  # metres between the cameras of one vehicle, at most


def spread(rig: Rig) -> float:
    """Metres from the first camera to the furthest."""
    positions = torch.stack([camera.position for camera in rig.cameras])
    return float((positions - positions[0]).norm(dim=1).max())


def is_centred(rig: Rig) -> bool:
    """Whether all cameras stand where a panorama is taken."""
    return all(camera.position.norm() < SAME_PLACE for camera in rig.cameras)


def centred(rig: Rig) -> Rig:
    return Rig(tuple(camera.centred() for camera in rig.cameras))


def stop_of(camera: Camera) -> str:
    """`Rig.along_path` names later stops' cameras NAME@1 and on."""
    return camera.name.partition("@")[2]


def at_first_stop(rig: Rig) -> list[int]:
    """The numbers of the cameras that stand with the first."""
    first, numbers = rig.cameras[0], []
    for number, camera in enumerate(rig.cameras):
        reach = VEHICLE_SPAN if stop_of(camera) == stop_of(first) else SAME_PLACE
        if (camera.position - first.position).norm() <= reach:
            numbers.append(number)
    return numbers


def has_several_stops(rig: Rig) -> bool:
    return len(at_first_stop(rig)) < len(rig)


def require_one_stop(rig: Rig, remedy: str = "Use the cameras of one stop") -> None:
    if has_several_stops(rig):
        raise InputError(
            f"rig: its cameras stand at different stops, {spread(rig):.1f} m apart, which one panorama cannot show. "
            f"{remedy}."
        )


def is_named(name: str, lens: Lens) -> bool:
    """Whether a lens is the camera of this name, at any stop."""
    return isinstance(lens, Camera) and name in (lens.name, lens.name.rpartition("@")[0])


def require_named(name: str, rig: Rig, owner: str) -> None:
    if not name or not any(is_named(name, camera) for camera in rig.cameras):
        names = ", ".join(camera.name for camera in rig.cameras[:12])
        raise InputError(f"{owner} is for {name!r}, which the rig lacks. Choose one of: {names}.")
