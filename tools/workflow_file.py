"""Lays nodes out in titled columns, as a ComfyUI workflow file."""

from dataclasses import dataclass, field
from typing import Any

from .comfy_server import Server
from .schemas import is_widget

GAP, TITLE, SLOT, WIDGET = 24, 30, 20, 24
FOOTER = 40  # Nodes 2.0 shows the pack's name there


@dataclass(frozen=True)
class Output:
    node: dict[str, Any]
    slot: int = 0

    def __getitem__(self, slot: int) -> "Output":
        return Output(self.node, slot)


@dataclass
class Workflow:
    server: Server
    nodes: list[dict[str, Any]] = field(default_factory=list)
    links: list[list[Any]] = field(default_factory=list)
    groups: list[dict[str, Any]] = field(default_factory=list)

    def column(self, title: str, width: int = 330) -> None:
        left = sum(group["bounding"][2] + GAP for group in self.groups)
        self.groups.append(
            {
                "id": len(self.groups) + 1,
                "title": title,
                "color": "#8899bb",
                "bounding": [left, 0, width + GAP, 2 * GAP],
            }
        )

    def _place(self, kind: str, height: int, **fields: Any) -> dict[str, Any]:
        box = self.groups[-1]["bounding"]
        node = {"id": len(self.nodes) + 1, "type": kind, "flags": {}, "order": len(self.nodes), "mode": 0}
        node |= {"pos": [box[0] + GAP // 2, box[3] + TITLE], "size": [box[2] - GAP, height], "properties": {}} | fields
        box[3] += TITLE + height + GAP
        self.nodes.append(node)
        return node

    def note(self, text: str, height: int) -> None:
        self._place("MarkdownNote", height, title="Read me", widgets_values=[text], inputs=[], outputs=[])

    def add(self, kind: str, /, title: str = "", room: int = 0, download: Any = None, **values: Any) -> Output:
        """`room` is extra height, for text or a picture. `values` are widget values and links."""
        values, schema = self.server.filled(kind, values), self.server.schemas[kind]
        specs, stored = self.server.inputs(kind, values), []
        if unknown := values.keys() - specs.keys():
            raise KeyError(f"{kind} has no input {unknown}")
        for name, spec in specs.items():
            if is_widget(spec):
                stored += [values[name], *["fixed"] * bool(spec[1].get("control_after_generate"))]
        inputs = [{"name": name, "type": spec[0], "link": None} for name, spec in specs.items() if not is_widget(spec)]
        outputs = [
            {"name": n, "type": t, "links": []} for n, t in zip(schema["output_name"], schema["output"], strict=True)
        ]
        height = SLOT * max(len(inputs), len(outputs)) + WIDGET * len(stored) + FOOTER + room
        node = self._place(kind, height, inputs=inputs, outputs=outputs, widgets_values=stored)
        node["properties"] = {"Node name for S&R": kind} | ({"models": [download]} if download else {})
        node |= {"title": title} if title else {}
        for slot, socket in enumerate(inputs):
            if source := values.get(socket["name"]):
                socket["link"] = len(self.links) + 1
                source.node["outputs"][source.slot]["links"].append(socket["link"])
                self.links.append([socket["link"], source.node["id"], source.slot, node["id"], slot, socket["type"]])
        return Output(node)

    def document(self) -> dict[str, Any]:
        counters = {"last_node_id": len(self.nodes), "last_link_id": len(self.links)}
        view = {"ds": {"scale": 0.62, "offset": [130, 190]}}
        return {
            **counters,
            "nodes": self.nodes,
            "links": self.links,
            "groups": self.groups,
            "extra": view,
            "version": 0.4,
        }
