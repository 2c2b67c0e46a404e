"""Denoising a batch in batches that fit the memory."""

from collections.abc import Callable

import torch
from torch import Tensor

from .backend import Batch


def is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.cuda.OutOfMemoryError) or "out of memory" in str(error).lower()  # Apple's is untyped


class Batcher:
    """It halves a batch that runs out of memory, and keeps to that size from then on."""

    def __init__(self, is_short: Callable[[RuntimeError], bool] = is_out_of_memory) -> None:
        self.is_short, self.most_pixels = is_short, float("inf")

    def denoise(self, denoise: Callable[[Batch], Tensor], batch: Batch, most: int) -> Tensor:
        done, results, pixels = 0, [], batch.lenses[0].width * batch.lenses[0].height
        while done < len(batch.lenses):
            size = max(1, int(min(most, len(batch.lenses) - done, self.most_pixels / pixels)))
            try:
                results.append(denoise(batch.part(slice(done, done + size))))
                done += size
            except RuntimeError as error:
                if size == 1 or not self.is_short(error):
                    raise
                self.most_pixels = size // 2 * pixels
        return torch.cat(results)
