"""Imports run one way, and ComfyUI or requirements.txt has every package that the nodes need."""

import ast
import re
import runpy
import sys
from importlib.metadata import packages_distributions

import pytest

from tools.run import HOST, ROOT

# The core's layers, lowest first. A part may use any layer below, and the earlier parts of its own.
LAYERS = [
    "errors documents files profiles pictures",
    "geometry mini",
    "plan",
    "mesh",
    "render",
    "prompts attention",
    "maps sampling metrics formats",
    "jobs",
    "diffusers_backend",
    "cli __main__",
]
WITHOUT_COMFYUI = {"diffusers_backend", "cli", "__main__"}
OUTER = {
    "streetdiff_core": set(),
    "nodes": {"streetdiff_core"},
    "training": {"streetdiff_core"},
    "tools": {"streetdiff_core"},
    "benchmarks": {"streetdiff_core", "training", "tools"},
}
HOST_MODULES = {"comfy", "comfy_execution", "comfy_extras", "folder_paths", "latent_preview", "node_helpers", "server"}


def imports(folder):
    """Each file's path and each name that it imports, both in parts, and whether that import is relative."""
    for path in (ROOT / folder).rglob("*.py"):
        own = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((own, tuple(alias.name.split(".")), False) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = (*(own[: -node.level] if node.level else ()), *filter(None, (node.module or "").split(".")))
                yield from ((own, (*base, alias.name), node.level > 0) for alias in node.names)


@pytest.mark.parametrize("folder", OUTER)
def test_folders_use_only_those_below_them(folder):
    assert {name[0] for _, name, _ in imports(folder)} & {*OUTER, "tests"} <= {folder, *OUTER[folder]}


def test_the_cores_parts_use_only_those_before_them():
    rank = " ".join(LAYERS).split().index
    inner = [(own, name) for own, name, _ in imports("streetdiff_core") if name[0] == "streetdiff_core"]
    assert inner and not [(own, name) for own, name in inner if rank(name[1]) > rank(own[1])]


def test_what_comfyui_loads_works_under_any_folder_name_and_needs_no_unlisted_package():
    loaded = [each for folder in ("nodes", "streetdiff_core") for each in imports(folder)]
    loaded = [(own, name, is_relative) for own, name, is_relative in loaded if own[1] not in WITHOUT_COMFYUI]
    assert not [own for own, name, _ in loaded if name[0] == "streetdiff_core" and name[1] in WITHOUT_COMFYUI]
    assert {own[:2] for own, name, _ in loaded if name[0] in HOST_MODULES} == {("nodes", "host")}
    outside = {name[0] for _, name, is_relative in loaded if not is_relative}
    packages = outside - sys.stdlib_module_names - HOST_MODULES - {"comfy_api"}
    lists = "\n".join((folder / "requirements.txt").read_text() for folder in (HOST, ROOT))
    required = set(re.findall(r"^[\w-]+", lists.lower(), re.MULTILINE))
    known = packages_distributions()
    assert "torch" in packages and all(known[package][0].lower() in required for package in packages)
    assert not outside & {"pickle", "socket", "subprocess", "http", "copy"}
    assert {name[1] for _, name, _ in loaded if name[0] == "urllib"} <= {"parse"}  # which only handles text


def test_without_shapely_the_error_says_what_to_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(ModuleNotFoundError, match="-m pip install shapely"):
        runpy.run_path(ROOT / "streetdiff_core/plan/__init__.py")
