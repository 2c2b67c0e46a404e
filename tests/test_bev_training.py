"""The refiner's and the camera LoRA's scripts."""

import json
import shutil

import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file
from transformers import SegformerConfig, SegformerForSemanticSegmentation, SegformerImageProcessor

from streetdiff_core.render.refiner import Refiner
from training import train_camera, train_refiner
from training.silhouettes import PseudoLabelled, procedural_pair

from .scripts import run


@pytest.fixture
def tables(data, tmp_path):
    """Real tables, with a plain picture in place of each photo."""
    shutil.copytree(data / "nuscenes/lyft_tables", folder := tmp_path / "set/v1")
    (folder.parent / "images").mkdir()
    for record in json.loads((folder / "sample_data.json").read_text()):
        if record.get("width"):
            Image.linear_gradient("L").resize((192, 108)).save(folder.parent / record["filename"])
    return folder


def test_the_refiner_learns_silhouettes(tmp_path):
    run(train_refiner, "--out", tmp_path, "--steps", 50, "--batch", 2, "--pairs", 12, "--rate", 0.01)
    features, masks = map(torch.stack, zip(*map(procedural_pair, range(6)), strict=True))
    found = Refiner.load(tmp_path / "refiner.safetensors")(features) > 0
    assert masks.shape[2:] == (224, 400) and (found & masks).sum() / (found | masks).sum() > 0.7


def test_the_refiner_trains_on_a_segmenters_labels(tables, tmp_path):
    sizes = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    model = SegformerForSemanticSegmentation(SegformerConfig(**sizes, id2label={0: "sky", 1: "car, auto", 2: "cart"}))
    model.decode_head.classifier.bias.data = torch.tensor([0.0, 9, 0])
    for part in (model, SegformerImageProcessor(size={"height": 64, "width": 64})):
        part.save_pretrained(tmp_path / "segmenter")
    features, mask = PseudoLabelled(tables, str(tmp_path / "segmenter")).pair(0)
    assert features.shape[1:] == (56, 100) and mask.all()
    options = "--out", tmp_path / "out", "--steps", 2, "--pairs", 3
    run(train_refiner, *options, "--nuscenes", tables, "--segmenter", tmp_path / "segmenter")
    assert safe_open(tmp_path / "out/refiner.safetensors", "pt").metadata()["labels"] == "model-labelled by segmenter"


@pytest.mark.parametrize("family", ["SD1.5", "SDXL"])
def test_a_camera_lora_trains_from_tables_on_stock_models(tables, saved, tmp_path, family):
    options = [
        "--data",
        tables,
        "--out",
        tmp_path / "front",
        "--steps",
        2,
        "--priors",
        3,
        "--width",
        72,
        "--height",
        40,
    ]
    options += ["--model", saved(family)[0] / "model", "--rate", 0.1]
    run(train_camera, *options, "--camera", "CAM_FRONT")
    lora = load_file(tmp_path / "front/front.safetensors")
    assert all(x.any() and (len(x) == 16 if "down.weight" in name else True) for name, x in lora.items())
    with pytest.raises(SystemExit, match="no pictures of that camera"):
        run(train_camera, *options, "--camera", "CAM_ROOF")
