"""The one table from 0.4.0's nodes and inputs to today's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from ...streetdiff_core.jobs.aim import HORIZONTAL, LONGER_SIDE, Aim
from ...streetdiff_core.jobs.stitch import KEEP_EXPOSURE, LABELS, MATCH_EXPOSURE
from ...streetdiff_core.maps.sources import (
    PICTURES,
    UNUSED_BY_EXTRACTS,
    UNUSED_BY_PICTURES,
    UNUSED_BY_PLANS,
    MapSettings,
)
from ...streetdiff_core.sampling.backend import MINI
from ...streetdiff_core.sampling.presets import STANDARD
from ..choices import AUTO, CUSTOM
from ..maps import NO_FILE, OFF, ON
from ..prompts import CONTROL_MODEL
from ..retouching import MASK, SEAM_AND_POLES, VIEW
from ..rigs import ONE_STOP, SEVERAL_STOPS
from ..saving import PREVIEW_ONLY
from ..views import COUPLED, INDEPENDENT, RESTYLE, TRAINED
from .graph import Link, Node, literal, source, upstream

Inputs = dict[str, Any]


def _choice(name: str, option: str, settings: Inputs) -> Inputs:
    return {name: option} | {f"{name}.{key}": value for key, value in settings.items() if value is not None}


def _auto(name: str, value: Any, setting: str = "pixels") -> Inputs:
    """0 stood for auto."""
    if isinstance(value, str):
        return {name: value}
    return _choice(name, CUSTOM, {setting: value}) if literal(value) else {name: AUTO}


def _without(inputs: Inputs, *names: str) -> Inputs:
    return {name: value for name, value in inputs.items() if name not in names}


def _sampler(node: Node) -> None:
    steps, preset = node.inputs.pop("steps"), literal(node.inputs.get("preset", STANDARD))
    node.inputs |= _choice("preset", CUSTOM, {"steps": steps}) if literal(steps) else {"preset": preset}


def _pano_branch(node: Node) -> None:
    _sampler(node)
    node.inputs |= _auto("width", node.inputs.get("width")) | _auto("height", node.inputs.get("height"))
    node.inputs.setdefault("noise_level", AUTO)


def _structure_prompt(node: Node) -> None:
    settings = {name: node.inputs.pop(name, default) for name, default in (("strength", 0.7), ("start_percent", 0))}
    end = _choice("end_percent", CUSTOM, {"percent": node.inputs.pop("end_percent", 1)})
    node.inputs |= _choice("control", CONTROL_MODEL, settings | end)


def _pam_sampler(node: Node) -> None:
    _sampler(node)
    node.inputs |= _auto("sample_size", node.inputs.get("sample_size"))


def _multi_view_sampler(node: Node) -> None:
    """It did nine jobs, chosen by which inputs were set."""
    old = dict(node.inputs)
    _pam_sampler(node)
    own = ("rig", "weights", "plan", "mask", "rounds", "coupled", "views_at_once", "refine_width", "repair")
    node.inputs = _without(node.inputs, *own) | _auto("noise_level", old.get("noise_level"), "level")
    at_once, is_coupled = {"views_at_once": old.get("views_at_once", 4)}, literal(old.get("coupled", True))
    if retouches := _retouches(old, is_coupled, at_once):
        _retouch(node, old, retouches)
        return
    node.inputs |= {"rig": old["rig"]} if "rig" in old else {}
    if is_coupled and "plan" in old:
        node.kind = "StreetDiffPaintCameras"
        node.inputs["rig"] = old.get("rig") or _ring(node, old) or _camera_rig_node(node, None)
    elif is_coupled and "weights" not in old:
        rounds = _auto("rounds", old.get("rounds"), "count")
        node.inputs |= _choice("mode", RESTYLE if _restyles(old) else COUPLED, rounds | at_once)
    else:
        node.inputs |= (
            _choice("mode", TRAINED, {"weights": old["weights"]})
            if is_coupled
            else _choice("mode", INDEPENDENT, at_once)
        )
        if "panorama" not in old:  # it had no effect
            node.inputs = _without(node.inputs, "noise_level.level") | {"noise_level": AUTO}


def _retouches(old: Inputs, is_coupled: bool, at_once: Inputs) -> list[tuple[str, Inputs]]:
    """The nodes that now do its work on a finished panorama, each with its own inputs."""
    repaint, jobs = "StreetDiffRepaint360", []
    if "mask" in old:
        jobs.append((repaint, _choice("region", MASK, {"mask": old["mask"]} | at_once)))
    if literal(old.get("repair")):
        jobs.append((repaint, _choice("region", SEAM_AND_POLES, at_once)))
    if literal(old.get("refine_width")):
        jobs.append(("StreetDiffRefine360", _auto("width", old["refine_width"]) | at_once))
    cameras = upstream(old.get("rig"), "earlier")
    is_aimed = cameras and all(c.kind == "StreetDiffAimCamera" and c.inputs.get("stops") == ONE_STOP for c in cameras)
    if not jobs and is_aimed and is_coupled and "panorama" in old and not {"plan", "weights"} & old.keys():
        jobs.append((repaint, _choice("region", VIEW, {"rig": old["rig"]} | at_once)))
    return jobs


def _retouch(node: Node, old: Inputs, jobs: list[tuple[str, Inputs]]) -> None:
    """The node becomes the first job. Extract Views gives the views and the rig that it used to."""
    readers, shared, (node.kind, first) = list(node.outgoing), dict(node.inputs), jobs[0]
    node.inputs |= first
    last = node
    for kind, inputs in jobs[1:]:
        last = node.add(kind, shared | inputs | {"panorama": last.output()})
    views = last
    if any(link.slot < 2 for link in readers):
        rig = old.get("rig") or _ring(node, old)
        inputs = {"panorama": last.output(), "labels": False} | ({"rig": rig} if rig else {})
        views = node.add("StreetDiffExtractViews", inputs)
    for link in readers:
        link.node, link.slot = (last, 0) if link.slot == 2 else (views, link.slot)


def _ring(node: Node, old: Inputs) -> Link | None:
    """The rig that it used by default, if its size is known before the model is loaded."""
    is_mini = any(each.kind == "StreetDiffMiniLoader" for each in upstream(old.get("model"), "model"))
    size = old["sample_size"] if literal(old.get("sample_size")) else is_mini and MINI.view_size
    return _camera_rig_node(node, size) if size else None


def _camera_rig_node(node: Node, size: Any) -> Link:
    return node.add("StreetDiffCameraRig", {"rig": "ring", "stops": ONE_STOP} | _auto("size", size)).output()


def _restyles(old: Inputs) -> bool:
    """Whether it set a noise level over anything but its own prompt's draft."""
    panorama = source(old.get("panorama"))
    if panorama is None or not literal(old.get("noise_level")):
        return False
    same_prompt = source(panorama.inputs.get("positive")) is source(old.get("positive"))
    return not (panorama.kind == "StreetDiffPanoBranch" and same_prompt)


def _camera_rig(node: Node) -> None:
    old = node.inputs
    path = {"count": old.get("stops", 1), "spacing": old.get("stop_spacing", 5), "turn": old.get("stop_turn", 0)}
    stops = {"stops": ONE_STOP} if literal(path["count"]) in (1, ONE_STOP) else _choice("stops", SEVERAL_STOPS, path)
    node.inputs = _without(old, "stop_spacing", "stop_turn", "heading", "pitch", "fov", "photo")
    node.inputs |= _auto("size", old["size"]) | stops
    if literal(old.get("rig")) == "one view":
        # The default was offered as a phone's field of view, which lies across a photo's longer side.
        fov = old.get("fov", Aim.lens)
        lens = HORIZONTAL if "photo" in old and literal(fov) != Aim.lens else LONGER_SIDE
        aim = {"heading": 0, "pitch": 0} | {name: old[name] for name in ("heading", "pitch", "photo") if name in old}
        node.kind = "StreetDiffAimCamera"
        node.inputs = _without(node.inputs, "rig") | aim | _choice("lens", lens, {"fov": fov})


def _stitch(node: Node) -> None:
    old = node.inputs
    node.inputs = _without(old, "shape", "width", "match_exposure", "labels", "background")
    if "background" in old:
        node.kind = "StreetDiffPasteViews"
        node.inputs |= {"panorama": old["background"], "labels": old.get("labels", False)}
        return
    exposure = MATCH_EXPOSURE if literal(old.get("match_exposure", True)) else KEEP_EXPOSURE
    node.inputs["blend"] = LABELS if literal(old.get("labels")) is True else exposure
    node.inputs["shape"] = AUTO if literal(old.get("shape", "band")) == "band" else old["shape"]
    node.inputs |= _auto("width", old["width"])


def _street_plan(node: Node) -> None:
    node.inputs |= {"street_type": node.inputs.pop("preset"), "driving_side": MapSettings.driving_side}


def _bev_to_seg(node: Node) -> None:
    size = {name: node.inputs.pop(name, default) for name, default in (("width", 2048), ("height", 512))}
    node.inputs |= {"size": AUTO} if "rig" in node.inputs else _choice("size", CUSTOM, size)
    node.inputs.setdefault("shapes", "modelled")


def _save_360(node: Node) -> None:
    quality, format = node.inputs.pop("quality"), literal(node.inputs.get("format"))
    node.inputs |= _choice("format", format, {"quality": quality} if format in ("jpeg", "webp") else {})
    if format == PREVIEW_ONLY:
        node.inputs["layout"] = "panorama"


def _map_plan(node: Node) -> None:
    """What its map made no use of is reset, since that is now refused."""
    old = node.inputs
    frozen, file = literal(old.get("frozen_plan", "")), literal(old.get("file", NO_FILE))
    suffix = PurePath(file).suffix.lower() if isinstance(file, str) else ".json"
    unused: tuple[str, ...] = ()  # what a JSON file holds is not known from its name
    if isinstance(frozen, str) and frozen.strip():
        unused, old = UNUSED_BY_PLANS, _without(old, "image") | {"file": NO_FILE}
    elif file == NO_FILE or suffix in PICTURES:
        unused = UNUSED_BY_PICTURES
    elif suffix != ".json":
        unused = UNUSED_BY_EXTRACTS
    old = old | {name: getattr(MapSettings, name) for name in (*unused, "driving_side")}
    dressing = {name: old.get(name, getattr(MapSettings, name)) for name in ("traffic", "trees")}
    place = {name: old.get(name, 0) for name in ("latitude", "longitude")}
    node.inputs = _without(old, *dressing, *place, *([] if file == NO_FILE else ["image"]))
    node.inputs |= _choice("dress", ON, dressing) if literal(old["dress"]) else {"dress": OFF}
    node.inputs |= _choice("location", CUSTOM, place) if any(map(literal, place.values())) else {"location": AUTO}


@dataclass(frozen=True)
class Rule:
    apply: Callable[[Node], None]
    widgets: str  # in the order of 0.4.0's saved values
    marker: str  # a number or a switch then. Today it is gone, and a choice is saved in its place
    is_renaming: bool = False  # then the marker is a choice too, and only its name tells

    def is_old(self, inputs: Inputs) -> bool:
        return self.marker in inputs and (self.is_renaming or not isinstance(inputs[self.marker], str))


SAMPLER = "seed control_after_generate steps cfg sampler_name scheduler batch_size"
# Rigs come first, since the samplers' rule looks at what they have become.
TABLE = {
    "StreetDiffCameraRig": Rule(_camera_rig, "rig size stops stop_spacing stop_turn heading pitch fov", "size"),
    "StreetDiffPanoBranch": Rule(_pano_branch, f"{SAMPLER} width height wrap tiled_decode preset", "steps"),
    "StreetDiffPAMSampler": Rule(_pam_sampler, f"{SAMPLER} coupling sample_size preset", "steps"),
    "StreetDiffMultiViewSampler": Rule(
        _multi_view_sampler,
        f"{SAMPLER} noise_level rounds coupled sample_size views_at_once refine_width repair preset",
        "steps",
    ),
    "StreetDiffStructurePrompt": Rule(_structure_prompt, "kind strength start_percent end_percent", "strength"),
    "StreetDiffStitch": Rule(_stitch, "shape width match_exposure labels", "width"),
    "StreetDiffStreetPlan": Rule(
        _street_plan,
        "preset seed control_after_generate road_width pavement_width building_height traffic trees "
        "camera_x camera_y camera_height camera_heading",
        "preset",
        is_renaming=True,
    ),
    "StreetDiffMapPlan": Rule(
        _map_plan,
        "file seed control_after_generate dress building_height traffic trees map_width radius latitude longitude "
        "frame camera_x camera_y camera_heading frozen_plan",
        "dress",
    ),
    "StreetDiffBEVToSeg": Rule(_bev_to_seg, "width height shapes", "width"),
    "StreetDiffSave360": Rule(_save_360, "filename_prefix format layout quality", "quality"),
}


def migrate(nodes: Iterable[Node]) -> None:
    """Change the old nodes in place."""
    old = [node for node in nodes if node.is_old]
    for kind, rule in TABLE.items():
        for node in [node for node in old if node.kind == kind]:
            rule.apply(node)
