"""From a folder of panoramas to weights that run in ComfyUI, and the Score node."""

import json
import math
import shutil

import pytest
import torch

from streetdiff_core.pictures import write_picture
from tools.comfy_server import WorkflowError
from training import evaluate, paint, prepare, train_reward, train_streetdiff

from ..scripts import run
from ..test_evaluation import NO_MODELS
from ..test_preparation import street
from .test_samplers import differs


@pytest.fixture(params=["rendered", "real"])
def panoramas(request, tmp_path):
    if request.param == "real":
        return request.getfixturevalue("data") / "panoramas"
    for seed in range(4):
        write_picture(street(seed), tmp_path / f"panoramas/{seed}.jpg")
    return tmp_path / "panoramas"


def test_panoramas_go_through_preparation_three_stages_and_reward_tuning_into_comfyui(
    g, panoramas, labellers, tmp_path
):
    models = ["--segmenter", labellers / "oneformer", "--captioner", labellers / "captioner"]
    run(prepare, panoramas, "--out", tmp_path / "set", "--size", 32, "--test-share", 0.4, *models)
    common, start = ["--data", tmp_path / "set", "--size", 32], []
    quick = [*common, "--steps", 2, "--rate", 0.5]
    for stage in "123":
        run(
            train_streetdiff,
            *quick,
            *start,
            "--stage",
            stage,
            "--sample-every",
            0,
            "--out",
            tmp_path / f"{panoramas.parent.name}{stage}",
            "--contours",
            "boundaries" if stage == "2" else "lines",
        )
        start = ["--start", tmp_path / f"{panoramas.parent.name}{stage}"]
    tuned = tmp_path / f"{panoramas.parent.name}-tuned"
    run(train_reward, *quick, *start, "--out", tuned, "--group", 2, "--rollout-steps", 4, "--clip", labellers / "clip")

    for name, weights in (("untrained", []), ("tuned", ["--weights", tuned])):
        run(paint, *common, "--steps", 2, "--out", tmp_path / name, *weights)
    judged = [*NO_MODELS, "--segmenter", labellers / "oneformer", "--reference", tmp_path / "set"]
    run(evaluate, tmp_path / "untrained", tmp_path / "tuned", "--out", tmp_path / "scores", *judged)
    scores = json.loads((tmp_path / "scores/scores.json").read_text())["scores"]
    assert all(math.isfinite(own["overall_psnr"] + own["seam_ratio"]) for own in scores.values())

    for folder in (start[1], tuned):
        for kind in ("loras", "model_patches"):
            shutil.copytree(folder / kind, g.server.folder / "models" / kind, dirs_exist_ok=True)
    before, after = g.run(*(g.pam(weights=g.weights(f.name), **g.loras(f.name)) for f in (start[1], tuned)))
    assert (
        after.isfinite().all()
        and after.std() > 0.01
        and not torch.equal(before, after)
        and differs(after, g.run(g.pam()))
    )


def scored(g, **links):
    node = g.Score(**links).node
    (report,) = g.server.wait(g.server.queue(g.prompt))["outputs"][node]["text"]
    del g.prompt[node]
    lines = (line.split(": ") for line in report.splitlines())
    return {name: value if name.endswith("cannot be taken") else float(value) for name, value in lines}


def test_the_score_node_gives_seam_overlap_detail_and_coverage(g):
    ramp = g.image(torch.linspace(0.1, 1, 64).expand(2, 3, 16, -1))
    steps = g.image(0.5 + 0.1 * (torch.arange(8) % 2).view(8, 1, 1, 1).expand(-1, 3, 16, 16))
    both = scored(g, panorama=ramp, views=steps)
    assert both == pytest.approx({"seam_ratio": 32, "overlap_psnr": 20, "detail": 0, "coverage": 0.7071}, abs=1e-3)
    alone = scored(g, panorama=ramp)
    assert alone.pop("overlap_psnr cannot be taken") == "there are no views. Connect them."
    assert alone.keys() == both.keys() - {"overlap_psnr"}
    assert scored(g, views=steps, rig=g.CameraRig(size=16))["overlap_psnr"] == 20
    with pytest.raises(WorkflowError, match="Connect a panorama, views or both"):
        scored(g)
