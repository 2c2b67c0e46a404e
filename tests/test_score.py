"""Score's figures, and those that cannot be taken."""

import math

import pytest
import torch

from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.geometry.filters import look_up, off_centre
from streetdiff_core.geometry.rigs import Rig, cube, one_view, poles, ring, sphere
from streetdiff_core.jobs.score import Missing, Scoring, describe, score
from streetdiff_core.metrics.consistency import overlap_psnr, overlapping_pairs, psnr

NOISE = list(torch.rand(16, 3, 32, 32, generator=torch.Generator().manual_seed(0)))
PANORAMA = torch.cat(NOISE[:4], 2)
AHEAD = one_view(0, 0, 90, 32, 32)
TWO_STOPS = AHEAD.along_path(2, 3)


def greys(*levels):
    return [torch.full((3, 32, 32), level) for level in levels]


@pytest.mark.parametrize(
    ("job", "reasons"),
    [
        (Scoring(panoramas=[PANORAMA]), {"overlap_psnr": "no views"}),
        (Scoring(views=NOISE[:1], rig=AHEAD), {"seam_ratio": "empty where its edges", "overlap_psnr": "one camera"}),
        (Scoring(views=NOISE[:6], rig=cube(32)), {"overlap_psnr": "the views do not overlap"}),
        (
            Scoring(views=NOISE[:2], rig=TWO_STOPS),
            dict.fromkeys(("seam_ratio", "overlap_psnr", "coverage"), "different stops"),
        ),
        (Scoring(views=greys(0.5) * 8), {"seam_ratio": "blank", "overlap_psnr": "blank"}),
        (Scoring(panoramas=[PANORAMA, 0 * PANORAMA], views=NOISE[:8]), {"seam_ratio": "blank"}),
        (Scoring(panoramas=[PANORAMA], rig=poles(32)), {"overlap_psnr": "no views", "detail": "looks past"}),
        (Scoring(panoramas=[PANORAMA], rig=TWO_STOPS), {"overlap_psnr": "no views", "detail": "different stops"}),
        (Scoring(panoramas=[PANORAMA], rig=ring(2)), {"overlap_psnr": "no views", "detail": "too few pixels"}),
    ],
)
def test_a_figure_that_cannot_be_taken_says_why_and_the_others_are_taken(job, reasons):
    figures = score(job)
    assert {name for name, figure in figures.items() if isinstance(figure, Missing)} == reasons.keys()
    assert all(math.isfinite(figures[name]) for name in figures.keys() - reasons.keys())
    for name, reason in reasons.items():
        line = describe(name, figures[name])
        assert line.startswith(f"{name} cannot be taken") and reason in line


def test_a_panoramas_detail_is_taken_through_the_rig():
    rough_behind = PANORAMA.clone()
    rough_behind[..., 32:96] = 0.5
    rigs = (AHEAD, one_view(180, 0, 90, 32, 32))
    ahead, behind = (score(Scoring(panoramas=[rough_behind], rig=rig))["detail"] for rig in rigs)
    assert ahead < 1e-5 and behind > 0.1


def test_the_rings_overlap_is_that_between_each_view_and_the_next():
    cameras, errors = ring(32).cameras, []
    for number, camera in enumerate(cameras):
        following = (number + 1) % 8
        positions = cameras[following].locate(camera.rays())
        errors.append((look_up(NOISE[following][None], positions)[0] - NOISE[number])[:, off_centre(positions) < 0.98])
    assert overlap_psnr(NOISE[:8], ring(32)) == pytest.approx(psnr(torch.cat(errors, 1)), abs=1e-4)


def test_overlap_is_taken_between_the_cameras_that_overlap_in_whatever_order():
    scattered = Rig(tuple(Camera.looking(heading, 0, 90, 32) for heading in (0, 180, 45, 225)))
    assert overlap_psnr(greys(0.1, 0.7, 0.2, 0.8), scattered) == pytest.approx(20, abs=1e-3)
    with_up = {min(pair) for pair in overlapping_pairs(sphere(32)) if 8 in pair}
    assert with_up == set(range(8))


def test_views_from_different_stops_are_not_compared():
    views = greys(0.1, 0.2) * 4 + greys(0.7, 0.8) * 4
    assert overlap_psnr(views, ring(32).along_path(2, 3)) == pytest.approx(20, abs=1e-3)
