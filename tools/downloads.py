"""The model files that templates name, each as ComfyUI's own templates or the model's makers list it."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

Download = dict[str, str]  # as the front end's download hint holds it


def _download(repository: str, path: str, directory: str) -> Download:
    url = f"https://huggingface.co/{repository}/resolve/main/{path}.safetensors"
    return {"name": PurePosixPath(url).name, "url": url, "directory": directory}


def _split(repository: str, name: str, directory: str) -> Download:
    return _download(f"Comfy-Org/{repository}", f"split_files/{directory}/{name}", directory)


def sd15_control(kind: str, version: str = "v11p") -> Download:
    return _download(
        "comfyanonymous/ControlNet-v1-1_fp16_safetensors", f"control_{version}_sd15_{kind}_fp16", "controlnet"
    )


@dataclass(frozen=True)
class Model:
    """A checkpoint, or a diffusion model with its text encoder and VAE."""

    main: Download
    view_size: int = 1024
    text_encoder: Download | None = None
    encoder_type: str = ""
    vae: Download | None = None
    shift: float = 0.0
    lora: Download | None = None  # that makes it a few-step model
    sampling: dict[str, Any] | None = None

    @property
    def files(self) -> list[Download]:
        return [file for file in (self.main, self.text_encoder, self.vae, self.lora) if file]


def _few_steps(steps: int, sampler: str = "euler") -> dict[str, Any]:
    return {"preset": steps, "cfg": 1.0, "sampler_name": sampler, "scheduler": "simple"}


SD15 = Model(_download("Comfy-Org/stable-diffusion-v1-5-archive", "v1-5-pruned-emaonly-fp16", "checkpoints"), 512)
SDXL = Model(_download("stabilityai/stable-diffusion-xl-base-1.0", "sd_xl_base_1.0_0.9vae", "checkpoints"))
FLUX = Model(_download("Comfy-Org/flux1-schnell", "flux1-schnell-fp8", "checkpoints"), sampling=_few_steps(4))
QWEN_3 = _split("z_image_turbo", "qwen_3_4b", "text_encoders")
Z_IMAGE = Model(
    _split("z_image_turbo", "z_image_turbo_bf16", "diffusion_models"),
    text_encoder=QWEN_3,
    encoder_type="lumina2",
    vae=_split("z_image_turbo", "ae", "vae"),
    shift=3.0,
    sampling=_few_steps(8, "res_multistep"),
)
FLUX_2 = Model(
    _split("flux2-klein", "flux-2-klein-base-4b", "diffusion_models"),
    text_encoder=QWEN_3,
    encoder_type="flux2",
    vae=_split("flux2-dev", "flux2-vae", "vae"),
    sampling={"cfg": 5.0},
)
_QWEN: dict[str, Any] = {
    "text_encoder": _split("Qwen-Image_ComfyUI", "qwen_2.5_vl_7b_fp8_scaled", "text_encoders"),
    "encoder_type": "qwen_image",
    "vae": _split("Qwen-Image_ComfyUI", "qwen_image_vae", "vae"),
    "shift": 3.1,
}
QWEN_IMAGE = Model(
    _split("Qwen-Image_ComfyUI", "qwen_image_fp8_e4m3fn", "diffusion_models"),
    lora=_download("lightx2v/Qwen-Image-Lightning", "Qwen-Image-Lightning-8steps-V1.0", "loras"),
    sampling=_few_steps(8),
    **_QWEN,
)
QWEN_IMAGE_2512 = Model(
    _split("Qwen-Image_ComfyUI", "qwen_image_2512_fp8_e4m3fn", "diffusion_models"),
    lora=_download("lightx2v/Qwen-Image-2512-Lightning", "Qwen-Image-2512-Lightning-4steps-V1.0-fp32", "loras"),
    sampling=_few_steps(4),
    **_QWEN,
)

UNION = _download("xinsir/controlnet-union-sdxl-1.0", "diffusion_pytorch_model_promax", "controlnet")
TILE, SD15_INPAINT = sd15_control("tile", "v11f1e"), sd15_control("inpaint")
_FUN = "Z-Image-Turbo-Fun-Controlnet-Union-2.1"
Z_IMAGE_UNION = _download(f"alibaba-pai/{_FUN}", f"{_FUN}-8steps", "model_patches")
QWEN_UNION, QWEN_INPAINT = (
    _split("Qwen-Image-InstantX-ControlNets", f"Qwen-Image-InstantX-ControlNet-{kind}", "controlnet")
    for kind in ("Union", "Inpainting")
)
QWEN_360 = _download("ProGamerGov/qwen-360-diffusion", "qwen-360-diffusion-2512-int8-bf16-v2", "loras")
UPSCALER = _download("Comfy-Org/Real-ESRGAN_repackaged", "RealESRGAN_x4plus", "upscale_models")
