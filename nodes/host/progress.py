"""What a running node shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import comfy.utils
import latent_preview
import torch
from comfy_execution.graph_utils import ExecutionBlocker
from server import PromptServer
from torch import Tensor

TICKS_PER_PICTURE = 100


class Progress:
    """One bar, with previews, over all the sampler calls of a node."""

    def __init__(self, model: Any) -> None:
        self.bar = comfy.utils.ProgressBar(0)
        self.previewer = latent_preview.get_previewer(model.load_device, model.model.latent_format)
        self.done = self.expected = 0

    @contextmanager
    def call(self, pictures: int, shown: Callable[[Tensor], Tensor] = torch.detach) -> Iterator[Callable[..., None]]:
        """A sampler's callback. The pictures count as done unless the call fails."""

        def report(step: int, clean: Tensor, _noisy: Tensor, steps: int) -> None:
            preview = self.previewer and self.previewer.decode_latent_to_preview_image("JPEG", shown(clean))
            done = self.done + pictures * min(1, (step + 1) / steps)
            self.bar.update_absolute(round(TICKS_PER_PICTURE * done), TICKS_PER_PICTURE * self.expected, preview)

        yield report
        self.done += pictures


def show_text(text: str, node_id: str) -> None:
    PromptServer.instance.send_progress_text(text, node_id)


def stopping(message: str) -> ExecutionBlocker:
    """An output that stops whatever is wired to it, with this error."""
    return ExecutionBlocker(message)
