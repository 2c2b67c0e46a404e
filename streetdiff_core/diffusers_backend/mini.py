"""The mini, built from diffusers' and transformers' classes."""

from pathlib import Path

import torch
from diffusers import ControlNetModel, DDPMScheduler, UNet2DConditionModel
from torch import Tensor, nn
from transformers import CLIPTextConfig, CLIPTextModel

from ..mini import architecture as arch
from ..mini.autoencoder import Autoencoder
from ..mini.words import END, START, tokenize


class Mini(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        shared = {
            "in_channels": arch.LATENT_CHANNELS,
            "block_out_channels": arch.WIDTHS,
            "layers_per_block": 1,
            "norm_num_groups": arch.NORM_GROUPS,
            "cross_attention_dim": arch.TEXT_WIDTH,
            "attention_head_dim": arch.HEADS,
            "use_linear_projection": True,
        }
        self.autoencoder = Autoencoder()
        self.text_encoder = CLIPTextModel(CLIPTextConfig(**arch.TEXT_CONFIG, bos_token_id=START, pad_token_id=END))
        self.unet = UNet2DConditionModel(
            **shared,
            down_block_types=["CrossAttnDownBlock2D" if attends else "DownBlock2D" for attends in arch.ATTENDS],
            up_block_types=["CrossAttnUpBlock2D" if attends else "UpBlock2D" for attends in arch.ATTENDS[::-1]],
        )
        self.controlnet = ControlNetModel(
            **shared,
            down_block_types=["DownBlock2D"] * len(arch.WIDTHS),
            mid_block_type="UNetMidBlock2D",
            conditioning_embedding_out_channels=arch.HINT_WIDTHS,
        )
        self.scheduler = DDPMScheduler(
            beta_start=arch.BETA_START,
            beta_end=arch.BETA_END,
            beta_schedule="scaled_linear",
            prediction_type="v_prediction",
        )

    @classmethod
    def load(cls, path: Path = arch.BUNDLED) -> "Mini":
        mini = cls()
        for part, weights in arch.load_mini(path).items():
            mini.get_submodule(part).load_state_dict(weights)
        return mini.eval()

    def encode_text(self, texts: list[str]) -> Tensor:
        """Contexts (B, L, D) of texts that need the same number of chunks."""
        tokens = torch.tensor([tokenize(text) for text in texts], device=self.unet.device)
        return self.text_encoder(tokens.flatten(0, 1))[0].reshape(len(texts), -1, arch.TEXT_WIDTH)
