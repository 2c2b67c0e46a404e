"""Where the host hands over what may need migrating."""

from collections.abc import Callable
from typing import Any

from aiohttp import web
from server import PromptServer

Document = dict[str, Any]


def migrate_on_arrival(prompts: Callable[[Document], Document], workflows: Callable[[Document], Any]) -> None:
    """Queued prompts are migrated before the host checks them. The front end asks for what it is about to open."""
    server = PromptServer.instance

    def on_prompt(request: Document) -> Document:
        return request | {"prompt": prompts(request["prompt"])} if "prompt" in request else request

    async def prompt(request: web.Request) -> web.Response:
        return web.json_response(prompts(await request.json()))

    async def workflow(request: web.Request) -> web.Response:
        return web.json_response(workflows(await request.json()))

    server.add_on_prompt_handler(on_prompt)
    server.routes.post("/streetdiff/migrate/prompt")(prompt)
    server.routes.post("/streetdiff/migrate/workflow")(workflow)
