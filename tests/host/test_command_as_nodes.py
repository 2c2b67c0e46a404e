"""The command paints what the nodes do, with trained weights, LoRAs and hints that let go."""

import torch

from streetdiff_core.cli import generate
from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.jobs.draft import Draft, sample_draft
from streetdiff_core.pictures import read_picture
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.prompts.structure import PlanSource, Structure
from streetdiff_core.render.scene import Scene
from tools.schemas import Choice

from ..test_command import run
from ..test_loras import PANORAMA, VIEWS
from .test_samplers import differs, same

PROMPT = "--prompt", "a street, day", "--steps", 3
ROUNDING = 0.5 / 255


def test_trained_weights_paint_as_the_pam_template_does(g, tmp_path, monkeypatch):
    shared = {"structure": g.planned(), "positive": g.street("day"), "sample_size": 64}
    pam = g.pam(**shared, **g.loras(), coupling=0.8)
    whole = g.views(**shared, panorama=g.Stitch(views=pam, rig=pam[1]), rig=g.CameraRig(rig="poles", size=64))
    views, panorama = g.run(pam, whole[2])

    streets = []
    monkeypatch.setattr(generate, "write_street", lambda _folder, street, *_: streets.append(street))
    options = "--prompt", "a street", "--style", "day", "--steps", 3, "--size", 64, "--coupling", 0.8
    assert run("generate", "--out", tmp_path, "--weights", "streetdiff-mini", *options) == 0
    assert same(views.movedim(-1, 1), torch.stack(streets[0].views[:8]))
    assert same(panorama[0].movedim(-1, 0), streets[0].panorama)


def test_loras_and_a_cameras_own_paint_as_their_nodes_do(g, tmp_path):
    model = g.LoraLoaderModelOnly(model=g.mini, lora_name=PANORAMA.name, strength_model=0.5)
    adapted = g.CameraLoRA(model=model, clip=g.mini[1], camera="CAM_BACK", lora_name=VIEWS.name, strength=2)
    shared = {"structure": g.planned(), "positive": g.text("a street, day"), "mode": "independent", "sample_size": None}
    theirs = g.run(g.views(model=adapted, rig=g.CameraRig(rig="car", size=64), **shared)).movedim(-1, 1)

    loras = "--lora", f"{PANORAMA}:0.5", "--camera-lora", "CAM_BACK", f"{VIEWS}:2"
    assert run("bev", "crossroads", "--out", tmp_path, "--independent", "--size", 64, *PROMPT, *loras) == 0
    front, back = (read_picture(tmp_path / f"CAM_{name}.png") for name in ("FRONT", "BACK"))
    assert same(front, theirs[0], 2e-3 + ROUNDING) and same(back, theirs[3], 2e-3 + ROUNDING)


@torch.inference_mode()
def test_a_hint_starts_and_ends_at_the_same_steps(g, mini):
    control = Choice("control model", start_percent=0.2, end_percent=0.6)
    guide = g.StructurePrompt(control_net=g.mini[3], plan=g.StreetPlan(), control=control)
    theirs = g.run(g.pano(structure=guide, steps=8)).movedim(-1, 1)

    def draft(start, end):
        structure = Structure(
            mini.controlnet, PlanSource(Scene(PresetStreet().plan()), "segmentation"), 0.7, start, end
        )
        backend = DiffusersBackend(mini, mini.encode_text("day"), mini.encode_text(""), 8, 2)
        return sample_draft(backend, Draft(structures=[structure], width=256))

    assert same(draft(0.2, 0.6), theirs) and differs(draft(0.1, 0.6), theirs) and differs(draft(0.2, 0.75), theirs)
