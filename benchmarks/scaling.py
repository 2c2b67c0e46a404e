"""Time and peak memory of every node, command and script, on a small job and on one about ten times as large."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from streetdiff_core.geometry.rigs import ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.maps.painted import base_map
from streetdiff_core.pictures import write_picture
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.render.looks import Look
from streetdiff_core.render.scene import Scene
from streetdiff_core.render.shading import Shader
from tools.comfy_server import Server, running
from tools.graph import Graph, Link
from tools.run import ROOT
from tools.schemas import Choice

from .tables import print_table

WIDTHS = {1: 1920, 10: 6080}  # by the size of the job; these have ten times the pixels
HEAD = ["Small: seconds", "MiB", "Ten times: seconds", "MiB"]


def measured(pid: int, wait: Callable[[], object]) -> list[str]:
    """Seconds until `wait` returns, and the most that a process's memory rose meanwhile."""
    process, started = psutil.Process(pid), time.perf_counter()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(wait)
        while not waiting.done():
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        waiting.result()
    return [f"{time.perf_counter() - started:.2f}", f"{(peak - before) / 2**20:.0f}"]


class Inputs(Graph):
    """What the nodes under test are fed. `n` is the size of the job."""

    def __init__(self, server: Server, n: int) -> None:
        super().__init__(server)
        self.n, self.width, self.mini, self.plan = n, WIDTHS[n], self.MiniLoader(), self.StreetPlan(seed=77)
        self.photo, self.labels = (self.LoadImage(image=f"{kind}{n}.png") for kind in ("photo", "labels"))
        self.cut = self.ExtractViews(panorama=self.photo)
        self.prompted = self.StreetPrompt(clip=self.mini[1], street="bend", style="fog")
        guide = self.StructurePrompt(control_net=self.mini[3], plan=self.plan)
        links = {"model": self.mini, "vae": self.mini[2], "positive": self.prompted, "negative": self.prompted}
        self.sampling: dict[str, Any] = {**links, "structure": guide, "preset": 2, "cfg": 2}
        self.small, self.weights = self.PanoBranch(**self.sampling), self.WeightsLoader()
        self.rig = self.CameraRig(rig=f"ring{n}.json")
        self.aimed = self.AimCamera(lens=Choice("field of view", fov=20))
        for link in (self.labels, self.cut, self.small, self.weights, self.rig):
            self.PreviewAny(source=link)


NODES: dict[str, Callable[[Any], Link]] = {
    "Street Plan (things)": lambda g: g.StreetPlan(traffic=g.n / 10, trees=g.n / 10),
    "Map to Plan (pixels)": lambda g: g.MapPlan(file=f"map{g.n}.png"),
    "BEV to Seg (pixels)": lambda g: g.BEVToSeg(plan=g.plan, size=Choice("custom", width=g.width, height=g.width // 2)),
    "Street Prompt (words)": lambda g: g.StreetPrompt(clip=g.mini[1], street="red alley " * 20 * g.n, style=""),
    "Heading Prompt (words)": lambda g: g.HeadingPrompt(
        clip=g.mini[1], conditioning=g.prompted, text="red " * 40 * g.n
    ),
    "Structure Prompt (pixels)": lambda g: g.StructurePrompt(control_net=g.mini[3], image=g.labels),
    "Camera Rig (cameras)": lambda g: g.CameraRig(rig="car", stops=Choice("several", count=4 * g.n)),
    "Pano Branch (streets)": lambda g: g.PanoBranch(seed=5, batch_size=g.n, **g.sampling),
    "Multi-View Sampler (cameras)": lambda g: g.MultiViewSampler(panorama=g.small, rig=g.rig, **g.sampling),
    "Paint Cameras (cameras)": lambda g: g.PaintCameras(panorama=g.small, rig=g.rig, **g.sampling),
    "Repaint 360 (pixels)": lambda g: g.Repaint360(panorama=g.photo, region=Choice("view", rig=g.aimed), **g.sampling),
    "Refine 360 (pixels)": lambda g: g.Refine360(panorama=g.small, width=g.width // 3, **g.sampling),
    "PAM Sampler (streets)": lambda g: g.PAMSampler(weights=g.weights, batch_size=g.n, **g.sampling),
    "Extract Views (pixels)": lambda g: g.ExtractViews(
        panorama=g.photo, rig=g.CameraRig(rig="cube", size=g.width // 4)
    ),
    "Stitch (pixels)": lambda g: g.Stitch(views=g.cut, rig=g.cut[1]),
    "Paste Views (pixels)": lambda g: g.PasteViews(panorama=g.photo, views=g.cut, rig=g.cut[1]),
    "View and Save 360 (pixels)": lambda g: g.Save360(panorama=g.photo),
    "Score (pixels)": lambda g: g.Score(panorama=g.photo, views=g.cut),
}
LOADERS: dict[str, Callable[[Any], Link]] = {
    "Load Mini Model": lambda g: g.MiniLoader(),
    "Load StreetDiff Weights": lambda g: g.WeightsLoader(),
    "Camera LoRA": lambda g: g.CameraLoRA(model=Link("0"), clip=Link("0", 1)),
    "Sample Image": lambda g: g.SampleImage(),
}
# Later lines read what earlier ones wrote.
COMMANDS = {
    "project (pixels)": "streetdiff_core project photo{n}.png --out views{n} --size {side}",
    "stitch (pixels)": "streetdiff_core stitch views{n} --out stitched{n}.png",
    "generate (steps)": "streetdiff_core generate --plan bend --seed 77 --out street{n} --steps {n}",
    "bev (frames)": "streetdiff_core bev random --size 128 --steps 1 --out bev{n} --frames {n}",
    "render_streets (scenes)": "training.render_streets --ring --out set{n} --test-scenes {n} --scenes {n}0",
    "train_autoencoder (steps)": "training.train_autoencoder --data set10 --out codec{n} --steps {n}0",
    "train_mini (steps)": "training.train_mini --data set10 --out mini{n} --autoencoder {codec} --steps {n}",
    "train_judges (steps)": "training.train_judges --data set10 --out judges{n} --steps {n}0",
    "train_refiner (steps)": "training.train_refiner --out refiner{n} --steps {n}",
    "train_camera (steps)": "training.train_camera --data street1/views --out lora{n} --priors 3 --steps {n}",
    "train_streetdiff (steps)": "training.train_streetdiff --data set10 --stage end-to-end --out stage{n} "
    "--sample-every 0 --steps {n}",
    "train_reward (steps)": "training.train_reward --preset mini --data set10 --start stage1 --out tuned{n} "
    "--clip judges1/words --steps {n}",
    "prepare (panoramas)": "training.prepare photos{n} --out prepared{n} --size 128 --segmenter judges1/segmenter "
    "--captioner none",
    "paint (scenes)": "training.paint --data set{n} --out painted{n} --steps 1",
    "evaluate (scenes)": "training.evaluate painted{n} --out scores{n} --reference set{n} --dino none "
    "--inception none --clip judges1/words --segmenter judges1/segmenter",
}


def write_inputs(folder: Path) -> None:
    for n, width in WIDTHS.items():
        scenes = [Scene(PresetStreet.drawn(500 + index).plan()) for index in range(n)]
        for index, scene in enumerate(scenes):
            write_picture(Shader(scene, Look()).picture(Sphere.spanning(512)), folder / f"photos{n}/{index}.png")
        frame = scenes[0].view(Sphere.spanning(width))
        write_picture(Shader(scenes[0], Look()).shade(frame), folder / f"photo{n}.png")
        write_picture(frame.segmentation(), folder / f"labels{n}.png")
        painted = base_map()
        painted.paste("grey", (290, 0, 350, 640))
        painted.resize((width * 2 // 5, width // 3)).save(folder / f"map{n}.png")
        (folder / f"ring{n}.json").write_text(ring(128, 6 * n).to_json())


def node_rows(folder: Path) -> Iterator[list[str]]:
    with TemporaryDirectory() as base, running(Path(base)) as server:
        shutil.copytree(folder, server.folder / "input", dirs_exist_ok=True)
        (pid,) = (child.pid for child in psutil.Process().children())

        def run(g: Graph, build: Callable[[Any], Link]) -> list[str]:
            if server.schemas[g.prompt[(link := build(g)).node]["class_type"]]["output"]:
                g.add("PreviewAny", source=link)
            return measured(pid, lambda: server.wait(server.queue(g.prompt)))

        loading = Graph(server)
        yield from ([name, *run(loading, build), "", ""] for name, build in LOADERS.items())
        cells: dict[str, list[str]] = {name: [name] for name in NODES}
        for n in WIDTHS:
            server.wait(server.queue(Inputs(server, n).prompt))  # so that the inputs are cached
            for name, build in NODES.items():
                cells[name] += run(Inputs(server, n), build)
        yield from cells.values()


def command_rows(folder: Path) -> Iterator[list[str]]:
    def run(line: str, n: int) -> list[str]:
        words = line.format(n=n, side=WIDTHS[n] // 4, codec="codec1/autoencoder.safetensors").split()
        environment = os.environ | {"PYTHONPATH": str(ROOT), "HF_DATASETS_CACHE": str(folder / "cache")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = psutil.Popen([sys.executable, "-m", *words], cwd=folder, env=environment, **pipes)

        def finish() -> None:
            output = process.communicate()[0]
            if process.returncode:
                raise RuntimeError(output.decode())

        return measured(process.pid, finish)

    return ([name, *run(line, 1), *run(line, 10)] for name, line in COMMANDS.items())


def main() -> None:
    parts = {"nodes": node_rows, "commands": command_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(parts))
    part = parser.parse_args().part
    with TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        print_table([part.capitalize(), *HEAD], parts[part](Path(folder)))


if __name__ == "__main__":
    main()
