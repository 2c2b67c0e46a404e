"""Past a stated limit, the command refuses before it allocates: here under a cap on memory and on processor time."""

import json
import math
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image

from streetdiff_core.geometry.rigs import ring
from tools.run import ROOT

pytest.importorskip("resource")
CAPPED = """
import json, resource, sys
from streetdiff_core.cli.main import main
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
sys.exit(sum(main([*line.split(), "--out", "out.png"]) != 1 for line in sys.argv[1:]))
"""
CASES = {
    "project huge.png": "huge.png has over 178 million pixels",
    "project postscript.png": "Cannot read postscript.png",
    "project small.png --rig many.json": "number of cameras is 257",
    "project small.png --rig large.json": "17,180 million pixels",
    "project small.png --size 9000": "width is 9000",
    "project small.png --rig long.json": "long.json is larger than 200 MB",
    "stitch views --width 20000": "width is 20000",
    "bev long.json --structure-only": "long.json is larger than 200 MB",
    "bev deep.json --structure-only": "deep.json cannot be read",
    "bev crowd.json --structure-only": "areas and things is 50001",
    "bev traffic.json --structure-only": "over 3,000,000 faces",
    "bev star.json --structure-only": "cross over 1,000,000 times",
    "bev roads.json --structure-only": "streets and barriers is 400000",
    "bev echo.osm --structure-only": "over 5,000,000 points",
    "bev entities.osm --structure-only": "DOCTYPE",
    "bev alley --stops 50 --structure-only": "stops is 50",
}


def write_files(folder):
    def plan(name, **tables):
        (folder / name).write_text(json.dumps({"streetdiff_plan_version": 1, **tables}))

    (folder / "views").mkdir()
    for name in ("small", *(f"views/{index}" for index in range(8))):
        Image.new("RGB", (64, 32) if name == "small" else (8, 8)).save(folder / f"{name}.png")
    png, header = (folder / "small.png").read_bytes(), b"IHDR" + struct.pack(">II5B", 40000, 20000, 8, 2, 0, 0, 0)
    (folder / "huge.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    Image.new("RGB", (64, 32)).save(folder / "postscript.png", "EPS")
    (camera,) = json.loads(ring(8192, 1).to_json())["cameras"].values()
    for name, count in (("many", 257), ("large", 256)):
        (folder / f"{name}.json").write_text(json.dumps({"cameras": dict.fromkeys(range(count), camera)}))
    with (folder / "long.json").open("wb") as file:
        file.truncate(2**32)
    (folder / "deep.json").write_text("[" * 100_000)
    cars = [{"id": id, "kind": "car", "position": [9, id], "heading": 0, "size": [4, 2, 1]} for id in range(1, 50_002)]
    plan("crowd.json", props=cars)
    plan("traffic.json", props=cars[:-1])
    star = [[99 * math.cos(3.1 * i), 99 * math.sin(3.1 * i)] for i in range(10_000)]
    plan("star.json", areas=[{"kind": "road", "outline": star}])
    road = {"id": 1, "kind": "main", "line": [[0, 0], [4000, 0]], "lanes": [{"kind": "driving", "width": 3}]}
    plan("roads.json", streets=[road] * 100)
    way, members = '<nd ref="1"/>' * 3000, '<member type="way" ref="1"/>' * 3000
    relation = f'<relation id="1">{members}<tag k="type" v="multipolygon"/></relation>'
    (folder / "echo.osm").write_text(f'<osm><way id="1">{way}</way>{relation}</osm>')
    (folder / "entities.osm").write_text('<!DOCTYPE osm [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><osm>&b;</osm>')


def test_each_limit_is_named_at_once(tmp_path, monkeypatch):
    write_files(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = subprocess.run([sys.executable, "-c", CAPPED, *CASES], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and not (tmp_path / "out.png").exists(), done.stderr
    for wanted, found in zip(CASES.values(), done.stderr.splitlines(), strict=True):
        assert wanted in found
