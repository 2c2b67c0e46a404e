"""The migration of a saved workflow, with its subgraphs.

A migrated node's values are left by name in its properties, and `web/migration.js` sets them once the node exists.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

from .graph import PRIMITIVES, Link, Node
from .table import TABLE, migrate

Stored = dict[str, Any]  # a graph, a node or a link, as the front end saves it
VALUES = "streetdiff_values"
LINK_FIELDS = ("id", "origin_id", "origin_slot", "target_id", "target_slot", "type")
INPUT_NODE = -10  # a subgraph's own inputs come from it
ADDED_OFFSET = 40


def migrated_workflow(workflow: Stored) -> Stored | None:
    """The workflow, changed in place, or None if it has nothing old."""
    graphs = list(_graphs(workflow))
    if not any(_is_old(node) for graph in graphs for node in graph["nodes"]):
        return None
    for graph in graphs:
        graph["links"] = [_as_record(link) for link in graph.get("links") or () if link]
    node_ids, link_ids = (_unused_ids(graphs, table) for table in ("nodes", "links"))
    for graph in graphs:
        instances = [node for each in graphs for node in each["nodes"] if node["type"] == graph.get("id")]
        _Graph(graph, instances).migrate(node_ids, link_ids)

    last_node, last_link = next(node_ids), next(link_ids)
    for graph in graphs:
        if "state" in graph:
            graph["state"] |= {"lastNodeId": last_node, "lastLinkId": last_link}
        else:
            graph |= {"last_node_id": last_node, "last_link_id": last_link}
            graph["links"] = [[link[name] for name in LINK_FIELDS] for link in graph["links"]]
    return workflow


def _graphs(graph: Stored) -> Iterator[Stored]:
    yield graph
    for subgraph in (graph.get("definitions") or {}).get("subgraphs") or ():
        yield from _graphs(subgraph)


def _as_record(link: Stored | list[Any]) -> Stored:
    return link if isinstance(link, dict) else dict(zip(LINK_FIELDS, link, strict=False))


def _unused_ids(graphs: list[Stored], table: str) -> Iterator[int]:
    used = [int(each["id"]) for graph in graphs for each in graph[table] if str(each["id"]).isdecimal()]
    return count(max(used, default=0) + 1)


def _widget_values(node: Stored) -> Stored:
    """By 0.4.0's names."""
    names = TABLE[node["type"]].widgets.split() if node["type"] in TABLE else ["value"] * (node["type"] in PRIMITIVES)
    return dict(zip(names, node.get("widgets_values") or (), strict=False))


def _is_old(node: Stored) -> bool:
    if not (rule := TABLE.get(node["type"])):
        return False
    return rule.is_old(
        {each["name"]: 0 for each in node.get("inputs") or ()} if rule.is_renaming else _widget_values(node)
    )


class _Graph:
    """One stored graph, read into the migration's nodes and written back."""

    def __init__(self, graph: Stored, instances: list[Stored]) -> None:
        self.graph, self.instances = graph, instances
        self.stored = {Node(each["type"], _widget_values(each), _is_old(each)): each for each in graph["nodes"]}
        self.by_id = {str(each["id"]): node for node, each in self.stored.items()}
        self.ids = {node: each["id"] for node, each in self.stored.items()}
        self.promoted = self._promoted_slots()
        self.records: dict[Link, Stored] = {}
        slots = {
            slot.get("link"): (node, slot["name"])
            for node, each in self.stored.items()
            for slot in each.get("inputs") or ()
        }
        for record in graph["links"]:
            link = self._origin(record).output(record["origin_slot"])
            self.records[link] = record
            if record["id"] in slots:
                node, name = slots[record["id"]]
                node.inputs[name] = link

    def _promoted_slots(self) -> list[int]:
        """The subgraph's inputs that show as widgets, in the order of its instances' values."""
        to_widgets = {
            s.get("link") for each in self.graph["nodes"] for s in each.get("inputs") or () if s.get("widget")
        }
        return [
            slot for slot, each in enumerate(self.graph.get("inputs") or ()) if to_widgets & {*each.get("linkIds", ())}
        ]

    def _origin(self, record: Stored) -> Node:
        """A promoted widget with one value in all instances stands as a primitive node."""
        if node := self.by_id.get(str(record["origin_id"])):
            return node
        node, slot = Node(""), record["origin_slot"]
        self.ids[node] = record["origin_id"]
        if record["origin_id"] == INPUT_NODE and slot in self.promoted:
            name, position = self.graph["inputs"][slot]["name"], self.promoted.index(slot)
            is_linked = any(
                s["name"] == name and s.get("link") for each in self.instances for s in each.get("inputs", ())
            )
            values = [(each.get("widgets_values") or [])[position : position + 1] for each in self.instances]
            if not is_linked and values and values[0] and all(value == values[0] for value in values):
                node.kind, node.inputs = PRIMITIVES[0], {"value": values[0][0]}
        return node

    def migrate(self, node_ids: Iterator[int], link_ids: Iterator[int]) -> None:
        migrate(self.stored)
        changed = [node for node in self.stored if node.is_old]
        for parent in list(changed):
            for number, node in enumerate(parent.added, 1):
                self._store_beside(parent, node, number, next(node_ids))
                changed.append(node)
        changed_ids = {str(self.ids[node]) for node in changed}
        links = {link: record for link, record in self.records.items() if str(record["target_id"]) not in changed_ids}
        self.graph["links"] = [record | self._origin_fields(link) for link, record in links.items()]
        for node in changed:
            self._write_inputs(node, link_ids)
        self._write_outputs(changed)

    def _store_beside(self, parent: Node, node: Node, number: int, new_id: int) -> None:
        beside = self.stored[parent]
        (x, y), (_, height) = (
            list(v.values() if isinstance(v, dict) else v)[:2] for v in (beside["pos"], beside["size"])
        )
        position = [x + number * ADDED_OFFSET, y + height + number * ADDED_OFFSET * 4 - ADDED_OFFSET * 3]
        shared = {name: beside[name] for name in ("mode", "order") if name in beside}
        self.stored[node] = {"id": new_id, "pos": position, "size": [270, 100], "flags": {}, **shared}
        self.ids[node] = new_id
        self.graph["nodes"].append(self.stored[node])

    def _origin_fields(self, link: Link) -> Stored:
        return {"origin_id": self.ids[link.node], "origin_slot": link.slot}

    def _write_inputs(self, node: Node, link_ids: Iterator[int]) -> None:
        """A link keeps its id, and so its reroutes, at the first input that it feeds."""
        stored, slots, values = self.stored[node], list[Stored](), {}
        for name, value in node.inputs.items():
            if not isinstance(value, Link):
                values[name] = value
                continue
            record = self.records.pop(value, None) or {"id": next(link_ids), "type": "*"}
            target = {"target_id": stored["id"], "target_slot": len(slots)}
            self.graph["links"].append(record | self._origin_fields(value) | target)
            slots.append({"name": name, "type": record["type"], "link": record["id"]})
        properties = stored.get("properties") or {}
        stored |= {
            "type": node.kind,
            "inputs": slots,
            "widgets_values": [],
            "properties": properties | {VALUES: values},
        }

    def _write_outputs(self, changed: list[Node]) -> None:
        """Each output lists its links. The front end names a changed node's outputs itself."""
        by_origin: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for record in self.graph["links"]:
            by_origin[str(record["origin_id"])][record["origin_slot"]].append(record["id"])
        for node in changed:
            used = max(by_origin[str(self.ids[node])], default=-1)
            self.stored[node]["outputs"] = [{"name": "", "type": "*"} for _ in range(used + 1)]
        for stored in self.stored.values():
            for slot, output in enumerate(stored.get("outputs") or ()):
                output["links"] = by_origin[str(stored["id"])][slot]
        for slot, each in enumerate(self.graph.get("inputs") or ()):
            each["linkIds"] = by_origin[str(INPUT_NODE)][slot]
        for position in reversed([i for i, slot in enumerate(self.promoted) if not by_origin[str(INPUT_NODE)][slot]]):
            for instance in self.instances:  # the widget is gone
                del (instance.get("widgets_values") or [])[position : position + 1]
