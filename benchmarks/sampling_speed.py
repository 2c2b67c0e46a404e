"""The samplers in a real ComfyUI against MVDiffusion and against stock nodes, on full-size random weights."""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from streetdiff_core.geometry.rigs import ring
from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.prompts.structure import hints_for, plan_structures
from streetdiff_core.render.scene import Scene
from streetdiff_core.sampling.backend import SD15 as FAMILY
from streetdiff_core.sampling.panorama import panorama_grid
from tools.comfy_server import Server, running
from tools.downloads import SD15
from tools.graph import Graph, Link, Prompt, api_prompt
from tools.schemas import Choice
from tools.templates import SD15_PLAN

from .tables import print_table

REPLAY_NODES = Path(__file__).with_name("replay_nodes.py")
KINDS = ("UNet", "VAE", "other", "ControlNets")
SEEDS = count()  # a new one defeats the cache
CHECK_SIZE, CHECK_STEPS = 128, 4


@contextmanager
def serving(models: Path, *options: str) -> Iterator[Server]:
    """With the attention kernel that ComfyUI takes on a GPU, and that diffusers takes everywhere."""
    with TemporaryDirectory() as folder:
        Path(folder, "models").symlink_to(models.resolve())
        with running(Path(folder), [REPLAY_NODES], ["--use-pytorch-cross-attention", *options]) as server:
            yield server


def timed(server: Server, prompt: Prompt, **settings: Any) -> dict[str, Any]:
    server.call("/replay", settings)
    started = time.perf_counter()
    server.wait(server.queue(prompt), seconds=7200)
    return server.call("/replay", {"elapsed": time.perf_counter() - started})


class Streets(Graph):
    def __init__(self, server: Server, size: int = 512, guided: bool = True, **sampling: Any) -> None:
        super().__init__(server)
        model, self.size, structure = self.CheckpointLoaderSimple(ckpt_name=SD15.main["name"]), size, None
        for kind, strength, file in SD15_PLAN.guides if guided else ():
            links = {
                "control_net": self.ControlNetLoader(control_net_name=(file or {})["name"]),
                "structure": structure,
            }
            control = Choice("control model", strength=strength)
            structure = self.StructurePrompt(**links, plan=self.StreetPlan(), kind=kind, control=control)
        texts = {name: self.CLIPTextEncode(clip=model[1], text=name) for name in ("positive", "negative")}
        self.stock = {"model": model, "seed": next(SEEDS), **texts, **sampling}
        self.ours = self.stock | {"vae": model[2], "structure": structure}
        if "steps" in self.ours:
            self.ours["preset"] = self.ours.pop("steps")

    def _stitched(self, views: Link) -> Prompt:
        self.PreviewImage(images=self.Stitch(views=views, shape="sphere"))
        return self.prompt

    def untrained(self) -> Prompt:
        draft = self.PanoBranch(width=4 * self.size, **self.ours)
        return self._stitched(self.MultiViewSampler(panorama=draft, sample_size=self.size, **self.ours))

    def pam(self, coupling: float = 1) -> Prompt:
        loras = {
            socket: self.LoraLoaderModelOnly(model=self.stock["model"], lora_name=f"my-streets-{kind}.safetensors")
            for socket, kind in (("model", "views"), ("panorama_model", "panorama"))
        }
        weights = self.WeightsLoader(weights_name="my-streets-coupling.safetensors")
        options = {"weights": weights, "coupling": coupling, "sample_size": self.size}
        return self._stitched(self.PAMSampler(**self.ours | loras, **options))

    def bare(self, *, with_panorama: bool = True) -> Prompt:
        for width, batch_size in [(self.size, 8), *[(4 * self.size, 1)] * with_panorama]:
            latent = self.EmptyLatentImage(width=width, height=self.size, batch_size=batch_size)
            self.SaveLatent(samples=self.KSampler(latent_image=latent, **self.stock))
        return self.prompt


def _row(name: str, seconds: dict[str, float], against: float = 0) -> list[str]:
    total = sum(seconds[kind] for kind in KINDS[:-1])
    ratio = f"{against / total:.2f}x" if against else ""
    return [name, *(f"{seconds.get(kind, 0):.1f}" for kind in KINDS), f"{total:.1f}", ratio]


def against_mvdiffusion(args: argparse.Namespace) -> None:
    from .mvdiffusion import MVDiffusion

    peer = MVDiffusion(args.checkout)
    peer.run(CHECK_SIZE // 2, 1)  # warms up
    rows = [
        _row(f"Check: MVDiffusion, {name}", peer.run(CHECK_SIZE, CHECK_STEPS, replayed=replayed))
        for name, replayed in (("replayed", True), ("whole", False))
    ]
    rows.append(_row("MVDiffusion", theirs := peer.run(512)))
    del peer
    with serving(args.models) as server:
        timed(server, Streets(server, CHECK_SIZE // 2, steps=1).untrained())  # loads the models
        for name, is_on in (("replayed", True), ("whole", False)):
            short = Streets(server, CHECK_SIZE, steps=CHECK_STEPS).untrained()
            rows.append(_row(f"Check: ours, {name}", timed(server, short, is_on=is_on)["seconds"]))
        for sampler in (Streets.untrained, Streets.pam):
            server.call("/replay", {"forget": ["UNet"]})
            for preset in ("standard", "draft", "fine"):
                seconds = timed(server, sampler(Streets(server, preset=preset)))["seconds"]
                rows.append(_row(f"{sampler.__name__}, {preset}", seconds, sum(theirs.values())))
    print_table(["Seconds", *KINDS, "All but ControlNets", "Sooner"], rows)


def one_pass(args: argparse.Namespace) -> None:
    variants: dict[str, Callable[[Streets], Prompt]] = {
        "Stock": Streets.bare,
        "Circular padding and two LoRAs": lambda streets: streets.pam(coupling=0),
        "With PAM and CAA too": Streets.pam,
    }
    times, peaks = {name: list[float]() for name in variants}, dict[str, float]()
    with serving(args.models) as server:
        for turn in range(args.rounds):
            for name, build in variants.items():
                prompt = build(Streets(server, guided=False, steps=1, cfg=1))
                found = timed(server, prompt, forget=["UNet"], with_memory=not turn)
                times[name].append(found["seconds"]["UNet"])
                peaks.setdefault(name, found["peaks"].get("UNet", 0) / 2**30)
        views = Streets(server, guided=False, steps=1, cfg=1).bare(with_panorama=False)
        eight_views = timed(server, views, forget=["UNet"])["seconds"]["UNet"]
    best, least = min(times["Stock"]), peaks["Stock"]
    print_table(
        ["One pass", "Seconds", "Best over stock's", "GiB of activations", "Over stock's"],
        (
            [
                name,
                ", ".join(f"{t:.1f}" for t in own),
                *(f"{x:.3f}" for x in (min(own) / best, peaks[name], peaks[name] / least)),
            ]
            for name, own in times.items()
        ),
    )
    plan, started = read_map(args.map).plan(MapSettings()), time.perf_counter()
    structures = plan_structures(Scene(plan), "segmentation", "lines")
    for lenses in ([panorama_grid(FAMILY)], ring().cameras):
        hints_for(structures, lenses, 0)
    seconds = time.perf_counter() - started
    print(f"\nHints from {args.map.name}: {seconds:.2f} s, {seconds / eight_views:.1%} of {eight_views:.1f} s.")


def workflows(args: argparse.Namespace) -> None:
    def rows(server: Server) -> Iterator[list[str]]:
        for name in args.names:
            found = timed(server, api_prompt(server, name), forget=["UNet"] * ("PAM" in name), with_memory=True)
            seconds = [found["seconds"][kind] for kind in KINDS]
            peaks = ", ".join(f"{kind} {size / 2**30:.1f}" for kind, size in found["peaks"].items())
            yield [name, *(f"{value:.0f}" for value in (*seconds, sum(seconds))), peaks]

    with serving(args.models, *["--bf16-unet", "--bf16-vae"] * args.bf16) as server:
        print_table(["Seconds", *KINDS, "All", "GiB in a call of a new shape"], rows(server))


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder that `python -m tools.random_models` wrote")
    parts = parser.add_subparsers(required=True)
    peer, one, whole = (parts.add_parser(name) for name in ("mvdiffusion", "pass", "workflows"))
    peer.add_argument("checkout", type=Path)
    one.add_argument("map", type=Path, help="whose hints are timed")
    one.add_argument("--rounds", type=int, default=3)
    whole.add_argument("names", nargs="+", help="templates of one model family")
    whole.add_argument("--bf16", action="store_true")
    for part, run in ((peer, against_mvdiffusion), (one, one_pass), (whole, workflows)):
        part.set_defaults(run=run)
    (args := parser.parse_args()).run(args)


if __name__ == "__main__":
    main()
