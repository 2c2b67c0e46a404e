"""The smallest configurations of the real transformers, shared by the models and their controls."""

TEXT_WIDTH, POOLED_WIDTH, WIDTH = 24, 8, 32

# Detection allows Flux, Wan and Krea 2 no head narrower than 128.
FLUX_BLOCKS = {
    "in_channels": 16, "out_channels": 16, "vec_in_dim": POOLED_WIDTH, "context_in_dim": TEXT_WIDTH,
    "hidden_size": 128, "mlp_ratio": 4.0, "num_heads": 1, "depth": 1, "depth_single_blocks": 1,
    "axes_dim": [16, 56, 56], "theta": 10000, "patch_size": 2, "qkv_bias": True, "txt_ids_dims": [],
}  # fmt: skip
FLUX = FLUX_BLOCKS | {"image_model": "flux", "guidance_embed": True}
FLUX2 = FLUX | {
    "image_model": "flux2", "in_channels": 128, "out_channels": 128, "patch_size": 1, "axes_dim": [32] * 4,
    "vec_in_dim": None, "mlp_ratio": 3.0, "global_modulation": True, "mlp_silu_act": True, "qkv_bias": False,
    "ops_bias": False,
}  # fmt: skip
CHROMA = FLUX_BLOCKS | {
    "image_model": "chroma", "in_channels": 64, "out_channels": 64, "hidden_size": WIDTH, "num_heads": 2,
    "axes_dim": [4, 6, 6], "vec_in_dim": None, "in_dim": 64, "out_dim": WIDTH, "hidden_dim": WIDTH, "n_layers": 1,
}  # fmt: skip
QWEN_IMAGE = {
    "image_model": "qwen_image", "in_channels": 64, "num_layers": 1, "attention_head_dim": 16,
    "num_attention_heads": 2, "joint_attention_dim": TEXT_WIDTH, "axes_dims_rope": (4, 6, 6),
}  # fmt: skip
Z_IMAGE_BLOCKS = {"dim": WIDTH, "n_heads": 2, "n_kv_heads": 2, "multiple_of": 8, "ffn_dim_multiplier": 2.0}
# The host's Fun ControlNet patch counts on 30 layers: with a few, it keeps one step's state for the next.
Z_IMAGE = Z_IMAGE_BLOCKS | {
    "image_model": "lumina2", "n_layers": 30, "patch_size": 2, "in_channels": 16, "cap_feat_dim": TEXT_WIDTH,
    "qk_norm": True, "axes_dims": [4, 6, 6], "axes_lens": [1536, 512, 512], "rope_theta": 256.0,
    "z_image_modulation": True, "time_scale": 1000.0, "pad_tokens_multiple": 32,
}  # fmt: skip
KREA2 = {
    "image_model": "krea2", "features": 128, "heads": 1, "kvheads": 1, "layers": 1, "txtlayers": 12, "txtdim": 160,
}  # fmt: skip
ANIMA = {
    "image_model": "anima", "max_img_h": 240, "max_img_w": 240, "max_frames": 128, "in_channels": 16,
    "out_channels": 16, "patch_spatial": 2, "patch_temporal": 1, "model_channels": WIDTH, "num_blocks": 1,
    "num_heads": 1, "crossattn_emb_channels": WIDTH, "pos_emb_cls": "rope3d", "pos_emb_learnable": True,
    "use_adaln_lora": True, "adaln_lora_dim": 8, "rope_h_extrapolation_ratio": 4.0, "rope_w_extrapolation_ratio": 4.0,
}  # fmt: skip
ERNIE = {
    "image_model": "ernie", "hidden_size": 128, "num_attention_heads": 1, "num_layers": 1, "ffn_hidden_size": 128,
    "text_in_dim": TEXT_WIDTH,
}  # fmt: skip
WAN = {"image_model": "wan2.1", "model_type": "t2v", "dim": 128, "ffn_dim": 128, "num_heads": 1, "num_layers": 1}
SD3 = {
    "in_channels": 16, "depth": 2, "adm_in_channels": POOLED_WIDTH, "pos_embed_max_size": 192, "num_patches": 192**2,
    "context_embedder_config": {
        "target": "torch.nn.Linear", "params": {"in_features": TEXT_WIDTH, "out_features": 128},
    },
}  # fmt: skip
AURA_FLOW = {
    "cond_seq_dim": 2048, "dim": WIDTH, "n_heads": 2, "n_layers": 2, "n_double_layers": 1, "global_conddim": WIDTH,
}  # fmt: skip

# Random attention is nearly an average, in which a few words or a reference are lost. These gains sharpen it.
FLUX_GAINS = {"query_norm.weight": 3, "txt_attn.norm.key_norm.weight": 2, "img_attn.proj.weight": 2}
QWEN_IMAGE_GAINS = {"norm_q.weight": 3, "norm_added_k.weight": 1.5, "to_out.0.weight": 3}
