"""The options that name LoRAs."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, require_range

LORA_METAVAR = "FILE[:STRENGTH]"
DEFAULT_TOKEN = "cam0"


@dataclass(frozen=True)
class LoraChoice:
    option: str
    file: Path
    strength: float = 1.0

    def __post_init__(self) -> None:
        require_range(f"{self.option} {self.file}: its strength", self.strength, -10, 10)

    @classmethod
    def parse(cls, option: str, text: str) -> "LoraChoice":
        """A colon that no number follows is part of the name, as after a drive's letter."""
        file, colon, ending = text.rpartition(":")
        try:
            strength = float(ending)
        except ValueError:
            return cls(option, Path(text))
        return cls(option, Path(file), strength) if colon else cls(option, Path(text))

    def reported(self) -> dict[str, str | float]:
        return {"file": str(self.file), "strength": self.strength}


@dataclass(frozen=True)
class CameraChoice:
    camera: str
    lora: LoraChoice
    token: str = DEFAULT_TOKEN

    @classmethod
    def parse(cls, words: list[str]) -> "CameraChoice":
        if len(words) not in (2, 3) or not words[0]:
            raise InputError(
                "--camera-lora takes a camera, a file and perhaps a token, as in CAM_FRONT front.safetensors cam0."
            )
        camera, file, *token = words
        return cls(camera, LoraChoice.parse("--camera-lora", file), *token)


def lora_choices(args: Namespace) -> list[LoraChoice]:
    return [LoraChoice.parse("--lora", text) for text in args.lora or ()]


def camera_choices(args: Namespace) -> list[CameraChoice]:
    return [CameraChoice.parse(words) for words in args.camera_lora or ()]


def panorama_choice(args: Namespace) -> LoraChoice | None:
    return LoraChoice.parse("--panorama-lora", args.panorama_lora) if args.panorama_lora else None
