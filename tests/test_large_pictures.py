"""Large pictures are worked on in parts. That changes no result, and bounds the memory."""

import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

from streetdiff_core import pictures
from streetdiff_core.errors import InputError
from streetdiff_core.formats.cubemaps import cross_image, cube_faces
from streetdiff_core.geometry import filters
from streetdiff_core.geometry.filters import resize, stacked
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import cube, one_view, poles, ring, sphere
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.jobs.extract import Extraction, extract_views
from streetdiff_core.jobs.paste import Pasting, paste_views
from streetdiff_core.jobs.refine import Refine, refine
from streetdiff_core.jobs.render import Rendering, render_layers
from streetdiff_core.jobs.repaint import Masked, Repaint, repaint
from streetdiff_core.jobs.score import Scoring, score
from streetdiff_core.jobs.stitch import Stitching, stitch_views
from streetdiff_core.plan.presets import PresetStreet
from tools.run import ROOT

from .backends import PLACES, Copier
from .peaks import CASES


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


PANORAMAS, VIEWS = noise(2, 3, 128, 256), list(noise(20, 3, 64, 64))


def shrink_the_parts(monkeypatch):
    monkeypatch.setattr(filters, "LARGE_PIXELS", 9000)
    monkeypatch.setattr(filters, "STRIP_PIXELS", 1500)
    monkeypatch.setattr(pictures, "CONVERTED_PIXELS", 1500)


def pasted(size):
    rig = poles(64)
    views = [resize(view[None], size, size)[0] for view in extract_views(Extraction(panoramas=PANORAMAS, rig=rig))]
    views[0][:, 10:24, 10:50] = 1
    return paste_views(Pasting(panoramas=PANORAMAS, views=views, rig=rig))


def rendered(**job):
    return [
        picture for layer in render_layers(Rendering(plan=PresetStreet().plan(), **job)).values() for picture in layer
    ]


def repainted():
    mask = torch.zeros(1, 128, 256)
    mask[:, 50:80, 100:130] = 1
    return repaint(Copier(0.1, places=PLACES), Repaint(panoramas=2 * PANORAMAS[:1], region=Masked(mask)))


JOBS = {
    "enlarge": lambda: [resize(PANORAMAS, 601, 300, wraps=True)],
    "shrink": lambda: [resize(PANORAMAS, 100, 50)],
    "extract": lambda: extract(PANORAMAS, [*sphere(96).cameras, *one_view(10, 50, 80, 30, 20).cameras]),
    "extract coarsely": lambda: extract(PANORAMAS, [*cube(24).cameras, *cube(8).cameras, Sphere(64, 32)]),
    "extract labels": lambda: extract(PANORAMAS, one_view(10, 50, 80, 61, 47).cameras, nearest=True),
    "extract from a band": lambda: extract(PANORAMAS[:, :, :64], cube(64).cameras, blank_outside=True),
    "stitch": lambda: stitch_views(Stitching(views=VIEWS, rig=sphere(64), width=128)),
    "stitch labels": lambda: stitch_views(Stitching(views=VIEWS, rig=sphere(64), blend="labels")),
    "paste": lambda: pasted(64),
    "paste enlarged": lambda: pasted(96),
    "render a panorama": lambda: rendered(sphere=Sphere(128, 64)),
    "render with the refiner": lambda: rendered(rig=ring(64, 2), shapes="refiner"),
    "refine": lambda: refine(Copier(places=PLACES), Refine(panoramas=2 * PANORAMAS[:1, :, :32, :64], width=160)),
    "repaint": repainted,
    "score views": lambda: [torch.tensor(list(score(Scoring(views=VIEWS[:10], rig=sphere(64))).values()))],
    "score a panorama": lambda: [torch.tensor(score(Scoring(panoramas=list(PANORAMAS)))["detail"])],
}


@pytest.mark.parametrize("name", JOBS)
def test_working_in_parts_changes_no_result(name, monkeypatch):
    whole = JOBS[name]()
    shrink_the_parts(monkeypatch)
    for ours, plain in zip(JOBS[name](), whole, strict=True):
        torch.testing.assert_close(ours, plain, atol=2e-4, rtol=1e-4)


def test_a_cross_made_in_parts_holds_each_face(monkeypatch):
    back = cube_faces(PANORAMAS[0])["back_nz"]
    shrink_the_parts(monkeypatch)
    cross = cross_image(PANORAMAS[0])
    assert cross.size == (256, 192) and cross.crop((0, 0, 64, 64)).getbbox() is None
    assert (pictures.to_tensor(cross.crop((192, 64, 256, 128))) - back).abs().max() < 0.51 / 255


def test_large_views_become_one_batch_in_comfyuis_layout_without_a_copy(monkeypatch):
    shrink_the_parts(monkeypatch)
    views = [view.movedim(0, -1) for view in extract_views(Extraction(panoramas=PANORAMAS, rig=cube(32)))]
    batch = stacked(views)
    assert batch.is_contiguous() and batch.data_ptr() == views[0].data_ptr() and torch.equal(batch, torch.stack(views))


@pytest.mark.parametrize("order", [[0, 2, 4], [0, 1, 3], [2, 1, 0], [1, 1], [3]])
def test_pictures_from_one_batch_are_stacked_in_any_order(order):
    assert torch.equal(stacked([VIEWS[number] for number in order]), torch.stack(VIEWS)[order])


def test_a_result_that_the_available_memory_cannot_hold_is_refused_before_any_work(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1_500_000_000))
    backend = Copier()
    with pytest.raises(InputError, match=r"needs 1.61 GB of memory, and 1.50 GB is available. Lower batch_size"):
        refine(backend, Refine(panoramas=PANORAMAS[:1], width=16384))
    with pytest.raises(InputError, match=r"needs 3.77 GB.* Lower the size, or free some memory"):
        render_layers(Rendering(plan=PresetStreet().plan(), sphere=Sphere.spanning(10240)))
    assert not backend.expected


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="peaks are read from /proc")
@pytest.mark.parametrize("case", CASES)
def test_at_the_limits_a_node_needs_under_1_5_gb_beyond_its_input_and_result(case):
    done = subprocess.run([sys.executable, "-m", "tests.peaks", case], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) < 1.5
