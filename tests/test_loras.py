"""LoRA files against diffusers' own loader, and the command's options for them and for trained weights."""

import json
import re
import shutil

import diffusers
import pytest
import torch
from peft import LoraConfig, get_peft_model_state_dict
from PIL import Image
from safetensors.torch import save_file

from streetdiff_core.attention.weights import save_weights
from streetdiff_core.cli.loras import LoraChoice
from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.diffusers_backend.denoiser import estimate_clean
from streetdiff_core.diffusers_backend.lora_files import load_lora
from streetdiff_core.diffusers_backend.models import load_model
from streetdiff_core.diffusers_backend.weights import base_of
from streetdiff_core.errors import InputError
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.mini.architecture import BUNDLED_STAGES
from training.branches import Branches

from .test_command import run

VIEWS, PANORAMA = (BUNDLED_STAGES / f"loras/streetdiff-mini-{kind}.safetensors" for kind in ("views", "panorama"))
COUPLING = BUNDLED_STAGES / "model_patches/streetdiff-mini-coupling.safetensors"
QUICK = "--steps", 1, "--size", 32
# Each layer's inputs and outputs in the small models, under kohya's names.
KOHYA = {
    "SD1.5": {
        "lora_unet_down_blocks_1_attentions_0_transformer_blocks_0_attn2_to_k": ((768,), 32),
        "lora_unet_mid_block_attentions_0_transformer_blocks_0_attn1_to_out_0": ((32,), 32),
        "lora_unet_up_blocks_0_attentions_1_proj_in": ((32, 1, 1), 32),
        "lora_unet_down_blocks_0_downsamplers_0_conv": ((32, 3, 3), 32),
    },
    "SDXL": {
        "lora_unet_input_blocks_1_0_in_layers_2": ((32, 3, 3), 32),
        "lora_unet_input_blocks_2_0_op": ((32, 3, 3), 32),
        "lora_unet_input_blocks_3_1_transformer_blocks_0_attn2_to_v": ((2048,), 32),
        "lora_unet_middle_block_1_transformer_blocks_0_ff_net_2": ((128,), 32),
        "lora_unet_middle_block_2_emb_layers_1": ((128,), 32),
        "lora_unet_output_blocks_1_1_transformer_blocks_0_attn1_to_q": ((32,), 32),
        "lora_unet_output_blocks_1_2_conv": ((32, 3, 3), 32),
        "lora_unet_output_blocks_3_0_skip_connection": ((64, 1, 1), 32),
    },
}


def kohya(layers):
    torch.manual_seed(0)
    tensors = {}
    for name, (inputs, outputs) in layers.items():
        tensors[f"{name}.lora_down.weight"] = 0.1 * torch.randn(4, *inputs)
        tensors[f"{name}.lora_up.weight"] = torch.randn(outputs, 4, *[1] * (len(inputs) - 1))
        tensors[f"{name}.alpha"] = torch.tensor(2.0)
    return tensors


@torch.no_grad()
def estimate(parts):
    text, noisy = parts.encode_text("a street"), torch.randn(1, 4, 8, 8, generator=torch.manual_seed(0))
    return estimate_clean(parts, noisy, torch.tensor(1.0), [], text, text, None)


def assert_equals_diffusers(folder, path, strength):
    """Against the model in `folder`, once diffusers has merged the LoRA into it."""
    base, pipe = load_model(str(folder)), diffusers.DiffusionPipeline.from_pretrained(folder)
    pipe.load_lora_weights(path)
    pipe.fuse_lora(lora_scale=strength)
    pipe.unload_lora_weights()
    merged = load_model(str(folder))
    merged.unet.load_state_dict(pipe.unet.state_dict())
    merged.text_encoders[0].load_state_dict(pipe.text_encoder.state_dict())
    plain, ours = estimate(base), estimate(base.with_lora(load_lora(path, "--lora", base, strength)))
    assert (ours - estimate(merged)).abs().max() < 1e-4 < 1e-2 < (ours - plain).abs().max()
    assert torch.equal(estimate(base), plain)


@pytest.mark.parametrize("family", KOHYA)
def test_a_kohya_lora_does_what_diffusers_makes_of_it(saved, tmp_path, family):
    save_file(kohya(KOHYA[family]), path := tmp_path / "kohya.safetensors")
    assert_equals_diffusers(saved(family)[0] / "model", path, 0.7)


def test_a_diffusers_lora_keeps_its_alpha(saved, tmp_path):
    pipe = diffusers.DiffusionPipeline.from_pretrained(folder := saved("SD1.5")[0] / "model")
    config = LoraConfig(r=4, lora_alpha=12, target_modules=["to_v", "to_out.0"], init_lora_weights=False)
    pipe.unet.add_adapter(config)
    layers = get_peft_model_state_dict(pipe.unet)
    pipe.save_lora_weights(tmp_path, unet_lora_layers=layers, unet_lora_adapter_metadata=config.to_dict())
    assert_equals_diffusers(folder, tmp_path / "pytorch_lora_weights.safetensors", 1)


@pytest.mark.parametrize(
    ("key", "encoder"),
    [
        ("lora_te1_text_model_encoder_layers_0_self_attn_v_proj.lora_{}.weight", 0),
        ("lora_te2_text_model_encoder_layers_0_self_attn_v_proj.lora_{}.weight", 1),
        ("text_encoder_2.text_model.encoder.layers.0.self_attn.v_proj.lora_linear_layer.{}.weight", 1),
        ("text_encoder.text_model.encoder.layers.0.self_attn.to_v_lora.{}.weight", 0),
    ],
)
@torch.no_grad()
def test_a_text_encoders_lora_equals_its_merged_weights(saved, tmp_path, key, encoder):
    parts, width = load_model(str(saved("SDXL")[0] / "model")), (768, 1280)[encoder]
    down, up = 0.1 * torch.randn(2, width), 0.1 * torch.randn(width, 2)
    save_file({key.format("down"): down, key.format("up"): up}, path := tmp_path / "text.safetensors")
    ours = parts.with_lora(load_lora(path, "--lora", parts, 0.5)).encode_text("a street").tokens
    plain = parts.encode_text("a street").tokens
    (weight,) = (x for name, x in parts.text_encoders[encoder].named_parameters() if "0.self_attn.v_proj.w" in name)
    weight += 0.5 * up @ down
    assert (ours - parts.encode_text("a street").tokens).abs().max() < 1e-3 < 0.1 < (ours - plain).abs().max()


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (kohya(KOHYA["SD1.5"]), "4 of its 4 layers do not fit the mini"),
        (kohya({"lora_unet_conv_in": ((4, 3, 3), 64), "lora_unet_x": ((4,), 4)}), "1 of its 2 .* such as lora_unet_x"),
        ({"lora_unet_conv_in.hada_w1_a": torch.ones(1)}, "hada_w1_a, which no plain LoRA has"),
        ({"lora_unet_conv_in.lora_down.weight": torch.ones(1, 36)}, "'up' is missing"),
        ({}, "holds no weights"),
    ],
)
def test_a_lora_that_does_not_fit_is_named(mini, tmp_path, tensors, message):
    save_file(tensors, path := tmp_path / "odd.safetensors")
    with pytest.raises(InputError, match=rf"--lora .*odd\.safetensors.*{message}"):
        load_lora(path, "--lora", mini)


@pytest.mark.parametrize(
    ("text", "file", "strength"), [("a.x:-0.5", "a.x", -0.5), (r"C:\a.x", r"C:\a.x", 1), (r"C:\a.x:2", r"C:\a.x", 2)]
)
def test_a_strength_follows_the_last_colon(text, file, strength):
    assert LoraChoice.parse("--lora", text).reported() == {"file": file, "strength": strength}


@pytest.fixture
def denoised(monkeypatch):
    """Each batch that the command denoises, with its backend."""
    calls, denoise = [], DiffusersBackend.denoise
    monkeypatch.setattr(DiffusersBackend, "denoise", lambda *both: calls.append(both) or denoise(*both))
    return calls


@pytest.mark.parametrize("band", [[], ["--band"]])
def test_a_360_lora_and_its_trigger_paint_only_a_whole_draft(mini, denoised, tmp_path, band):
    loras = "--lora", f"{VIEWS}:0.5", "--panorama-lora", PANORAMA, "--panorama-prompt", "night"
    assert run("generate", "--out", tmp_path, "--prompt", "snow", *loras, *QUICK, *band) == 0
    (drafter, draft), *views = denoised
    layers = len(load_lora(VIEWS, "--lora", mini))
    assert list(draft.lenses) == [Sphere(64, 32)] and len(drafter.parts.lora) == 2 * layers
    assert torch.equal(drafter.positive.tokens, mini.encode_text("night, snow").tokens)
    assert {len(backend.parts.lora) for backend, _ in views} == {layers}
    assert torch.equal(views[0][0].positive.tokens, mini.encode_text("snow").tokens)
    width, height = Image.open(tmp_path / "panorama.jpg").size
    assert height <= width / 4 if band else height == width / 2
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["loras"] == [{"file": str(VIEWS), "strength": 0.5}] and report["panorama_prompt"] == "night"
    assert report["panorama_lora"] == {"file": str(PANORAMA), "strength": 1}


def test_a_set_is_named_by_its_file_or_its_folder_and_coupling_counts(tmp_path):
    ways = {"file": [COUPLING], "folder": [BUNDLED_STAGES], "apart": [BUNDLED_STAGES.name, "--coupling", 0]}
    for name, options in ways.items():
        assert run("generate", "--out", tmp_path / name, "--band", *QUICK, "--weights", *options) == 0
    file, folder, apart = ((tmp_path / name / "panorama.jpg").read_bytes() for name in ways)
    report = json.loads((tmp_path / "file/report.json").read_text())
    assert file == folder != apart and (report["weights"], report["coupling"]) == (str(COUPLING), 1)
    assert len(list((tmp_path / "file/views").glob("*.png"))) == 8


def test_a_trained_street_is_refined(tmp_path):
    assert run("generate", "--out", tmp_path, *QUICK, "--weights", BUNDLED_STAGES.name, "--width", 160) == 0
    assert Image.open(tmp_path / "panorama.jpg").size == (160, 80)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("generate --lora gone.safetensors", "--lora gone.safetensors: it is missing"),
        ("generate --lora pickled.pt", "pickled.pt: it is not a whole safetensors file"),
        ("generate --lora views.safetensors:nan", "its strength is nan"),
        ("generate --lora views.safetensors --model SD", "views.safetensors were trained for the mini, but .* SD1.5"),
        ("generate --weights streetdiff-mini --model SD", "--weights: .* trained for the mini, but the model is SD1.5"),
        ("generate --weights early", "early has no PAM, which stage 3 adds"),
        ("generate --weights gone", "--weights: gone must hold one"),
        ("generate --weights views.safetensors", "Choose the file that ends in -coupling"),
        ("generate --coupling 0.5", "Name them with --weights"),
        ("generate --weights early --coupling 3", "--coupling is 3"),
        ("generate --panorama-prompt 360", "Name it with --panorama-lora"),
        ("generate --weights early --panorama-lora views.safetensors", "their own panorama LoRA"),
        ("generate --variant fp16", "--variant chooses among"),
        ("bev alley --camera-lora CAM_FRONT", "takes a camera, a file and perhaps a token"),
        ("bev alley --camera-lora ROOF views.safetensors", "'ROOF', which the rig lacks. Choose one of: CAM_FRONT"),
        ("bev alley --camera-lora CAM_FRONT text.safetensors", "changes only the text encoder"),
        ("bev alley --structure-only --lora views.safetensors", "takes no LoRA"),
    ],
)
def test_mistakes_are_named(mini, saved, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(VIEWS, "views.safetensors")
    torch.save({}, "pickled.pt")
    text_layer = kohya({"lora_te_text_model_encoder_layers_0_mlp_fc1": ((64,), 128)})
    save_weights(text_layer, "camera", base_of(mini), tmp_path / "text.safetensors")
    if "no PAM" in message:
        Branches(mini, None, ["fusion"]).save(tmp_path / "early")
    words = [saved("SD1.5")[0] / "model" if word == "SD" else word for word in arguments.split()]
    assert run(*words, "--out", "out", *QUICK) == 1
    assert re.search(message, capsys.readouterr().err) and not (tmp_path / "out/report.json").exists()


def test_a_data_set_follows_its_loras_contents_strengths_and_tokens(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, source in {"a": VIEWS, "moved": VIEWS, "other": PANORAMA}.items():
        shutil.copy(source, name)

    def resumed(options):
        line = "bev alley --rig poles --size 32 --steps 1 --independent --frames 1 --out set"
        return run(*line.split(), *options.split()), capsys.readouterr().err

    assert resumed("--lora a --camera-lora up a")[0] == resumed("--lora moved:1 --camera-lora up moved cam0")[0] == 0
    for options, message in {
        "--lora other --camera-lora up a": "--lora ['moved:1'], whose contents",
        "--lora a --camera-lora up other": "'cam0']], whose contents",
        "--lora a:0.5 --camera-lora up a": "--lora strengths [1.0]",
        "--lora a --camera-lora up a cam1": "--camera-lora settings",
        "--lora a --camera-lora down a": "--camera-lora settings",
        "--camera-lora up a": "begun with --lora",
    }.items():
        status, said = resumed(options)
        assert status == 1 and message in said, options
