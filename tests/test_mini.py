"""What the bundled weights paint."""

from statistics import fmean

import pytest
import torch

from benchmarks.quality import measure
from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.jobs.draft import Draft, sample_draft
from streetdiff_core.jobs.views import Views, paint_views
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.prompts.headings import HeadingText
from streetdiff_core.prompts.structure import plan_structures
from streetdiff_core.render.scene import Scene, boundaries

BAND = Sphere(512, 128)
SCENE = Scene(PresetStreet(seed=3).plan())


@pytest.fixture(scope="module")
def paint(mini):
    @torch.inference_mode()
    def paint(prompt, heading_text="", over=None):
        """A panorama, or the ring's views over one. The heading is 45°."""
        headings = [HeadingText(mini.encode_text(heading_text), 45)] if heading_text else []
        backend = DiffusersBackend(mini, mini.encode_text(prompt), mini.encode_text(""), 12, mini.family.cfg, headings)
        structures = plan_structures(SCENE, mini.controlnet, mini.controlnet)
        if over is None:
            return sample_draft(backend, Draft(structures=structures))[0]
        return torch.stack(
            paint_views(backend, Views(structures=structures, rig=ring(128), panoramas=over[None]))[0].views
        )

    return paint


def test_the_picture_has_its_edges_where_the_plan_has(paint):
    picture, edges = paint("clear day"), boundaries(SCENE.view(BAND).labels(), wraps=True)
    steps = sum((picture - picture.roll(-1, axis)).abs().mean(0) for axis in (1, 2))
    assert steps[edges].mean() > 2 * steps[edges.roll(40, 1)].mean()


def test_night_is_dark_and_snow_whitens_the_ground(paint):
    day, night, snow = map(paint, ("clear day", "clear night", "snowy day"))
    assert night.mean() < 0.6 * day.mean()
    assert snow[:, 80:].mean() > day[:, 80:].mean() + 0.15


def test_text_for_a_heading_changes_that_heading(paint):
    red, blue = paint("clear day", "red buildings"), paint("clear day", "blue buildings")
    reddening = ((red - blue)[0] - (red - blue)[2])[:64].mean(0)
    there, opposite = (reddening[column - 32 : column + 32] for column in (320, 64))
    assert there.mean() > 0.1 and opposite.abs().mean() < there.mean() / 3


def test_text_that_enters_after_the_panorama_changes_only_nearby_views(paint):
    draft = paint("clear day")
    change = (paint("clear day", "blue buildings", draft) - paint("clear day", over=draft)).abs().mean((1, 2, 3))
    assert change[1] > 1 / 255 and change[5] < change[1] / 10  # over whole views, mostly sky and road


def test_streets_are_seamless_and_keep_their_detail(mini):
    """The benchmark's first seeds. One street's wrap is a single column, so only the eight joins are judged here."""
    streets = [measure(mini, seed)[0] for seed in range(2)]
    mean = {name: fmean(street[name] for street in streets) for name in streets[0]}
    assert mean["seam ratio at the eight joins"] <= 1.2 and mean["detail at the eight joins"] > 0.8
    assert 0.9 <= mean["detail over uncoupled, coupled"] <= 1.3
    assert mean["overlap PSNR, coupled"] > mean["overlap PSNR, uncoupled"] + 3
