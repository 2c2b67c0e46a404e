"""The templates' parts that work on a given picture. Each takes the inputs that samplers share."""

from typing import Any

from .schemas import Choice
from .workflow_file import Output, Workflow

REPAINT = "StreetDiffRepaint360"


def save_360(flow: Workflow, panorama: Output, title: str = "", **widgets: Any) -> None:
    flow.add("StreetDiffSave360", title, 380, panorama=panorama, **widgets)


def _given(flow: Workflow) -> Output:
    flow.column("Panorama", 420)
    panorama = flow.add("StreetDiffSampleImage", room=230, sample="panorama")
    save_360(flow, panorama, "Before", format="preview only")
    return panorama


def _result(flow: Workflow, panorama: Output) -> None:
    flow.column("Result", 640)
    save_360(flow, panorama)


def photo(flow: Workflow, shared: dict[str, Any]) -> None:
    flow.column("Photo")
    picture = flow.add("StreetDiffSampleImage", room=230, sample="photo")
    rig = flow.add("StreetDiffAimCamera", photo=picture)
    flow.column("The rest")
    region = Choice("around photos", rig=rig, width=4096, **{"photos.photo0": picture})
    _result(flow, flow.add(REPAINT, room=20, region=region, **shared))


def _aimed(flow: Workflow) -> Output:
    return flow.add("StreetDiffAimCamera", heading=90, pitch=5, lens=Choice("field of view", fov=60))


def repaint(flow: Workflow, shared: dict[str, Any]) -> None:
    panorama = _given(flow)
    flow.column("Repaint")
    region = Choice("view", rig=_aimed(flow))
    _result(flow, flow.add(REPAINT, panorama=panorama, region=region, noise_level=0.8, **shared))


def edit(flow: Workflow, shared: dict[str, Any]) -> None:
    panorama, vae = _given(flow), shared["vae"]
    flow.column("One view")
    rig = _aimed(flow)
    view = flow.add("StreetDiffExtractViews", panorama=panorama, rig=rig)
    flow.column("Edit")
    links = {name: shared[name] for name in ("model", "positive", "negative")}
    latent = flow.add("KSampler", latent_image=flow.add("VAEEncode", pixels=view, vae=vae), denoise=0.5, **links)
    edited = flow.add("VAEDecode", samples=latent, vae=vae)
    flow.column("Back")
    _result(flow, flow.add("StreetDiffPasteViews", panorama=panorama, views=edited, rig=rig))


def restyle(flow: Workflow, shared: dict[str, Any]) -> None:
    panorama = _given(flow)
    flow.column("Restyle")
    rig = flow.add("StreetDiffCameraRig", rig="sphere")
    links = {"panorama": panorama, "rig": rig, **shared}
    _result(flow, flow.add("StreetDiffMultiViewSampler", mode="restyle", noise_level=0.55, **links)[2])


def repair(flow: Workflow, shared: dict[str, Any]) -> None:
    panorama = _given(flow)
    flow.column("Repair")
    _result(flow, flow.add(REPAINT, panorama=panorama, region="seam and poles", **shared))


def upscale(flow: Workflow, shared: dict[str, Any]) -> None:
    panorama = _given(flow)
    flow.column("Upscale")
    rig = flow.add("StreetDiffCameraRig", rig="sphere", size=768)
    views = flow.add("StreetDiffExtractViews", panorama=panorama, rig=rig)
    larger = flow.add("ImageUpscaleWithModel", image=views, **shared)
    _result(flow, flow.add("StreetDiffStitch", views=larger, rig=rig, shape="sphere", width=8192))


JOBS = {job.__name__: job for job in (photo, repaint, edit, restyle, repair, upscale)}
