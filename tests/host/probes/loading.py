"""Random state dicts, loaded as ComfyUI loads a file's: under dynamic VRAM, some layers have no weights until then."""

import zlib

import comfy.model_management
import comfy.model_patcher
import comfy.ops
import torch


def noise(name, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))


def shapes_of(network):
    shapes = {name: weight.shape for name, weight in network.state_dict().items()}
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.Linear) and layer.weight is None:
            shapes[f"{name}.weight"] = (layer.out_features, layer.in_features)
            if layer.comfy_need_lazy_init_bias:
                shapes[f"{name}.bias"] = (layer.out_features,)
        elif isinstance(layer, torch.nn.Embedding):
            shapes[f"{name}.weight"] = (layer.num_embeddings, layer.embedding_dim)
    return shapes


def random_weights(network, gains=None):
    """A state dict whose layers keep their input's spread, times the gain of any ending that their name has."""
    weights = {}
    for name, shape in shapes_of(network).items():
        if len(shape) > 1 and not name.endswith("gamma"):
            weight = noise(name, *shape)
            weight *= weight[0].numel() ** -0.5
        else:
            weight = torch.full(shape, float(name.endswith(("weight", "scale", "gamma"))))
        weights[name] = weight * next((gain for end, gain in (gains or {}).items() if name.endswith(end)), 1)
    return weights


def layer_options():
    return {
        "operations": comfy.ops.manual_cast,
        "dtype": torch.float32,
        "device": comfy.model_management.unet_offload_device(),
    }


def patcher_of(module):
    host = comfy.model_management
    return comfy.model_patcher.CoreModelPatcher(module, host.get_torch_device(), host.unet_offload_device())


def filled(network, gains=None):
    network.load_state_dict(random_weights(network, gains))
    return network


def empty_model(config):
    """In full precision on every device, so that the tests' tolerances hold."""
    config.set_inference_dtype(torch.float32, None)
    return config.get_model({})


def loaded(model, weights):
    """What the host's loader does once it has recognised a model."""
    comfy.model_management.archive_model_dtypes(model.diffusion_model)
    patcher = patcher_of(model)
    model.load_model_weights(dict(weights), assign=patcher.is_dynamic())
    model.to(patcher.offload_device)
    return patcher
