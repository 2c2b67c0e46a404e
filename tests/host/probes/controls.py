"""Small random ControlNets, model patches and a style model. No layer is zero, so every hint acts."""

from functools import partial

import comfy.cldm.cldm
import comfy.clip_vision
import comfy.controlnet
import comfy.latent_formats
import comfy.model_management
import comfy.sd
import torch
from comfy.ldm.anima.lllite import AnimaLLLite, AnimaLLLiteConditioning, AnimaLLLiteModule
from comfy.ldm.flux.controlnet import ControlNetFlux
from comfy.ldm.flux.redux import ReduxImageEncoder
from comfy.ldm.lumina.controlnet import ZImage_Control
from comfy.ldm.qwen_image.controlnet import QwenImageControlNetModel, QwenImageFunControlNetModel
from comfy_extras.nodes_model_patch import QwenImageBlockWiseControlNet

from .instruments import LOG
from .loading import filled, layer_options, patcher_of, random_weights
from .registry import node
from .shapes import FLUX, FLUX_GAINS, QWEN_IMAGE, TEXT_WIDTH, WIDTH, Z_IMAGE_BLOCKS
from .unets import unet_shape


def control_net(network, **options):
    return comfy.controlnet.ControlNet(network, load_device=comfy.model_management.get_torch_device(), **options)


def unet_control(family):
    network = comfy.cldm.cldm.ControlNet(**unet_shape(family), hint_channels=3, **layer_options())
    hint_gains = {f"input_hint_block.{layer}.weight": 2 for layer in range(0, 16, 2)}  # each SiLU halves the hint
    return control_net(filled(network, hint_gains))


def flux_control(modes=0, concat_mask=False):
    shape = FLUX | {"num_union_modes": modes, "control_latent_channels": 16 + concat_mask}
    network = ControlNetFlux(latent_input=True, **shape, **layer_options())
    options = {"latent_format": comfy.latent_formats.Flux(), "extra_conds": ["y", "guidance"]}
    return control_net(filled(network, FLUX_GAINS), compression_ratio=1, concat_mask=concat_mask, **options)


def qwen_control(concat_mask=False):
    network = QwenImageControlNetModel(4 * concat_mask, **QWEN_IMAGE, **layer_options())
    options = {"latent_format": comfy.latent_formats.Wan21(), "extra_conds": []}
    return control_net(filled(network), compression_ratio=1, concat_mask=concat_mask, **options)


def qwen_fun_control():
    network = QwenImageFunControlNetModel(132, WIDTH, 2, WIDTH // 2, **layer_options())
    return comfy.controlnet.load_controlnet_state_dict(random_weights(network))


CONTROL_NETS = {
    "SD15": partial(unet_control, "SD15"),
    "SDXL": partial(unet_control, "SDXL"),
    "Flux": flux_control,
    "FluxUnion": partial(flux_control, modes=7),
    "FluxInpainting": partial(flux_control, concat_mask=True),
    "QwenImage": qwen_control,
    "QwenImageInpainting": partial(qwen_control, concat_mask=True),
    "QwenImageFun": qwen_fun_control,
}


@node("CONTROL_NET")
def ProbeTinyControlNet(family="SD15"):
    return (CONTROL_NETS[family](),)


@node("CONTROL_NET")
def ProbeAsUnion(control_net, name=""):
    """A ControlNet that reports the union type that each call asks for."""
    calls, inner = LOG.setdefault(name, []), control_net.control_model

    class Union(torch.nn.Module):
        control_add_embedding, num_classes, dtype = True, None, inner.dtype

        def __init__(self):
            super().__init__()
            self.zero_convs, self.inner = inner.zero_convs, inner

        def forward(self, control_type, **inputs):
            calls.append(torch.tensor(control_type))
            return self.inner(**inputs)

    union = control_net.copy()  # its patcher still loads the layers
    union.control_model = Union()
    return (union,)


def lllite(channels, **options):
    """Its class reads its sizes from a state dict."""
    parts = {"lllite_conditioning1": AnimaLLLiteConditioning(channels, 16, 8, 1, (), **options)}
    for target in ("self_attn_q_proj", "self_attn_k_proj", "self_attn_v_proj", "cross_attn_q_proj", "mlp_layer1"):
        parts[f"lllite_dit_blocks_0_{target}"] = AnimaLLLiteModule(WIDTH, 8, 8, **options)
    return AnimaLLLite(random_weights(torch.nn.ModuleDict(parts)), None, **options)


z_image_patch = partial(ZImage_Control, **Z_IMAGE_BLOCKS)
qwen_patch = partial(QwenImageBlockWiseControlNet, QWEN_IMAGE["num_layers"], dim=WIDTH)
MODEL_PATCHES = {
    "ZImageFun": z_image_patch,
    "ZImageFun2": partial(z_image_patch, n_control_layers=15, additional_in_dim=17, refiner_control=True),
    "QwenDiffSynth": qwen_patch,
    "QwenDiffSynthInpainting": partial(qwen_patch, additional_in_dim=4),
    "AnimaLLLite": partial(lllite, 3),
    "AnimaLLLiteInpainting": partial(lllite, 4),
}


@node("MODEL_PATCH")
def ProbeModelPatch(kind="ZImageFun"):
    """The classes of ModelPatchLoader, which itself builds most of them only at full size."""
    network = MODEL_PATCHES[kind](**layer_options())
    patcher = patcher_of(network)
    network.load_state_dict(random_weights(network), assign=patcher.is_dynamic())
    return (patcher,)


@node("STYLE_MODEL", "CLIP_VISION_OUTPUT")
def ProbeStyle(image):
    """Flux's Redux, and a picture seen as nine tokens of four colours each."""
    colours = torch.nn.functional.adaptive_avg_pool2d(image.movedim(-1, 1), 6)
    seen = comfy.clip_vision.Output()
    seen.last_hidden_state = torch.nn.functional.pixel_unshuffle(8 * colours - 4, 2).flatten(2).mT
    return comfy.sd.StyleModel(filled(ReduxImageEncoder(12, TEXT_WIDTH))), seen


@node("CONTROL_NET")
def ProbeHints(control_net, name=""):
    """Logs each hint as the ControlNet is handed it."""
    hints, watched = LOG.setdefault(name, []), control_net.copy()
    watched.preprocess_image = lambda hint: hints.append(hint) or hint
    return (watched,)
