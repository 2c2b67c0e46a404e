"""Progress, cancelling, caching, and leaving the shared model alone."""

import asyncio
import json

import aiohttp
import torch

from tools.comfy_server import PACK_FOLDER


def watch(server, prompt, cancel=False):
    """Queue a workflow; return its progress messages, its number of previews and its last event."""

    async def listen():
        progress, previews = [], 0
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{server.url}/ws?clientId=watcher") as ws:
            prompt_id = server.queue(prompt, "watcher")
            while True:
                message = await ws.receive(timeout=300)
                if message.type == aiohttp.WSMsgType.BINARY:
                    previews += 1
                    continue
                event = json.loads(message.data)
                if event["type"] == "progress":
                    progress.append(event["data"])
                    if cancel and len(progress) == 1:
                        server.call("/interrupt", {"prompt_id": prompt_id})
                if event["type"] in ("execution_success", "execution_error", "execution_interrupted"):
                    return progress, previews, event["type"]

    return asyncio.run(listen())


def test_all_passes_share_one_progress_bar_with_previews(g):
    progress, previews, ending = watch(g.server, g.saving(g.views(seed=91, batch_size=2))[0])
    values = [message["value"] for message in progress]
    assert ending == "execution_success" and previews == len(values) == 2 * 5 * 3  # scenes, calls, steps
    assert values == sorted(set(values)) and {message["max"] for message in progress} == {values[-1]}


def test_a_plain_workflow_is_bit_identical_after_ours_and_after_a_cancel(g):
    def plain(nonce):
        latent = g.ProbeFresh(value=g.EmptyLatentImage(width=256, height=64), nonce=nonce)
        hint = g.rendered()
        led = g.ControlNetApply(conditioning=g.text("day"), control_net=g.mini[3], image=hint)
        picture = g.run(g.stock(latent=latent, positive=led))
        assert latent.node not in (cached := g.history["events"]["execution_cached"]["nodes"])
        assert nonce == "first" or g.mini.node in cached
        return picture

    before = plain("first")
    ours = {"structure": g.planned(), "positive": g.heading("snow", 0), "seed": 92}
    g.run(g.views(**ours))
    assert torch.equal(before, plain("after a run"))
    for sampler in (g.pano(steps=200, **ours), g.views(panorama=g.image(torch.rand(1, 3, 64, 256)), steps=200, **ours)):
        progress, _, ending = watch(g.server, g.saving(sampler)[0], cancel=True)
        assert ending == "execution_interrupted" and len(progress) < 50
        assert torch.equal(before, plain(f"after cancelling {sampler.node}"))


def test_finishing_a_draft_does_not_sample_it_again(g):
    options = {"structure": g.planned(), "seed": 93}
    draft = g.pano(**options)
    g.run(draft)
    g.run(g.views(panorama=draft, **options))
    assert draft.node in g.history["events"]["execution_cached"]["nodes"]


def test_every_input_has_a_tooltip_and_seeds_stay_fixed(server):
    ours = [name for name in server.schemas if name.startswith("StreetDiff")]
    assert len(ours) == 23
    for node in ours:
        assert server.read(f"/extensions/{PACK_FOLDER}/docs/{node}.md").startswith(b"# "), "a help page"
        for name, (_, options) in server.inputs(node).items():
            assert options.get("tooltip"), (node, name)
            assert name != "seed" or options["control_after_generate"] == "fixed"
