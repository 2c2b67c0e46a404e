"""Bad input gets a message that names the input and the remedy."""

import pytest
import torch

from tools.comfy_server import WorkflowError
from tools.schemas import Choice


def grey(g, width, height, count=1):
    return g.image(torch.full((count, 3, height, width), 0.5))


def foreign_control(g, family):
    return g.StructurePrompt(control_net=g.ProbeTinyControlNet(family=family), plan=g.StreetPlan(), kind="depth")


def sd15_with_sdxl_control(g):
    model = g.ProbeTinyModel()
    return g.pano(model=model, positive=model[1], negative=model[1], vae=model[2], structure=foreign_control(g, "SDXL"))


def inpainting_checkpoint(g):
    model = g.ProbeTinyModel(family="inpaint")
    return {"model": model, "positive": model[1], "negative": model[1], "vae": model[2]}


def stock_control(g):
    return g.ControlNetApply(conditioning=g.text("day"), control_net=g.mini[3], image=grey(g, 256, 64))


def masked(g, mask):
    return g.repaint(panorama=grey(g, 256, 128), region=Choice("mask", mask=mask))


def spoilt(g, value, width=256, height=128, count=1):
    pictures = torch.full((count, 3, height, width), 0.5)
    pictures[0, 0, 5, 5] = value
    return g.image(pictures)


def stops(g, spacing=5):
    return g.CameraRig(size=32, stops=Choice("several", count=2, spacing=spacing))


CASES = {
    "panorama: .*90x64.*Make it 2:1": lambda g: g.views(panorama=grey(g, 90, 64)),
    "panorama: .*64x64.*Make it 2:1": lambda g: g.ExtractViews(panorama=grey(g, 64, 64)),
    "image: .*64x64.*Make it 2:1": lambda g: g.pano(
        structure=g.StructurePrompt(control_net=g.mini[3], image=grey(g, 64, 64))
    ),
    "cannot be 256x256.*Make it 2:1": lambda g: g.pano(height=256),
    "views: got 7 pictures for a rig of 8 cameras. Give": lambda g: g.Stitch(views=grey(g, 32, 32, 7)),
    "views: picture 0 is 48x32.*Resize": lambda g: g.Stitch(views=grey(g, 48, 32, 8)),
    "control_net was made for SD1.5, but the model is the mini. Load": lambda g: g.pano(
        structure=foreign_control(g, "SD15")
    ),
    "control_net was made for SDXL, but the model is SD1.5. Load": sd15_with_sdxl_control,
    "model is an inpainting checkpoint.*Repaint 360": lambda g: g.pano(**inpainting_checkpoint(g)),
    "model is an inpainting": lambda g: g.views(**inpainting_checkpoint(g), mode="independent"),
    "vae does not belong to the mini. Connect": lambda g: g.pano(vae=g.ProbeTinyModel()[2]),
    "positive was not encoded for the mini. Use": lambda g: g.pano(positive=g.ProbeTinyModel()[1]),
    "rig: gone.json is not in ComfyUI's input folder. Copy": lambda g: g.views(rig=g.CameraRig(rig="gone.json")),
    "rig: ../server.log is not in ComfyUI's input folder": lambda g: g.views(rig=g.CameraRig(rig="../server.log")),
    "rig: camera up sees 90.*Street Prompt.*taller panorama": lambda g: g.views(
        panorama=grey(g, 256, 64), rig=g.CameraRig(rig="cube")
    ),
    "positive carries a ControlNet.*Structure Prompt": lambda g: g.views(positive=stock_control(g)),
    "positive is tied .* area. Use a Heading Prompt": lambda g: g.pano(
        positive=g.ConditioningSetArea(conditioning=g.text("day"))
    ),
    "negative has a Heading Prompt": lambda g: g.pano(negative=g.heading("snow", 0)),
    "Connect either plan or image": lambda g: g.pano(structure=g.StructurePrompt(control_net=g.mini[3])),
    "mask is empty.*Paint": lambda g: masked(g, g.SolidMask(value=0, width=64, height=64)),
    "mask is 64x64, but the panorama is 256x128": lambda g: masked(g, g.SolidMask(width=64, height=64)),
    "panorama: connect the one whose seam and poles": lambda g: g.repaint(region="seam and poles"),
    "width is below.*256 or more": lambda g: g.refine(panorama=grey(g, 256, 128), width=128),
    "positive would paint a street.*Street Prompt": lambda g: g.refine(panorama=grey(g, 256, 128)),
    "restyle works on a panorama": lambda g: g.views(mode="restyle"),
    "noise_level says how much of a panorama": lambda g: g.views(mode="independent", noise_level=0.5),
    "width must be one of the options": lambda g: g.refine(panorama=grey(g, 256, 128), width="4096"),
    "rig: camera view looks past the panorama": lambda g: g.repaint(
        panorama=grey(g, 256, 32), region=Choice("view", rig=g.aim(20, pitch=60))
    ),
    "different stops, 5.0 m apart.*Paint Cameras": lambda g: g.views(rig=stops(g)),
    "different stops.*Trained weights": lambda g: g.pam(rig=stops(g)),
    "different stops.*one stop": lambda g: g.Stitch(views=grey(g, 32, 32, 16), rig=stops(g)),
    "different stops, 0.5 m apart": lambda g: g.ExtractViews(panorama=grey(g, 64, 32), rig=stops(g, 0.5)),
    "do not go all the way round": lambda g: g.Stitch(views=grey(g, 32, 32), rig=g.aim(), shape="band"),
    "structure: cameras share colours through a plan": lambda g: g.cameras(
        rig=stops(g), structure=g.StructurePrompt(control_net=g.mini[3], image=g.rendered())
    ),
    "takes [0-9,]+ of them, and 10,000 is the most": lambda g: g.refine(panorama=grey(g, 256, 128), width=16384),
    "panorama holds NaN or infinite values. Mend the node": lambda g: g.views(panorama=spoilt(g, torch.nan)),
    "panorama holds NaN": lambda g: g.Score(panorama=spoilt(g, torch.inf)),
    "views holds NaN": lambda g: g.Stitch(views=spoilt(g, -torch.inf, 32, 32, 8)),
    "mask holds NaN": lambda g: masked(g, g.ImageToMask(image=spoilt(g, torch.nan))),
    "The model's output holds NaN.*fp32": lambda g: g.pano(
        positive=g.ConditioningAverage(
            conditioning_to=g.text("day"),
            conditioning_from=g.text(""),
            conditioning_to_strength=g.ProbeFresh(value=g.PrimitiveFloat(value=9e18)),
        ),
        cfg=g.PrimitiveFloat(value=9e18),
    ),
    "size is that of a panorama, but a rig": lambda g: g.rendered(rig=g.CameraRig(size=32)),
    "radius is 50.0, but this kind of map has no use for it. Set it to 120": lambda g: g.MapPlan(
        image=g.SampleImage(sample="bev raster"), radius=50
    )[1],
    "kind is tile.*Connect the panorama": lambda g: g.pano(
        structure=g.StructurePrompt(control_net=g.mini[3], plan=g.StreetPlan(), kind="tile")
    ),
    "batch_size has 3, panorama has 2. Make": lambda g: g.views(panorama=grey(g, 256, 64, 2), batch_size=3),
}


@pytest.mark.parametrize("message", CASES)
def test_refusal(g, message):
    with pytest.raises(WorkflowError, match=message) as raised:
        g.run(CASES[message](g))
    assert raised.value.is_refusal
