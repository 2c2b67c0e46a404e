"""A model as another pack might bring it: its own classes, its own latent format, and no `patch_size`."""

import comfy.latent_formats
import comfy.model_base
import comfy.supported_models_base
import torch
from comfy.patcher_extension import WrapperExecutor, WrappersMP, get_all_wrappers
from torch.nn import functional

from .shapes import TEXT_WIDTH, WIDTH

CHANNELS, PIXELS_PER_CELL, CELLS_PER_TOKEN = 6, 4, 4


class UnknownLatents(comfy.latent_formats.LatentFormat):
    latent_channels, spacial_downscale_ratio, scale_factor = CHANNELS, PIXELS_PER_CELL, 0.5


class UnknownNetwork(torch.nn.Module):
    """Tokens that know their place and the time attend once to each other and to the text."""

    def __init__(self, operations, dtype, device, **_config):
        super().__init__()
        self.dtype, options, features = dtype, {"dtype": dtype, "device": device}, CHANNELS * CELLS_PER_TOKEN**2
        self.read = operations.Linear(features + 3, WIDTH, **options)
        self.listen = operations.Linear(TEXT_WIDTH, WIDTH, **options)
        self.ask = operations.Linear(WIDTH, WIDTH, **options)
        self.write = operations.Linear(WIDTH, features, **options)

    def forward(self, x, timestep, context, transformer_options, **options):
        wrappers = get_all_wrappers(WrappersMP.DIFFUSION_MODEL, transformer_options)
        executor = WrapperExecutor.new_class_executor(self.predict, self, wrappers)
        return executor.execute(x, timestep, context, transformer_options=transformer_options, **options)

    def predict(self, x, timestep, context, **_options):
        height, width = x.shape[-2:]
        padded = functional.pad(x, (0, -width % CELLS_PER_TOKEN, 0, -height % CELLS_PER_TOKEN))
        grid = functional.pixel_unshuffle(padded, CELLS_PER_TOKEN)
        rows, columns = (torch.arange(count).to(x).sin() for count in grid.shape[-2:])
        where = torch.broadcast_tensors(rows[:, None], columns, timestep.to(x).sin().view(-1, 1, 1, 1))
        tokens = self.read(torch.cat([grid, *where], 1).flatten(2).mT)
        queries, text = self.ask(tokens), self.listen(context)
        heard = sum(functional.scaled_dot_product_attention(queries, keys, keys) for keys in (tokens, text))
        grid = self.write(functional.layer_norm(tokens + heard, (WIDTH,))).mT.reshape(grid.shape)
        return functional.pixel_shuffle(grid, CELLS_PER_TOKEN)[..., :height, :width]


class UnknownModel(comfy.model_base.BaseModel):
    def __init__(self, config, device=None):
        super().__init__(config, comfy.model_base.ModelType.FLOW, device, UnknownNetwork)


class Unknown(comfy.supported_models_base.BASE):
    latent_format = UnknownLatents

    def get_model(self, state_dict, prefix="", device=None):
        return UnknownModel(self, device)
