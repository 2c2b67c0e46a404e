"""All views at once through trained attention, with the panorama in lockstep or without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..geometry.cameras import Camera, Lens
from ..geometry.projection import extract
from ..geometry.sphere import Sphere
from ..prompts.structure import Hint, Structure, count_scenes, hints_for
from ..sampling.backend import Batch
from ..sampling.joint import Ensemble, JointBackend
from ..sampling.noise import Draw
from ..sampling.painter import require_hole
from ..sampling.views import Street360, require_covered
from ..sampling.wrapping import decode_wrapped
from .settings import ViewSampling, of_scene, require_no_noise_level


@dataclass(frozen=True, kw_only=True)
class Joint(ViewSampling):
    ensemble: Ensemble  # the rig, its sampled size, and whether there is a panorama branch
    panorama_structures: Sequence[Structure] = ()  # that branch's own, instead of the views'
    panoramas: Tensor | None = None  # (B, 3, H, W) for views without that branch to start from

    def __post_init__(self) -> None:
        super().__post_init__()
        require_hole([*self.structures, *self.panorama_structures])
        if self.panoramas is None:
            require_no_noise_level(self.noise_level)
        else:
            require_covered(self.ensemble.framed, Sphere.of(self.panoramas))


def sample_jointly(backend: JointBackend, job: Joint) -> list[Street360]:
    count = count_scenes(job.panorama_structures, batch_size=job.batch_size)
    scenes = replace(job, batch_size=count).scenes(job.ensemble.rig.pixels, panorama=job.panoramas)
    backend.views.expect(len(scenes) * len(job.ensemble.rig))
    return [_scene(backend, job, scene) for scene in scenes]


def _scene(backend: JointBackend, job: Joint, scene: int) -> Street360:
    ensemble, codec, painter = job.ensemble, backend.views, job.painter(backend.views, scene)
    draws, places = [Draw(painter.seed)], [painter.place(camera) for camera in ensemble.framed]
    batches = [Batch(ensemble.cameras, draws, _hints(job.structures, ensemble.cameras, scene), places=places)]
    if job.panoramas is not None:
        latents = codec.encode(torch.cat(extract(of_scene(job.panoramas, scene), ensemble.cameras)).clamp(0, 1))
        batches[0] = replace(batches[0], latents=latents, noise_level=job.level(codec.family))
    if ensemble.sphere:
        hints = _hints(job.panorama_structures or job.structures, [ensemble.sphere], scene)
        batches.insert(0, Batch([ensemble.sphere], draws, hints, wraps=True))

    *band, latents = ensemble.unpack(backend.denoise(ensemble, batches))
    raw = {index: _middle(view, ensemble.framed[index]) for index, view in enumerate(codec.decode(latents))}
    return Street360.as_decoded(ensemble.rig, raw, decode_wrapped(codec.decode, *band)[0] if band else None)


def _hints(structures: Sequence[Structure], lenses: Sequence[Lens], scene: int) -> list[Hint]:
    return hints_for([replace(each, source=each.as_trained or each.source) for each in structures], lenses, scene)


def _middle(view: Tensor, camera: Camera) -> Tensor:
    width, height = camera.width, camera.height
    return view.narrow(1, (view.shape[1] - height) // 2, height).narrow(2, (view.shape[2] - width) // 2, width)
