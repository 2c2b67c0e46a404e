"""Write the files that the stock workflows name, at full size with random weights, into the given models folder.

SDXL's are written only if it is named next. It imports ComfyUI, so it runs in a process of its own.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from streetdiff_core.attention.modules import PARTS, Architecture, Coupling
from streetdiff_core.attention.weights import FOLDERS, save_weights

from .downloads import SD15, SDXL, UNION
from .run import HOST
from .templates import TEMPLATES

DEVICE = torch.accelerator.current_accelerator(check_available=True) or "cpu"
LORA_RANK = 8
SHARED = {"image_size": 32, "in_channels": 4, "model_channels": 320, "use_spatial_transformer": True, "legacy": False}
SD15_UNET = SHARED | {
    "channel_mult": [1, 2, 4, 4], "num_res_blocks": [2] * 4, "context_dim": 768, "num_heads": 8,
    "transformer_depth": [1] * 6 + [0] * 2, "transformer_depth_middle": 1,
    "transformer_depth_output": [1] * 9 + [0] * 3, "dtype": torch.float16,
}  # fmt: skip
SDXL_UNET = SHARED | {
    "channel_mult": [1, 2, 4], "num_res_blocks": [2] * 3, "context_dim": 2048, "num_head_channels": 64,
    "transformer_depth": [0, 0, 2, 2, 10, 10], "transformer_depth_middle": 10,
    "transformer_depth_output": [0] * 3 + [2] * 3 + [10] * 3,
    "use_linear_in_transformer": True, "adm_in_channels": 2816, "num_classes": "sequential",
}  # fmt: skip
VAE = {
    "double_z": True, "z_channels": 4, "resolution": 256, "in_channels": 3, "out_ch": 3, "ch": 128,
    "ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": [], "dropout": 0.0,
}  # fmt: skip
SDXL_UNION = {
    "block_out_channels": (320, 640, 1280), "transformer_layers_per_block": (1, 2, 10), "num_control_type": 8,
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"), "cross_attention_dim": 2048,
    "attention_head_dim": (5, 10, 20), "use_linear_projection": True, "addition_embed_type": "text_time",
    "addition_time_embed_dim": 256, "projection_class_embeddings_input_dim": 2816,
    "conditioning_embedding_out_channels": (16, 32, 96, 256),
}  # fmt: skip


def random_weights(build: Callable[[], nn.Module], prefix: str = "") -> dict[str, Tensor]:
    def like(name: str, weight: Tensor) -> Tensor:
        if weight.ndim > 1:
            return torch.empty(weight.shape, device=DEVICE).normal_(0, weight[0].numel() ** -0.5).half().cpu()
        return torch.full(weight.shape, float(name.endswith("weight"))).half()

    with torch.device("meta"):
        shapes = build().state_dict()
    return {prefix + name: like(name, weight) for name, weight in shapes.items()}


def write_trained(folder: Path, unet: nn.Module) -> None:
    """Modules and LoRAs of the shapes that the sd15 preset trains."""
    architecture, lora = Architecture("SD1.5", (320, 640, 1280, 1280), PARTS), {}
    for name, layer in unet.named_modules():
        if name.endswith(("to_q", "to_k", "to_v", "to_out.0")):
            shapes = {"down": (LORA_RANK, layer.in_features), "up": (layer.out_features, LORA_RANK)}
            for part, shape in shapes.items():
                lora[f"lora_unet_{name.replace('.', '_')}.lora_{part}.weight"] = torch.randn(shape).half() / 100
    for kind, subfolder in FOLDERS.items():
        tensors = Coupling(architecture).half().state_dict() if kind == "coupling" else lora
        save_weights(tensors, kind, architecture, folder / subfolder / f"my-streets-{kind}.safetensors")


def main(folder: Path, *families: str) -> None:
    sys.path.insert(0, str(HOST))
    from comfy.cli_args import args

    args.cpu = True
    from comfy import supported_models
    from comfy.cldm.cldm import ControlNet
    from comfy.ldm.models.autoencoder import AutoencoderKL
    from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
    from diffusers import ControlNetUnionModel

    def path(download: Any) -> Path:
        (folder / download["directory"]).mkdir(parents=True, exist_ok=True)
        return folder / download["directory"] / download["name"]

    def write_checkpoint(download: Any, family: Any, unet: dict[str, Any]) -> None:
        texts = random_weights(lambda: family(unet).clip_target().clip(device="meta"))
        weights = family(unet).process_clip_state_dict_for_saving(texts)
        weights |= random_weights(lambda: UNetModel(**unet, out_channels=4), "model.diffusion_model.")
        weights |= random_weights(lambda: AutoencoderKL(embed_dim=4, ddconfig=VAE), "first_stage_model.")
        save_file({name: weight.contiguous() for name, weight in weights.items()}, path(download))

    torch.manual_seed(0)
    write_checkpoint(SD15.main, supported_models.SD15, SD15_UNET)
    write_trained(folder, UNetModel(**SD15_UNET, out_channels=4, device="meta"))
    if "SDXL" in families:
        write_checkpoint(SDXL.main, supported_models.SDXL, SDXL_UNET)
        save_file(random_weights(lambda: ControlNetUnionModel(**SDXL_UNION)), path(UNION))
    first, *others = {
        path(file) for template in TEMPLATES.values() if template.model == SD15 for file in template.files
    }
    save_file(random_weights(lambda: ControlNet(**SD15_UNET, hint_channels=3), "control_model."), first)
    for other in others:
        other.hardlink_to(first)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
