"""The migration of an API prompt."""

from typing import Any

from .graph import Link, Node
from .table import TABLE, migrate

Prompt = dict[str, Any]


def migrated_prompt(prompt: Prompt) -> Prompt:
    """Nodes keep their ids. A node that is added takes the id of the one that it came from, and a number."""
    nodes = {key: Node(entry.get("class_type", "")) for key, entry in prompt.items()}
    for key, node in nodes.items():
        for name, value in prompt[key].get("inputs", {}).items():
            is_link = isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and value[0] in nodes
            node.inputs[name] = nodes[value[0]].output(value[1]) if is_link else value
        node.is_old = node.kind in TABLE and TABLE[node.kind].is_old(node.inputs)
    if not any(node.is_old for node in nodes.values()):
        return prompt
    migrate(nodes.values())
    nodes |= {f"{key}_{n}": added for key, node in nodes.items() for n, added in enumerate(node.added, 1)}
    keys = {node: key for key, node in nodes.items()}

    def stored(value: Any) -> Any:
        return [keys[value.node], value.slot] if isinstance(value, Link) else value

    return {
        key: prompt.get(key, {}) | {"class_type": node.kind, "inputs": {k: stored(v) for k, v in node.inputs.items()}}
        for key, node in nodes.items()
    }
