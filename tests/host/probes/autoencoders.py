"""Small VAEs, and an upscaler."""

from pathlib import Path

import comfy.model_management
import comfy.model_patcher
import comfy.ops
import comfy.sd
import folder_paths
import torch
from comfy.ldm.models.autoencoder import AutoencoderKL
from comfy.ldm.wan.vae import WanVAE
from comfy.taesd.taesd import TAESD
from safetensors.torch import save_file

from .loading import noise, random_weights
from .registry import node

CONTRAST = 0.12


def cell_vae(channels, scale, spread):
    """Each cell is its own pixels' mean colour and some patterns. Latents of this `spread` decode unclipped."""
    colours = torch.eye(3).repeat_interleave(scale**2, 0)
    basis = torch.linalg.qr(torch.cat([colours, noise("patterns", len(colours), channels - 3)], 1)).Q.T
    basis = basis.reshape(channels, 3, scale, scale)
    gain = spread / CONTRAST * (channels / len(colours)) ** 0.5

    vae = comfy.sd.VAE(TAESD().state_dict(), dtype=torch.float32)
    network, layers = vae.first_stage_model, comfy.ops.disable_weight_init
    network.taesd_encoder = layers.Conv2d(3, channels, scale, scale)
    network.taesd_decoder = layers.ConvTranspose2d(channels, 3, scale, scale)
    comfy.model_management.archive_model_dtypes(network)
    vae.patcher = comfy.model_patcher.CoreModelPatcher(network, vae.device, vae.patcher.offload_device)
    weights = {
        "taesd_encoder.weight": basis * gain,
        "taesd_encoder.bias": -0.5 * gain * basis.sum((1, 2, 3)),
        "taesd_decoder.weight": basis / gain,
        "taesd_decoder.bias": torch.full((3,), 0.5),
    }
    network.load_state_dict(network.state_dict() | weights, assign=vae.patcher.is_dynamic())
    vae.latent_channels, vae.downscale_ratio, vae.upscale_ratio, vae.size = channels, scale, scale, None
    return vae


def film_vae():
    """Wan's, which takes a batch of pictures for the frames of one film."""
    network = WanVAE(4, 16, [1, 2, 4, 4], 2, [], [False, True, True])
    return comfy.sd.VAE(random_weights(network, {"encoder.head.2.weight": 5}), dtype=torch.float32)


def vae_for(latent_format):
    if latent_format.latent_dimensions == 3:
        return film_vae()
    spread = 1.5 / latent_format.scale_factor
    return cell_vae(latent_format.latent_channels, latent_format.spacial_downscale_ratio, spread)


@node("VAE")
def ProbeTinyVAE():
    """Stable Diffusion's kind, whose normalisation makes each tile's tone its own."""
    shape = {"double_z": True, "z_channels": 4, "resolution": 256, "in_channels": 3, "out_ch": 3, "ch": 32}
    shape |= {"ch_mult": [1, 1, 1, 1], "num_res_blocks": 1, "attn_resolutions": [], "dropout": 0.0}
    params = {"embed_dim": 4, "ddconfig": shape}
    return (comfy.sd.VAE(random_weights(AutoencoderKL(**params)), config={"params": params}, dtype=torch.float32),)


@node("UPSCALE_MODEL")
def ProbeUpscaler():
    """Real-ESRGAN's architecture, narrow, round a plain enlargement."""
    from comfy_extras.nodes_upscale_model import UpscaleModelLoader
    from spandrel.architectures.Compact import Compact

    network = Compact(num_feat=8, num_conv=2, upscale=4)
    weights, last = random_weights(network), f"body.{len(network.body) - 1}.weight"
    weights[last] = weights[last][::16].repeat_interleave(16, 0) / 4  # no chequers
    folder = Path(folder_paths.get_folder_paths("upscale_models")[0])
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "small.safetensors")
    return (UpscaleModelLoader.execute("small.safetensors")[0],)
