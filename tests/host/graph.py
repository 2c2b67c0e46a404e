"""Workflows on the mini, whose exact tensors come back."""

from functools import cached_property
from uuid import uuid4

import torch
from safetensors.torch import load_file, save_file

from tools import graph
from tools.schemas import Choice


class Graph(graph.Graph):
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
        lines = {"kind": "contour", "control": Choice("control model", strength=0.5)}
        return self.StructurePrompt(**links, **lines, structure=self.StructurePrompt(**links))

    def _sampling(self, options):
        mini = {"model": self.mini, "positive": self.text("day"), "negative": self.text(""), "steps": 3, "cfg": 2}
        return mini | options

    def _ours(self, options, **defaults):
        """`steps` is the custom preset, unless one is named."""
        inputs = self._sampling({"vae": self.mini[2], **defaults} | options)
        return {"preset": inputs.pop("steps")} | inputs

    def pano(self, **options):
        return self.PanoBranch(**self._ours(options, width=256))

    def views(self, **options):
        return self.MultiViewSampler(**self._ours(options, sample_size=64))

    def cameras(self, **options):
        return self.PaintCameras(**self._ours(options, sample_size=64))

    def repaint(self, **options):
        return self.Repaint360(**self._ours(options, sample_size=64))

    def refine(self, **options):
        return self.Refine360(**self._ours(options, sample_size=64))

    def aim(self, fov=70, **options):
        return self.AimCamera(**{"lens": Choice("field of view", fov=fov)} | options)

    def rendered(self, width=256, height=64, **options):
        return self.BEVToSeg(
            **{"plan": self.StreetPlan(), "size": Choice("custom", width=width, height=height)} | options
        )

    def loras(self, name="streetdiff-mini", model=None):
        """The models of both branches, as the PAM Sampler's inputs."""
        files = {"model": f"{name}-views.safetensors", "panorama_model": f"{name}-panorama.safetensors"}
        return {key: self.LoraLoaderModelOnly(model=model or self.mini, lora_name=file) for key, file in files.items()}

    def weights(self, name="streetdiff-mini"):
        return self.WeightsLoader(weights_name=f"{name}-coupling.safetensors")

    def pam(self, **options):
        return self.PAMSampler(**self._ours(options, sample_size=32, weights=self.weights(), **self.loras()))

    def stock(self, width=256, height=64, batch_size=1, latent=None, **options):
        """KSampler and VAE Decode on the mini. Empty Latent Image counts eight pixels to a cell; KSampler adapts it."""
        latent = latent or self.EmptyLatentImage(width=width, height=height, batch_size=batch_size)
        options = {"sampler_name": "euler", "scheduler": "normal"} | self._sampling(options)
        return self.VAEDecode(samples=self.KSampler(latent_image=latent, **options), vae=self.mini[2])
