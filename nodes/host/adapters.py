"""A LoRA and a token for one camera. The MODEL carries them, switched off until that camera is sampled."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import comfy.sd

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.geometry.cameras import Lens
from ...streetdiff_core.geometry.rigs import Rig
from ...streetdiff_core.geometry.stops import is_named, require_named
from .conditioning import Conditioning, encoded, joined
from .switching import Switch

ADAPTERS = "streetdiff_camera_adapters"


@dataclass(frozen=True)
class Adapter:
    camera: str
    switch: Switch
    token: list[Any] | None  # an entry of a conditioning

    def serves(self, lens: Lens) -> bool:
        return is_named(self.camera, lens)


def adapters_of(model: Any) -> tuple[Adapter, ...]:
    return model.get_attachment(ADAPTERS) or ()


def with_adapter(model: Any, clip: Any, camera: str, lora: dict[str, Any], strength: float, token: str) -> Any:
    patched = comfy.sd.load_lora_for_models(model, None, lora, strength, 0)[0].patches
    added = {key: own for key, patches in patched.items() if (own := patches[len(model.patches.get(key, ())) :])}
    if not added:
        raise InputError("lora_name: none of this LoRA's weights fit the model. Choose one that was made for it.")
    model, switch = model.clone(), Switch()
    for key, patches in added.items():
        switch.install(model, key, [None, patches], "Choose a LoRA of the attention layers alone.")
    adapter = Adapter(camera.strip(), switch, encoded(clip, token)[0] if token.strip() else None)
    model.set_attachments(ADAPTERS, (*adapters_of(model), adapter))
    return model


def require_cameras(model: Any, rig: Rig) -> None:
    for adapter in adapters_of(model):
        require_named(adapter.camera, rig, "A Camera LoRA")


@contextmanager
def adapted(adapters: Sequence[Adapter]) -> Iterator[None]:
    try:
        for adapter in adapters:
            adapter.switch.active = 1
        yield
    finally:
        for adapter in adapters:
            adapter.switch.active = 0


def with_tokens(conditioning: Conditioning, adapters: Sequence[Adapter]) -> Conditioning:
    for token in (adapter.token for adapter in adapters if adapter.token):
        conditioning = [joined(entry, token) for entry in conditioning]
    return conditioning
