import json
import math
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
import torch
from torch.nn.functional import avg_pool2d
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
from torchmetrics.classification import BinaryJaccardIndex

from streetdiff_core.cli.main import main as command
from streetdiff_core.errors import InputError
from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.geometry.rigs import Rig, ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.metrics.consistency import detail, overlap_psnr, seam_ratio
from streetdiff_core.metrics.summary import coverage
from streetdiff_core.pictures import to_image, write_picture
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.render.looks import Look
from streetdiff_core.render.scene import Scene
from streetdiff_core.render.shading import Shader
from training import evaluate
from training.evaluation import distributions
from training.evaluation.distributions import frechet_distance, inception_score, kernel_distance
from training.evaluation.results import read_results
from training.evaluation.scores import Judges, Tally, overlap_and_union
from training.pretrained import TextMatcher

from .scripts import run

NO_MODELS = [word for name in ("dino", "inception", "clip", "segmenter") for word in (f"--{name}", "none")]


def features(seed, shift=0.0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(60, 6, generator=generator) @ torch.randn(6, 6, generator=generator) + shift


def test_the_frechet_distance_equals_its_formula_through_scipy():
    a, b = features(0).double().numpy(), features(1, 0.5).double().numpy()
    first, second = np.cov(a.T), np.cov(b.T)
    expected = np.square(a.mean(0) - b.mean(0)).sum() + np.trace(
        first + second - 2 * scipy.linalg.sqrtm(first @ second)
    )
    assert frechet_distance(features(0), features(1, 0.5)) == pytest.approx(expected.real, rel=1e-5)
    assert frechet_distance(features(0), features(0, 2)) == pytest.approx(6 * 2**2, rel=1e-5)


def test_kid_equals_the_unbiased_mmd_with_a_cubic_kernel():
    a, b = features(0).double(), features(1, 0.5).double()
    aa, bb, ab = ((x @ y.T / 6 + 1) ** 3 for x, y in ((a, a), (b, b), (a, b)))
    expected = (aa.sum() - aa.trace() + bb.sum() - bb.trace()) / (60 * 59) - 2 * ab.mean()
    assert kernel_distance(a, b) == pytest.approx(float(expected), rel=1e-6)


def test_the_inception_score_counts_classes_that_are_sure_and_equally_common():
    assert inception_score(50 * torch.eye(7).repeat(5, 1)) == pytest.approx(7, rel=1e-4)
    assert inception_score(torch.ones(35, 7)) == pytest.approx(1)


@torch.no_grad()
def test_the_clip_score_is_a_hundred_times_the_cosine_that_clip_itself_ranks_by(labellers):
    matcher, pictures = TextMatcher(str(labellers / "clip")), torch.rand(24, 3, 1, 1).expand(-1, -1, 40, 40)
    texts = [f"{word} street " * (1 + 3 * number) for number, word in enumerate(6 * ["a", "red", "dark", "wet"])]
    output = matcher.model(
        **matcher.processor(
            images=list(map(to_image, pictures)), text=texts, padding=True, truncation=True, return_tensors="pt"
        )
    )
    expected = 100 * (output.logits_per_image.diag() / matcher.model.logit_scale.exp()).clamp(min=0)
    assert torch.allclose(matcher.scores(list(pictures), texts), expected, atol=1e-3) and expected.any()


def test_overlap_detail_seam_and_coverage_equal_their_closed_forms():
    assert overlap_psnr([torch.full((3, 32, 32), 0.5 + 0.1 * (i % 2)) for i in range(8)], ring(32)) == pytest.approx(20)
    board = 0.1 * ((torch.arange(32)[:, None] + torch.arange(32)) % 2).expand(3, -1, -1)
    assert detail([board], Rig((Camera.looking(0, 0, 90, 32),))) == pytest.approx(4 * 0.1)
    assert seam_ratio(torch.linspace(0, 1, 64).expand(3, 32, -1)) == pytest.approx(64 / 2)
    assert coverage(torch.ones(3, 60, 360)) == pytest.approx(math.sin(math.radians(30)))
    assert coverage(torch.ones(3, 180, 360) * (Sphere(360, 180).pitches() > 30)[:, None]) == pytest.approx(
        0.25, abs=1e-3
    )


def test_iou_equals_torchmetrics():
    found, wanted = torch.randint(5, 9, (2, 40, 40), generator=torch.Generator().manual_seed(0))
    wanted[:5] = 0
    overlap, union = overlap_and_union(found, wanted, ("road",))
    assert overlap / union == pytest.approx(BinaryJaccardIndex()(found[5:] == 7, wanted[5:] == 7))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Real panoramas, and views as a peer writes them: true ones with an error of their own, and a blurred copy."""
    root, rig = tmp_path_factory.mktemp("results"), ring(64)
    for seed in range(3):
        shader = Shader(Scene(PresetStreet(seed=seed).plan()), Look(seed=seed))
        write_picture(shader.picture(Sphere(512, 256)), root / f"real/{seed:04}.jpg")
        for index, camera in enumerate(rig.cameras):
            view = shader.picture(camera).roll(index % 2, 2)
            write_picture(view, root / f"peer/scene {seed}/{index}.png")
            for side in (3, 9):
                write_picture(
                    avg_pool2d(view, side, 1, side // 2, count_include_pad=False),
                    root / f"blur {side}/{seed}/{index}.png",
                )
        (root / f"peer/scene {seed}/prompt.txt").write_text("\ufeffa <script>street</script>\r\n", "utf-8")
    return root


def test_blur_raises_the_overlap_but_not_the_overall_score(folders, labellers, tmp_path):
    results = [folders / name for name in ("peer", "blur 3", "blur 9")]
    models = [*NO_MODELS, "--dino", labellers / "dino", "--clip", labellers / "clip", "--model", "mini"]
    run(evaluate, *results, "--reference", folders / "real", "--out", tmp_path, *models)
    sharp, soft, softer = json.loads((tmp_path / "scores.json").read_text())["scores"].values()
    assert sharp["overlap_psnr"] < soft["overlap_psnr"] < softer["overlap_psnr"]
    assert sharp["overall_psnr"] > soft["overall_psnr"] > softer["overall_psnr"]
    assert sharp["dino_distance"] < softer["dino_distance"] and sharp["views"] == 24 and sharp["ceiling_psnr"] > 20
    assert sharp["text_score"] is not None and soft["text_score"] is None and sharp["fid"] is None
    page = (tmp_path / "index.html").read_text()
    assert "&lt;script&gt;street" in page and "<script>" not in page and page.count("<img") == 3 * 24
    with pytest.raises(SystemExit, match="Choose another --out, or add --overwrite"):
        run(evaluate, *results, "--out", tmp_path, *NO_MODELS)


def test_fid_and_is_run_through_the_real_inception_architecture(folders, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch, "load", lambda *_, **__: {})
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        network = FeatureExtractorInceptionV3("random", ["2048"], "unread")
    for weight in (weight for weight in network.parameters() if weight.ndim == 4):
        torch.nn.init.kaiming_normal_(weight)
    torch.save(network.state_dict(), tmp_path / "inception.pth")
    options = [*NO_MODELS, "--inception", tmp_path / "inception.pth", "--reference", folders / "peer/scene 0"]
    run(evaluate, folders / "blur 9/0", "--out", tmp_path, *options)
    (scores,) = json.loads((tmp_path / "scores.json").read_text())["scores"].values()
    assert scores["fid"] > 0 and scores["inception_score"] >= 1


def test_our_commands_folders_are_scored_on_their_raw_views_and_against_their_plans(tmp_path):
    quick = ["--steps", "2", "--size", "64"]
    assert command(["generate", "--out", str(tmp_path / "street"), "--style", "fog", *quick]) == 0
    assert command(["bev", "crossroads", "--out", str(tmp_path / "cameras"), *quick]) == 0
    cameras, street = read_results(tmp_path)
    assert street.prompt.endswith("day, fog") and len(street.views) == 10 and cameras.raw is None

    class Oracle:
        """Knows the answers, but takes every vehicle for road."""

        answers = iter([*cameras.labels, *street.labels])

        def classes(self, _view, _size):
            return (labels := next(self.answers)).where(~torch.isin(labels, torch.tensor([21, 81, 84, 103])), 7)

    ids = torch.cat([labels.flatten() for labels in (*cameras.labels, *street.labels[:8])])
    road, vehicles = int((ids == 7).sum()), int(torch.isin(ids, torch.tensor([21, 81, 84, 103])).sum())
    scores = Tally([cameras, street], Judges(segmenter=Oracle()), 64).scores(None)
    report = json.loads((tmp_path / "street/report.json").read_text())
    assert scores["overlap_psnr"] == pytest.approx(report["raw_overlap_psnr"], abs=0.1) and scores["views"] == 14
    assert scores["vehicle_iou"] == 0 and scores["road_iou"] == pytest.approx(road / (road + vehicles))


@pytest.mark.parametrize("text", ["[]", '{"prompt": 3}', '{"prompt": "a", "style": ["b"]}'])
def test_a_wrongly_typed_report_is_named(folders, tmp_path, text):
    shutil.copytree(folders / "peer/scene 0", tmp_path / "street")
    (tmp_path / "street/report.json").write_text(text)
    with pytest.raises(InputError, match=r"report\.json cannot be read"):
        list(read_results(tmp_path))


def test_scores_that_cannot_be_taken_are_missing(tmp_path, monkeypatch):
    write_picture(torch.full((3, 64, 128), 0.5), tmp_path / "in/grey.png")
    broken = SimpleNamespace(features=lambda views: [torch.full((len(views), 4), math.nan)] * 2)
    monkeypatch.setattr(evaluate, "Inception", lambda _: broken)
    run(evaluate, tmp_path / "in", "--out", tmp_path / "out", *NO_MODELS, "--inception", "broken")
    scores = json.loads((tmp_path / "out/scores.json").read_text())["scores"]["in"]
    assert (scores["seam_ratio"], scores["inception_score"], scores["views"]) == (None, None, 8)


def test_an_inception_file_cannot_run_code(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    torch.save(Marker(), tmp_path / "weights.pth")
    with pytest.raises(InputError, match="--inception"):
        distributions.Inception(str(tmp_path / "weights.pth"))
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(("name", "message"), [("gone", "is missing"), ("", "holds no pictures")])
def test_a_folder_with_nothing_to_score_is_named(tmp_path, name, message):
    with pytest.raises(SystemExit, match=message):
        run(evaluate, tmp_path / name, "--out", tmp_path / "scores", *NO_MODELS)
