"""Time of day, weather and colours: what a plan leaves open, and what captions describe."""

import random
from dataclasses import dataclass

from torch import Tensor

from ..errors import require_choice
from .classes import rgb

FACADES = {
    "red": "a8503c",
    "brown": "85624a",
    "beige": "d2bd9c",
    "white": "e6e2d8",
    "grey": "94969a",
    "yellow": "dfb85e",
    "blue": "6f95b8",
    "green": "7fa283",
    "pink": "d9a098",
}
FACADE_ODDS = (4, 3, 5, 4, 3, 2, 1, 1, 1.5)

# Zenith, horizon, cloud, sunlight and skylight, under a clear sky and under a covered one.
SKIES = {
    "day": (("3470c4", "bcd6ec", "ffffff", "fff2dc", "b4bac6"), ("a3adba", "d9dde0", "e6e8ea", "000000", "dadde2")),
    "sunset": (("4a6098", "ffb678", "f7b49a", "ffb070", "a8a0a8"), ("77768c", "dcae90", "b89c98", "000000", "bcaaa6")),
    "night": (("070d20", "1c2848", "262e46", "000000", "3e4660"), ("14161f", "36343e", "30303a", "000000", "464858")),
}
# Metres over which haze takes about two thirds of the contrast.
VISIBILITY = {"clear": 700.0, "overcast": 450.0, "rain": 200.0, "snow": 300.0, "fog": 45.0}


def linear(*codes: str) -> Tensor:
    """Linear light (N, 3) for hexadecimal sRGB codes."""
    return rgb(*codes) ** 2.2


@dataclass(frozen=True)
class Look:
    time: str = "day"
    weather: str = "clear"
    facade: str | None = None  # the colour of most buildings; None mixes them
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("time", self.time, SKIES)
        require_choice("weather", self.weather, VISIBILITY)
        if self.facade is not None:
            require_choice("facade", self.facade, FACADES)

    @classmethod
    def drawn(cls, seed: int) -> "Look":
        rng = random.Random(f"look {seed}")
        time = rng.choices(list(SKIES), (6, 2, 2))[0]
        weather = rng.choices(list(VISIBILITY), (11, 2, 1.5, 4, 1.5))[0]
        return cls(time, weather, rng.choice(list(FACADES)) if rng.random() < 0.5 else None, seed)

    def stream(self, name: object) -> random.Random:
        return random.Random(repr((self.seed, name)))

    def facade_of(self, building_id: int) -> str:
        rng = self.stream(("facade", building_id))
        return self.facade if self.facade and rng.random() < 0.9 else rng.choices(list(FACADES), FACADE_ODDS)[0]
