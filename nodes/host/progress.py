"""What a running node shows."""

from collections.abc import Callable
from typing import Any

import comfy.utils
import latent_preview
from server import PromptServer
from torch import Tensor

TICKS_PER_PICTURE = 100


class Progress:
    """One bar, with previews, over all the sampler calls of a node."""

    def __init__(self, model: Any) -> None:
        self.bar = comfy.utils.ProgressBar(0)
        self.previewer = latent_preview.get_previewer(model.load_device, model.model.latent_format)
        self.started = self.expected = 0

    def next_call(self, pictures: int) -> Callable[[int, Tensor, Tensor, int], None]:
        before, self.started = self.started, self.started + pictures

        def report(step: int, clean: Tensor, _noisy: Tensor, steps: int) -> None:
            preview = self.previewer and self.previewer.decode_latent_to_preview_image("JPEG", clean)
            done = before + pictures * min(1, (step + 1) / steps)
            self.bar.update_absolute(round(TICKS_PER_PICTURE * done), TICKS_PER_PICTURE * self.expected, preview)

        return report


def show_text(text: str, node_id: str) -> None:
    PromptServer.instance.send_progress_text(text, node_id)
