"""Exact tensors in and out, records of what a model is asked, and patches as other packs supply them."""

import gc
import re
import zlib
from pathlib import Path

import folder_paths
import torch
from comfy.ldm.modules.attention import optimized_attention
from comfy.samplers import calc_cond_batch
from safetensors.torch import load_file, save_file

from .registry import node

LOG = {}


@node(OUTPUT_NODE=True, INPUT_IS_LIST=True)
def ProbeSave(value, name=""):
    tensors = {f"{index:03}": item.contiguous().clone() for index, item in enumerate(value)}
    save_file(tensors, Path(folder_paths.get_output_directory()) / name[0])
    return ()


@node("*")
def ProbeLoad(name=""):
    return (load_file(Path(folder_paths.get_input_directory()) / name)["value"],)


@node("*")
def ProbeFresh(value, nonce=""):
    """Defeats the cache for whatever follows."""
    return (value,)


@node("*", OUTPUT_IS_LIST=(True,))
def ProbeList(first, second):
    return ([first, second],)


@node("MODEL")
def ProbeImagePrompt(model, weight=1.0):
    """Replaces cross-attention as IPAdapter does: extra keys for each prompt, sized from `cond_or_uncond`."""

    def attend(q, k, v, options):
        per_prompt = len(q) // len(options["cond_or_uncond"])
        tokens = torch.randn(2, 1, 4, q.shape[-1], generator=torch.Generator().manual_seed(0)).to(q)
        extra = torch.cat([tokens[which].repeat(per_prompt, 1, 1) for which in options["cond_or_uncond"]])
        heads = options["n_heads"]
        return optimized_attention(q, k, v, heads) + weight * optimized_attention(q, extra, extra, heads)

    model = model.clone()
    for block in ("input", "middle", "output"):
        for number in range(12):
            model.set_model_attn2_replace(attend, block, number)
    return (model,)


@node("MODEL")
def ProbeRecord(model, name=""):
    """Logs each UNet call: sigma, batch, height, width, its ControlNet's total, then SDXL's size conditioning."""
    calls = LOG[name] = []

    def record(apply, call):
        x, control, y = call["input"], call["c"].get("control"), call["c"].get("y")
        led = control["output"][0].abs().sum() if control and control["output"] else 0
        row = torch.tensor([call["timestep"][0], len(x), *x.shape[2:], led])
        calls.append(row if y is None else torch.cat([row, y[0, 1280:].cpu()]))
        return apply(x, call["timestep"], **call["c"])

    model = model.clone()
    model.set_model_unet_function_wrapper(record)
    return (model,)


@node("MODEL")
def ProbeSmallMemory(model, most=0):
    """Runs out of memory halfway through the UNet, on a batch of more than `most`."""

    def check(features, _options):
        if len(features) > most:
            raise torch.OutOfMemoryError("The probe is out of memory.")
        return features

    model = model.clone()
    model.set_model_input_block_patch(check)
    return (model,)


@node("*")
def ProbePair(first, second):
    return ((first, second),)


def described(value):
    """All that a link holds, down to its tensors' bytes and its models' patches and hooks."""
    if torch.is_tensor(value):
        return zlib.crc32(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    if isinstance(value, torch.nn.Module):
        hooks = ("weight_function", "bias_function", "padding_mode", "_forward_hooks", "_forward_pre_hooks")
        layers = [[getattr(layer, name, None) or None for name in hooks] for layer in value.modules()]
        return described([layers, value.state_dict()])
    if isinstance(value, dict | list | tuple):
        return list(map(described, value.items() if isinstance(value, dict) else value))
    parts = ["model", "patches", "model_options", "object_patches", "weight_wrapper_patches", "wrappers", "patcher"]
    parts += ["control_model", "cond_hint_original", "previous_controlnet", "strength", "control", "text", "tokens"]
    return [described(getattr(value, name)) for name in parts if hasattr(value, name)] or repr(value)


@node("*", "*")
def ProbeState(value, after):
    """A digest of `value`, and the bytes of all tensors that anything still holds."""
    gc.collect()
    storages = (x.untyped_storage() for x in gc.get_objects() if issubclass(type(x), torch.Tensor) and not x.is_sparse)
    held = sum({storage.data_ptr(): storage.nbytes() for storage in storages if storage.device.type != "meta"}.values())
    return torch.tensor([zlib.crc32(repr(described(value)).encode())]), torch.tensor([held])


@node("*")
def ProbeCalls(after, name=""):
    return (torch.stack(LOG[name]),)


@node("MODEL")
def ProbeEstimates(model, name=""):
    """Logs each guided call: the noisy latents, sigma and the clean estimate, stacked."""
    calls = LOG[name] = []

    def record(call):
        sigma = call["sigma"].view(-1, *[1] * (call["input"].ndim - 1)).expand_as(call["input"])
        calls.append(torch.stack([call["input"], sigma, call["denoised"]]))
        return call["denoised"]

    model = model.clone()
    model.set_model_sampler_post_cfg_function(record)
    return (model,)


@node("LATENT")
def ProbeFirstInput(calls):
    return ({"samples": calls[0, 0]},)


@node("*")
def ProbeTokens(conditioning):
    return (conditioning[0][0],)


@node("MODEL")
def ProbeBlurrer(model):
    """In place of the network, a blur that stops at the picture's edges: unwrapped, it leaves a seam."""

    def blur(_executor, x, *_args, **_options):
        flat = x.flatten(1, -3)
        return -20 * torch.nn.functional.avg_pool2d(flat, 9, 1, 4, count_include_pad=False).view_as(x)

    model = model.clone()
    model.add_wrapper_with_key("diffusion_model", "blur", blur)
    return (model,)


@node("*")
def ProbePeaks(nonce="", cap=0.0):
    """GiB on the host (Linux only) and on the GPU. From here on, the GPU has `cap` GiB and says so."""
    host, gpu = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20, 0
    if torch.cuda.is_initialized():
        gpu = torch.cuda.max_memory_allocated() / 2**30
        torch.cuda.reset_peak_memory_stats()
        if cap:
            torch.cuda.set_per_process_memory_fraction(cap * 2**30 / torch.cuda.mem_get_info()[1])
            torch.cuda.mem_get_info = lambda *_: (int(cap * 2**30) - torch.cuda.memory_reserved(), int(cap * 2**30))
    return (torch.tensor([host, gpu]),)


@node("MODEL")
def ProbeEcho(model):
    """In place of the network, it takes its first reference latent for the clean picture."""
    model = model.clone()
    model.add_wrapper("apply_model", lambda _apply, *_args, ref_latents, **_options: ref_latents[0])
    return (model,)


@node("MODEL")
def ProbeNoiseless(model):
    """The network and its controls see no noisy latent, so only the text and the hints shape its estimate."""

    def estimate(call):
        blank = torch.zeros_like(call["input"])
        return calc_cond_batch(call["model"], call["conds"], blank, call["sigma"], call["model_options"])

    model = model.clone()
    model.set_model_sampler_calc_cond_batch_function(estimate)
    return (model,)


@node("MODEL")
def ProbeCompiled(model):
    """As TorchCompileModel, with a backend that only traces."""
    from comfy_api.torch_helpers import set_torch_compile_wrapper
    from comfy_extras.nodes_torch_compile import skip_torch_compile_dict

    model = model.clone()
    set_torch_compile_wrapper(
        model, lambda graph, *_a, **_k: graph.forward, {"guard_filter_fn": skip_torch_compile_dict}
    )
    return (model,)


@node("MODEL")
def ProbeSplit(model):
    """Marked as MultiGPU CFG Split marks it."""
    model = model.clone()
    model.set_additional_models("multigpu", [model.clone()])
    return (model,)
