"""Small random models of the classes that label and judge pictures, saved as transformers folders."""

import json

import torch
import transformers as tf

from streetdiff_core.render.classes import ADE20K
from tools.run import HOST

LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = LAYERS | {"image_size": 32, "patch_size": 16}
PICTURE = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
CHAT = "{% for m in messages %}{% for c in m.content %}{{ c.text or '<image>' }}{% endfor %}{% endfor %}"


def _tokenizer():
    return tf.CLIPTokenizer.from_pretrained(HOST / "comfy/sd1_tokenizer", model_max_length=77)


def oneformer(folder):
    classes = {str(index): {"isthing": 0, "name": name} for index, name in enumerate(ADE20K)}
    (folder / "classes.json").write_text(json.dumps(classes))
    stages = {"out_features": [f"stage{n}" for n in range(1, 5)], "depths": [1] * 4, "num_heads": [1] * 4}
    widths = dict.fromkeys(("hidden_dim", "conv_dim", "mask_dim", "dim_feedforward", "encoder_feedforward_dim"), 32)
    sizes = {"num_queries": 8, "encoder_layers": 1, "decoder_layers": 2, "num_attention_heads": 2, "init_std": 1.0}
    backbone = tf.SwinConfig(embed_dim=8, window_size=2, **stages)
    config = tf.OneFormerConfig(backbone_config=backbone, id2label=dict(enumerate(ADE20K)), **widths, **sizes)
    sizes = {"size": {"shortest_edge": 64, "longest_edge": 64}, "num_text": 4}
    pictures = tf.OneFormerImageProcessor(repo_path=str(folder), class_info_file="classes.json", **sizes)
    return tf.OneFormerForUniversalSegmentation(config), tf.OneFormerProcessor(pictures, _tokenizer())


def captioner(_folder):
    (tokenizer := _tokenizer()).add_special_tokens({"additional_special_tokens": ["<image>"]})
    text = tf.LlamaConfig(**LAYERS, vocab_size=len(tokenizer), num_key_value_heads=2)
    config = tf.LlavaConfig(
        vision_config=tf.CLIPVisionConfig(**VISION), text_config=text, image_token_index=len(tokenizer) - 1
    )
    options = {"patch_size": 16, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    processor = tf.LlavaProcessor(tf.CLIPImageProcessor(**PICTURE), tokenizer, chat_template=CHAT, **options)
    return tf.LlavaForConditionalGeneration(config), processor


def clip(_folder):
    model = tf.CLIPModel(tf.CLIPConfig(text_config=LAYERS, vision_config=VISION, projection_dim=4))
    return model, tf.CLIPProcessor(tf.CLIPImageProcessor(**PICTURE), _tokenizer())


def dino(_folder):
    return tf.Dinov2Model(tf.Dinov2Config(**VISION)), tf.BitImageProcessor(**PICTURE)


def save_all(folder):
    for build in (oneformer, captioner, clip, dino):
        torch.manual_seed(0)
        (own := folder / build.__name__).mkdir()
        for part in build(own):
            part.save_pretrained(own)
