"""A draft panorama that wraps."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..errors import InputError, require_range
from ..geometry.filters import resize
from ..geometry.projection import extract
from ..geometry.sphere import Sphere
from ..prompts.structure import guides, hints_for
from ..sampling.backend import Backend, Batch, Family
from ..sampling.noise import SEED_RANGE, Draw
from ..sampling.painter import require_hole
from ..sampling.panorama import MAX_SAMPLED_WIDTH, panorama_grid
from ..sampling.wrapping import decode_wrapped, encode_wrapped
from .settings import Sampling, of_scene, require_limits, require_no_noise_level

# Each is about two thirds of that kind of model's own schedule: a render keeps its shapes, but little of its look.
UNET_START, TRANSFORMER_START = 0.64, 0.85


@dataclass(frozen=True, kw_only=True)
class Draft(Sampling):
    width: int | None = None  # the model's own
    height: int | None = None  # a quarter of the width
    wrap: bool = True
    panoramas: Tensor | None = None  # (B, 3, H, W) to start from, such as a plan's shaded render
    noise_level: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_hole(self.structures)
        require_limits(noise_level=self.noise_level)
        if self.panoramas is None:
            require_no_noise_level(self.noise_level)
        for name, pixels in (("width", self.width), ("height", self.height)):
            if pixels is not None:
                require_range(name, pixels, 1, MAX_SAMPLED_WIDTH)

    def grid(self, family: Family) -> Sphere:
        """With a panorama to start from, it spans that one's latitudes by default, and never more."""
        sphere = panorama_grid(family, self.width, self.height)
        if self.panoramas is None:
            return sphere
        given = Sphere.of(self.panoramas)
        if self.height is None:
            return given.at_width(sphere.width)
        if sphere.max_pitch > given.max_pitch + 1:
            raise InputError(f"height reaches past the panorama, which covers ±{given.max_pitch:.0f}°. Set it to auto.")
        return sphere


def sample_draft(backend: Backend, job: Draft) -> Tensor:
    """Panoramas (B, 3, H, W)."""
    sphere = job.grid(backend.family)
    scenes = job.scenes(sphere.width * sphere.height, panorama=job.panoramas)
    backend.expect(len(scenes))
    return torch.cat([_scene(backend, job, sphere, scene) for scene in scenes])


def _scene(backend: Backend, job: Draft, sphere: Sphere, scene: int) -> Tensor:
    lens = sphere.resized(*backend.family.fit(sphere.width, sphere.height))
    draws = [Draw((job.seed + scene) % SEED_RANGE)]
    batch = Batch([lens], draws, hints_for(job.structures, [lens], scene), wraps=job.wrap)
    if job.panoramas is not None:
        start = extract(of_scene(job.panoramas, scene), [lens])[0].clamp(0, 1)
        scale = backend.family.latent_scale
        latents = encode_wrapped(backend.encode, start, scale) if job.wrap else backend.encode(start)
        usual_level = TRANSFORMER_START if backend.family.is_transformer else UNET_START
        batch = replace(batch, latents=latents, noise_level=job.noise_level or usual_level)
    latents = backend.denoise(batch)
    picture = decode_wrapped(backend.decode, latents) if job.wrap else backend.decode(latents)
    return resize(picture, sphere.width, sphere.height, wraps=job.wrap)


def given_or_drafted(backend: Backend, job: Sampling, panoramas: Tensor | None) -> Tensor:
    """The panoramas (B, 3, H, W) that a job starts from."""
    if panoramas is not None:
        return panoramas
    return sample_draft(backend, job.step(Draft, structures=guides(job.structures), noise_level=None))
