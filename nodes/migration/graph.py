"""Nodes and links as the migration sees them, whichever file they came from."""

from dataclasses import dataclass, field
from typing import Any

PRIMITIVES = ("PrimitiveInt", "PrimitiveFloat", "PrimitiveBoolean", "PrimitiveString", "PrimitiveNode")


@dataclass(eq=False)
class Node:
    kind: str
    inputs: dict[str, Any] = field(default_factory=dict)  # each is a value or a Link
    is_old: bool = False
    outgoing: list["Link"] = field(default_factory=list)
    added: list["Node"] = field(default_factory=list)  # the nodes that took over a part of its work

    def output(self, slot: int = 0) -> "Link":
        self.outgoing.append(link := Link(self, slot))
        return link

    def add(self, kind: str, inputs: dict[str, Any]) -> "Node":
        self.added.append(node := Node(kind, inputs))
        return node


@dataclass(eq=False)
class Link:
    node: Node
    slot: int


def source(value: Any) -> Node | None:
    """The node that feeds an input, through any reroutes."""
    seen = set()
    while isinstance(value, Link) and value.node.kind == "Reroute" and value not in seen:
        seen.add(value)
        value = next(iter(value.node.inputs.values()), None)
    return value.node if isinstance(value, Link) else None


def literal(value: Any) -> Any:
    """An input's value, also if a primitive node holds it. Any other link stays a link."""
    node = source(value)
    return node.inputs.get("value", value) if node and node.kind in PRIMITIVES else value


def upstream(value: Any, name: str) -> list[Node]:
    """The chain of nodes that feed an input, each through its own input of this name."""
    chain: dict[Node, None] = {}
    while (node := source(value)) and node not in chain:
        chain[node], value = None, node.inputs.get(name)
    return list(chain)
