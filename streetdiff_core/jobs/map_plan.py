"""A plan from a map, with the camera moved to where the user wants it."""

from dataclasses import dataclass, replace

from ..errors import InputError
from ..maps.sources import MapSettings, MapSource
from ..plan.file import plan_from_json, plan_to_json
from ..plan.plan import Plan, Viewpoint
from ..plan.standing import facing_traffic, standing_at

REMEDIES = {
    **dict.fromkeys(("latitude", "longitude"), "location to auto"),
    "dress": "it to on",
    "driving_side": f"it to {MapSettings.driving_side}",
}


@dataclass(frozen=True, kw_only=True)
class MapReading:
    source: MapSource
    settings: MapSettings
    forward: float = 0.0  # metres up the map, from where it puts the camera
    left: float = 0.0
    turn: float = 0.0  # degrees to the right

    def __post_init__(self) -> None:
        for name in self.source.unused:
            if (value := getattr(self.settings, name)) != (default := getattr(MapSettings, name)):
                raise InputError(
                    f"{name} is {value}, but this kind of map has no use for it. "
                    f"Set {REMEDIES.get(name) or f'it to {default:g}'}."
                )


def read_plan(job: MapReading) -> tuple[Plan, Viewpoint]:
    """The plan, rounded as its file is so that saving it changes nothing, and the map's own viewpoint."""
    plan = job.source.plan(job.settings)
    home = plan.viewpoint
    plan = standing_at(plan, replace(home, x=home.x + job.forward, y=home.y + job.left))
    has_new_street = job.source.follows_traffic and (job.forward or job.left)
    viewpoint = facing_traffic(plan, plan.viewpoint) if has_new_street else plan.viewpoint
    plan = replace(plan, viewpoint=replace(viewpoint, heading=viewpoint.heading + job.turn))
    return plan_from_json(plan_to_json(plan), "plan"), home
