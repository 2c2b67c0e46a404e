"""A plan from a map, with the camera moved to where the user wants it."""

from dataclasses import dataclass, replace

from ..errors import InputError
from ..maps.sources import MapSettings, MapSource
from ..maps.survey import standing_at
from ..plan.file import plan_from_json, plan_to_json
from ..plan.plan import Plan, Viewpoint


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
                remedy = {"latitude": "location to auto", "longitude": "location to auto", "dress": "it to on"}
                raise InputError(
                    f"{name} is {value}, but this kind of map has no use for it. "
                    f"Set {remedy.get(name, f'it to {default:g}')}."
                )


def read_plan(job: MapReading) -> tuple[Plan, Viewpoint]:
    """The plan, rounded as its file is so that saving it changes nothing, and the map's own viewpoint."""
    plan = job.source.plan(job.settings)
    home = plan.viewpoint
    moved = replace(home, x=home.x + job.forward, y=home.y + job.left, heading=home.heading + job.turn)
    return plan_from_json(plan_to_json(standing_at(plan, moved)), "plan"), home
