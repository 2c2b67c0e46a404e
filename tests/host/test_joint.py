"""The PAM Sampler, and the Multi-View Sampler with trained weights."""

from dataclasses import replace

import diffusers
import pytest
import torch
from safetensors.torch import load_file

from streetdiff_core.attention.modules import PARTS
from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import Rig, ring
from streetdiff_core.metrics.consistency import overlap_psnr, psnr
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.prompts.headings import Text
from streetdiff_core.prompts.structure import plan_structures
from streetdiff_core.render.scene import Scene
from streetdiff_core.sampling.backend import SDXL
from tools.comfy_server import WorkflowError
from tools.schemas import Choice
from training.branches import Branches

from ..scripts import disturb
from .test_living_in_the_host import watch
from .test_samplers import differs, same
from .trained import install, prediction_errors


@pytest.fixture
def publish(server, tmp_path):
    def publish(name, branches):
        branches.save(tmp_path / name)
        install(server, tmp_path / name)
        return branches

    return publish


def channels_first(image):
    return list(image.movedim(-1, 1))


def test_comfyui_predicts_what_training_does(g, mini, publish):
    branches = publish("random", disturb(Branches(mini, None, PARTS)))
    structures = plan_structures(Scene(PresetStreet().plan()), mini.controlnet, mini.controlnet)
    arguments = g, branches, "random", g.mini, mini.encode_text("day"), structures
    assert max(prediction_errors(*arguments, structure=g.planned(), sample_size=64)) < 1e-4
    assert "lora key not loaded" not in (g.server.folder / "server.log").read_text()
    for kind, part in (("views", "up."), ("panorama", "up."), *(("coupling", part) for part in PARTS)):
        silenced = {x: x.data for name, x in branches.weights(kind).items() if part in name and "clean" not in name}
        for weight in silenced:
            weight.data = torch.zeros_like(weight)
        assert max(prediction_errors(*arguments, structure=g.planned(), sample_size=64)) > 1e-3, (kind, part)
        for weight, values in silenced.items():
            weight.data = values


def test_comfyui_predicts_what_training_does_on_an_sdxl_shape(g, mini, publish):
    model, vae = g.ProbeDeepSDXL(name="deep"), g.ProbeTinyModel(family="SDXL")[2]
    tokens = g.run(g.ProbeTokens(conditioning=model[1]))
    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(32, 64, 96), attention_head_dim=1, cross_attention_dim=2048, use_linear_projection=True,
        down_block_types=("DownBlock2D", "DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D", "UpBlock2D"),
        addition_embed_type="text_time", addition_time_embed_dim=256, projection_class_embeddings_input_dim=2816,
    )  # fmt: skip
    unet.load_state_dict(load_file(g.server.folder / "output/deep"))
    scheduler = diffusers.DDPMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear")
    parts = replace(mini, family=SDXL, unet=unet, scheduler=scheduler)
    branches = publish("deep", disturb(Branches(parts, None, PARTS)))
    links = {"positive": model[1], "negative": model[1], "vae": vae, "sample_size": 128}
    assert max(prediction_errors(g, branches, "deep", model, Text(tokens, torch.ones(1, 1280)), [], **links)) < 1e-4
    with pytest.raises(WorkflowError, match="trained for SDXL, but the model is the mini"):
        g.run(g.pam(weights=g.weights("deep")))


def test_fresh_weights_change_nothing_and_early_stages_are_named(g, mini, publish):
    publish("fresh", Branches(mini, None, PARTS))
    publish("early", Branches(mini, None, ["fusion"]))
    options = {"weights": g.weights("fresh"), "structure": g.planned()}
    bare = g.pam(**options, model=g.mini, panorama_model=None, coupling=0)
    assert same(*g.run(g.pam(**options, **g.loras("fresh")), bare), 1e-4)
    pam, views = g.pam(weights=g.weights("early")), g.views(mode=Choice("trained weights", weights=g.weights("early")))
    for sampler, stage in ((pam, "no PAM, which stage 3"), (views, "no CAA, which stage 2")):
        with pytest.raises(WorkflowError, match=stage):
            g.run(sampler)


def test_the_bundled_weights_make_views_agree(g):
    options = {"structure": g.planned(seed=2), "steps": 8, "sample_size": 128}
    pam, lone = (
        g.pam(**options),
        g.views(**options, mode=Choice("trained weights", weights=g.weights()), model=g.loras()["model"]),
    )
    views, panorama, *others = g.run(pam, pam[2], lone, g.pam(**options, coupling=0))
    coupled, lone, uncoupled = (overlap_psnr(channels_first(each), ring(128)) for each in (views, *others))
    assert min(coupled, lone) > uncoupled + 4
    assert psnr(torch.cat(extract(panorama.movedim(-1, 1), ring(128).cameras)) - views.movedim(-1, 1)) > uncoupled + 3


def test_under_every_stock_sampler_views_never_reach_back_to_the_panorama(g):
    options = {"model": g.mini, "panorama_model": None, "panorama_positive": g.text("day"), "steps": 2, "cfg": 1}
    options["rig"] = g.CameraRig(rig="cube", size=32)
    for name in sorted(set(g.server.inputs("KSampler")["sampler_name"][0]) - {"dpm_adaptive"}):
        day, night = (g.pam(**options, sampler_name=name, positive=g.text(text)) for text in ("day", "night"))
        day_views, night_views, *panoramas = g.run(day, night, day[2], night[2])
        assert differs(day_views, night_views) and same(*panoramas), name


@pytest.mark.parametrize("sampler_name", ["euler", "dpm_2", "dpmpp_2m_cfg_pp", "uni_pc"])
def test_uncoupled_views_equal_ksamplers_from_the_same_noise(g, sampler_name):
    model, name = g.loras()["model"], f"start {sampler_name}"
    ours = g.pam(model=g.ProbeEstimates(model=model, name=name), coupling=0, sampler_name=sampler_name)
    settings = {"positive": g.text("day"), "negative": g.text(""), "steps": 3, "cfg": 2, "scheduler": "normal"}
    start = g.ProbeFirstInput(calls=g.ProbeCalls(after=ours[2], name=name))
    stock = g.KSamplerAdvanced(
        model=model, latent_image=start, add_noise="disable", sampler_name=sampler_name, **settings
    )
    assert same(*g.run(ours, g.VAEDecode(samples=stock, vae=g.mini[2])))


@pytest.mark.parametrize("sampler_name", ["euler_ancestral", "dpmpp_2m_sde", "euler_ancestral_cfg_pp"])
def test_the_noise_of_each_step_is_shared_too(g, sampler_name):
    model = g.ProbeEstimates(model=g.mini, name=sampler_name)
    done = g.pam(model=model, sampler_name=sampler_name, sample_size=64, coupling=0, steps=4)
    before, after = g.run(g.ProbeCalls(after=done[2], name=sampler_name))[:2, 0]
    added = after - before * (after * before).sum() / before.square().sum()
    cameras = ring(16).cameras
    positions = cameras[1].locate(cameras[0].rays())
    theirs = torch.nn.functional.grid_sample(
        added.roll(-1, 0), positions.expand(8, -1, -1, -1), "nearest", align_corners=False
    )
    assert (added * theirs)[..., positions.abs().amax(-1) < 1].mean() / added.var() > 0.35


def test_each_branch_keeps_its_own_patches_prompts_and_structure(g):
    models = g.loras()
    apart = {"coupling": 0, "sample_size": 64, "steps": 1}
    plain = g.pam(**apart)
    views, panorama = g.run(plain, plain[2])
    patches = (g.FreeU_V2, g.PerturbedAttentionGuidance, g.RescaleCFG, g.ProbeImagePrompt)
    changes = [(key, patch(model=link)) for key, link in models.items() for patch in patches]
    changes += [(key, g.mini) for key in models]
    changes += [
        ("panorama_positive", g.heading("snow", 0)),
        ("panorama_negative", g.text("fog")),
        ("panorama_structure", g.planned()),
    ]
    for key, link in changes:
        changed = g.pam(**apart, **{key: link})
        pairs = list(zip(g.run(changed, changed[2]), (views, panorama), strict=True))
        other, own = pairs if key.startswith("panorama") else pairs[::-1]
        assert not same(*own) and same(*other, 1e-5), (key, g.prompt[link.node]["class_type"])


@pytest.mark.parametrize("sampler", ["PAM", "Multi-View"])
def test_steep_cameras_take_the_sky_and_ground_text_and_no_headings(g, sampler):
    def views(street="red", sky="sky", ground="ground", heading=""):
        prompt = g.StreetPrompt(clip=g.mini[1], street=street, style="day", sky=sky, ground=ground)
        options = {"positive": g.heading(heading, 0, prompt), "rig": g.CameraRig(rig="cube", size=32), "steps": 1}
        if sampler == "PAM":
            return g.run(g.pam(**options, coupling=0))
        return g.run(g.views(**options, mode=Choice("trained weights", weights=g.weights())))

    plain = views()
    for change, changed in (({"sky": "night " * 20}, [4]), ({"ground": "snow"}, [5]), ({"heading": "night"}, [0])):
        amounts = (views(**change) - plain).abs().mean((1, 2, 3))
        assert (amounts > amounts.max() / 2).nonzero()[:, 0].tolist() == changed
    if sampler == "PAM":
        assert same(views(street="blue")[4:], plain[4:])


def test_what_cannot_be_kept_is_refused(g):
    resampled = g.ModelSamplingDiscrete(model=g.mini, sampling="v_prediction", zsnr=True)
    for options, message in (
        ({"weights": None}, "train_streetdiff.*Multi-View Sampler needs no weights"),
        ({"weights": g.weights("absent")}, "not in models/model_patches.*train_streetdiff"),
        ({"weights": g.weights("../loras/streetdiff-mini")}, "not in models/model_patches"),
        ({"panorama_model": resampled}, "differ in their model sampling"),
        ({"panorama_model": g.ProbeOtherMini(model=g.mini)}, "different checkpoints"),
        ({"model": g.EasyCache(model=g.mini)}, "whole run"),
    ):
        with pytest.raises(WorkflowError, match=message):
            g.run(g.pam(**options))
    assert differs(*g.run(g.pam(**g.loras(model=resampled)), g.pam()))


def test_unequal_cameras_batches_and_a_start_panorama(g):
    wide = Camera.looking(40, 0, 70, 48, "wide").reframed(96, 48)
    (g.server.folder / "input/unequal.json").write_text(Rig((Camera.looking(0, 5, 60, 50), wide)).to_json())
    rig = g.CameraRig(rig="unequal.json")
    batch, lone = g.run_lists(*(g.pam(rig=rig, sample_size=64, **own) for own in ({"batch_size": 2}, {"seed": 1})))
    assert [view.shape[1:3] for view in batch] == 2 * [(50, 50), (48, 96)]
    assert all(map(same, batch[2:], lone)) and differs(batch[0], batch[2])

    start = g.pano(structure=g.planned(), positive=g.text("night"))
    repainted, given = g.run(
        g.views(panorama=start, mode=Choice("trained weights", weights=g.weights()), noise_level=0.1),
        g.ExtractViews(panorama=start),
    )
    assert psnr(repainted - given) > 24


def test_the_shared_model_is_untouched_after_a_run_and_after_a_cancel(g):
    def plain(nonce):
        latent = g.ProbeFresh(value=g.EmptyLatentImage(width=256, height=64), nonce=nonce)
        return g.run(g.stock(latent=latent), g.stock(latent=latent, model=g.loras()["model"]))

    before = plain("before")
    g.run(g.pam(seed=71))
    assert all(map(torch.equal, before, plain("after a run")))
    progress, previews, ending = watch(g.server, g.saving(g.pam(steps=200))[0], cancel=True)
    assert ending == "execution_interrupted" and previews and len(progress) < 50
    assert all(map(torch.equal, before, plain("after a cancel")))
    assert "WARNING, memory leak" not in (g.server.folder / "server.log").read_text()
