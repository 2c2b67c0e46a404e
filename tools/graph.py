"""Workflows in the form that ComfyUI's server takes: built node by node, or from the shipped templates."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .comfy_server import Server
from .run import ROOT

Prompt = dict[str, Any]
WORKFLOWS = {path.stem: path for path in sorted((ROOT / "workflows").glob("*.json"))}


def widget_values(server: Server, node: dict[str, Any]) -> dict[str, Any]:
    """A template's node's values by name. Which names follow a choice depends on its value."""
    values: dict[str, Any] = {}
    for value in (value for value in node["widgets_values"] if value != "fixed"):
        values[list(server.filled(node["type"], values))[len(values)]] = value
    return values


def api_prompt(server: Server, name: str) -> Prompt:
    """What the front end queues for a shipped workflow, without a browser."""
    stored = json.loads(WORKFLOWS[name].read_bytes())
    links, prompt = {link[0]: [str(link[1]), link[2]] for link in stored["links"]}, {}
    for node in (node for node in stored["nodes"] if node["type"] != "MarkdownNote"):
        inputs = widget_values(server, node)
        inputs |= {socket["name"]: links[socket["link"]] for socket in node["inputs"] if socket["link"]}
        prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
    return prompt


@dataclass(frozen=True)
class Link:
    node: str
    slot: int = 0

    def __getitem__(self, slot: int) -> "Link":
        return Link(self.node, slot)


class Graph:
    """`g.KSampler(seed=1, ...)` adds a node, with defaults for its other widgets. The pack's prefix is implied."""

    def __init__(self, server: Server) -> None:
        self.server, self.prompt = server, Prompt()

    def __getattr__(self, kind: str) -> Callable[..., Link]:
        return partial(self.add, f"StreetDiff{kind}" if f"StreetDiff{kind}" in self.server.schemas else kind)

    def add(self, node: str, /, **inputs: Any) -> Link:
        filled, key = self.server.filled(node, inputs), str(len(self.prompt))
        stored = {
            name: [value.node, value.slot] if isinstance(value, Link) else value for name, value in filled.items()
        }
        self.prompt[key] = {"class_type": node, "inputs": stored}
        return Link(key)
