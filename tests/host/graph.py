"""Builds API workflows and queues them over HTTP."""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from uuid import uuid4

import torch
from safetensors.torch import load_file, save_file

from .browser import WORKFLOWS


def api_prompt(server, name):
    """What the front end queues for a shipped workflow, without a browser."""
    stored = json.loads(WORKFLOWS[name].read_text())
    links, prompt = {link[0]: [str(link[1]), link[2]] for link in stored["links"]}, {}
    for node in (node for node in stored["nodes"] if node["type"] != "MarkdownNote"):
        values = [value for value in node["widgets_values"] if value != "fixed"]
        inputs = dict(zip(server.widget_defaults(node["type"]), values, strict=True))
        inputs |= {socket["name"]: links[socket["link"]] for socket in node["inputs"] if socket["link"]}
        prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
    return prompt


@dataclass(frozen=True)
class Link:
    node: str
    slot: int = 0

    def __getitem__(self, slot):
        return Link(self.node, slot)


class Graph:
    """`g.KSampler(seed=1, ...)` adds a node, with defaults for its other widgets. The pack's prefix is implied."""

    def __init__(self, server):
        self.server, self.prompt = server, {}

    def __getattr__(self, kind):
        return partial(self.add, f"StreetDiff{kind}" if f"StreetDiff{kind}" in self.server.schemas else kind)

    def add(self, node, /, **inputs):
        inputs = {k: [v.node, v.slot] if isinstance(v, Link) else v for k, v in inputs.items() if v is not None}
        key = str(len(self.prompt))
        self.prompt[key] = {"class_type": node, "inputs": self.server.widget_defaults(node) | inputs}
        return Link(key)

    def saving(self, *links):
        """A workflow that saves these outputs alone, and the files that it will write."""
        names = [uuid4().hex for _ in links]
        savers = [self.ProbeSave(value=link, name=name) for link, name in zip(links, names, strict=True)]
        prompt = dict(self.prompt)
        for saver in savers:
            del self.prompt[saver.node]
        return prompt, [self.server.folder / "output" / name for name in names]

    def run_lists(self, *links):
        prompt, files = self.saving(*links)
        self.history = self.server.wait(self.server.queue(prompt))
        return [[tensor for _, tensor in sorted(load_file(file).items())] for file in files]

    def run(self, *links):
        """One tensor per link, lists joined into a batch."""
        results = [torch.cat(items) for items in self.run_lists(*links)]
        return results if len(links) > 1 else results[0]

    def image(self, pictures):
        """An IMAGE from pictures (B, C, H, W)."""
        name = uuid4().hex
        save_file({"value": pictures.movedim(1, -1).contiguous()}, self.server.folder / "input" / name)
        return self.ProbeLoad(name=name)

    @cached_property
    def mini(self):
        return self.MiniLoader()

    def text(self, text):
        return self.CLIPTextEncode(clip=self.mini[1], text=text)

    def street(self, style="day"):
        return self.StreetPrompt(clip=self.mini[1], street="a street", style=style)

    def heading(self, text, heading, prompt="day", **options):
        prompt = self.text(prompt) if isinstance(prompt, str) else prompt
        return self.HeadingPrompt(conditioning=prompt, clip=self.mini[1], text=text, heading=heading, **options)

    def planned(self, **plan):
        """The templates' chain of a segmentation and lines."""
        links = {"control_net": self.mini[3], "plan": self.StreetPlan(**plan)}
        return self.StructurePrompt(**links, kind="contour", strength=0.5, structure=self.StructurePrompt(**links))

    def _sampling(self, options):
        mini = {"model": self.mini, "positive": self.text("day"), "negative": self.text(""), "steps": 3, "cfg": 2}
        return mini | options

    def pano(self, **options):
        return self.PanoBranch(**{"vae": self.mini[2], "width": 256} | self._sampling(options))

    def views(self, **options):
        return self.MultiViewSampler(**{"vae": self.mini[2], "sample_size": 64} | self._sampling(options))

    def loras(self, name="streetdiff-mini", model=None):
        """The models of both branches, as the PAM Sampler's inputs."""
        files = {"model": f"{name}-views.safetensors", "panorama_model": f"{name}-panorama.safetensors"}
        return {key: self.LoraLoaderModelOnly(model=model or self.mini, lora_name=file) for key, file in files.items()}

    def weights(self, name="streetdiff-mini"):
        return self.WeightsLoader(weights_name=f"{name}-coupling.safetensors")

    def pam(self, **options):
        trained = {"vae": self.mini[2], "sample_size": 32, "weights": self.weights(), **self.loras()}
        return self.PAMSampler(**self._sampling(trained | options))

    def stock(self, width=256, height=64, batch_size=1, latent=None, **options):
        """KSampler and VAE Decode on the mini. Empty Latent Image counts eight pixels to a cell; KSampler adapts it."""
        latent = latent or self.EmptyLatentImage(width=width, height=height, batch_size=batch_size)
        options = {"sampler_name": "euler", "scheduler": "normal"} | self._sampling(options)
        return self.VAEDecode(samples=self.KSampler(latent_image=latent, **options), vae=self.mini[2])
