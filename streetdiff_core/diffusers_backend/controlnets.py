"""Stock ControlNets for the diffusers backend."""

from dataclasses import replace
from typing import Any

import torch
from diffusers import ControlNetModel, ControlNetUnionModel
from safetensors.torch import load_file
from torch import Tensor

from ..errors import InputError
from ..jobs.structure import UNET_END
from ..prompts.structure import UNION_TYPES, PlanSource, Structure, plan_structures
from ..render.scene import Scene
from ..sampling.backend import MINI
from .models import Parts, is_file, loaded, weight_names

UNION_KEY = "task_embedding"
UNION_HINT_WIDTHS = (16, 32, 96, 256)


def _union_from_file(name: str, unet: Any) -> Any:
    """A lone file has no configuration; a ControlNet's is that of its UNet."""
    if not unet.config.addition_time_embed_dim:
        raise ValueError("It is a union ControlNet, and those are made for SDXL.")
    weights = load_file(name)
    types, width = weights[UNION_KEY].shape
    sizes = {"num_control_type": types, "num_trans_channel": width, "num_proj_channel": width}
    control = ControlNetUnionModel.from_config(
        unet.config, **sizes, conditioning_embedding_out_channels=UNION_HINT_WIDTHS
    )
    if {key: x.shape for key, x in control.state_dict().items()} != {key: x.shape for key, x in weights.items()}:
        raise ValueError("It is a union ControlNet for another model family.")
    control.load_state_dict(weights)
    return control.to(unet.dtype).eval()


def _from_folder(name: str, **options: Any) -> Any:
    """Published union models are labelled as plain ControlNets; only their weights tell them apart."""
    control, report = ControlNetModel.from_pretrained(name, output_loading_info=True, **options)
    return ControlNetUnionModel.from_pretrained(name, **options) if UNION_KEY in report["unexpected_keys"] else control


def load_controlnet(name: str, option: str, parts: Parts) -> Any:
    if not is_file(name, option):
        control = loaded(option, _from_folder, name, dtype=parts.unet.dtype, use_safetensors=True)
    elif UNION_KEY in weight_names(name):
        control = loaded(option, _union_from_file, name, unet=parts.unet)
    else:
        control = loaded(option, ControlNetModel.from_single_file, name, dtype=parts.unet.dtype)
    if control.config.cross_attention_dim != parts.unet.config.cross_attention_dim:
        raise InputError(f"{option}: {name} was not made for {parts.family.name}. Name a ControlNet that was.")
    return control


def load_controlnets(parts: Parts, main_name: str | None, contour_name: str | None) -> tuple[Any, Any]:
    """Those for a segmentation and for lines, or None. The mini's own and a union model serve both."""
    main = load_controlnet(main_name, "--controlnet", parts) if main_name else parts.controlnet
    if contour_name:
        return main, load_controlnet(contour_name, "--contour-controlnet", parts)
    return main, main if isinstance(main, ControlNetUnionModel) else parts.controlnet


def plan_guides(parts: Parts, scene: Scene, main: Any, lines: Any) -> list[Structure]:
    """A plan's hints for these ControlNets. A union model knows no class's colour, so it reads depth instead."""
    structures = plan_structures(scene, main, lines)
    if isinstance(main, ControlNetUnionModel):
        structures[0] = replace(structures[0], source=PlanSource(scene, "depth"), as_trained=structures[0].source)
    return structures if parts.family is MINI else [replace(each, end=UNET_END) for each in structures]


def hint_arguments(structure: Structure, pictures: Tensor) -> dict[str, Any]:
    """What a structure's ControlNet takes for hints (B, 3, H, W)."""
    arguments = {"controlnet_cond": pictures, "conditioning_scale": float(structure.strength)}
    if isinstance(structure.control, ControlNetUnionModel):
        index = UNION_TYPES[structure.source.kind]
        chosen = torch.eye(structure.control.config.num_control_type)[index].to(pictures).repeat(len(pictures), 1)
        arguments |= {"controlnet_cond": [pictures], "control_type": chosen, "control_type_idx": [index]}
    return arguments
