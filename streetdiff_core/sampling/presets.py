"""How much denoising a picture gets."""

from dataclasses import dataclass

from ..errors import InputError, require_choice, require_range
from .schedule import sigma_at

MAX_STEPS = 1000
STANDARD = "standard"


@dataclass(frozen=True)
class Preset:
    fresh_steps: int  # from pure noise
    pass_steps: int  # over a picture
    guided_above: float = 0.0  # a noise level; below it guidance changes little (Kynkäänniemi et al., 2024)

    @classmethod
    def of(cls, preset: str, steps: int) -> "Preset":
        """The named preset, unless there are `steps`."""
        require_choice("preset", preset, SAMPLING_PRESETS)
        if steps and preset != STANDARD:
            raise InputError(f"preset is {preset}, but steps is {steps}. Leave one of them out.")
        return cls.custom(steps) if steps else SAMPLING_PRESETS[preset]

    @classmethod
    def custom(cls, steps: int) -> "Preset":
        """As a stock sampler takes its steps: in every pass, and all guided."""
        require_range("steps", steps, 1, MAX_STEPS)
        return cls(steps, steps)

    def steps(self, noise_level: float) -> int:
        return self.fresh_steps if noise_level >= 1 else self.pass_steps

    def least_guided_sigma(self, *, is_flow: bool = False) -> float:
        return sigma_at(self.guided_above, is_flow=is_flow) if self.guided_above else 0.0


SAMPLING_PRESETS = {"draft": Preset(8, 5, 0.5), STANDARD: Preset(20, 12, 0.2), "fine": Preset(25, 16)}
