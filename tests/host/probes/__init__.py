"""Extra nodes for the test server. Only ComfyUI imports this package."""

from . import autoencoders, controls, instruments, transformers, unets  # noqa: F401
from .registry import NODE_CLASS_MAPPINGS

__all__ = ["NODE_CLASS_MAPPINGS"]
