"""ComfyUI's entry point."""

from typing import Any

WEB_DIRECTORY = "web"


async def comfy_entrypoint() -> Any:
    from .nodes import StreetDiffExtension  # here, so that tools can import this folder without ComfyUI

    return StreetDiffExtension()
