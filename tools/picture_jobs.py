"""The templates' parts that work on a given picture. Each takes the inputs that samplers share."""

from typing import Any

from .workflow_file import Output, Workflow

SAMPLER = "StreetDiffMultiViewSampler"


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
    rig = flow.add("StreetDiffCameraRig", rig="one view", photo=picture)
    flow.column("Placed")
    placed = flow.add("StreetDiffStitch", views=picture, rig=rig, shape="sphere", width=4096)
    rest = flow.add("InvertMask", mask=placed[1])
    flow.column("The rest")
    _result(flow, flow.add(SAMPLER, panorama=placed, mask=rest, **shared)[2])


def repaint(flow: Workflow, shared: dict[str, Any]) -> None:
    panorama = _given(flow)
    flow.column("Repaint")
    rig = flow.add("StreetDiffCameraRig", rig="one view", heading=90, pitch=5, fov=60)
    _result(flow, flow.add(SAMPLER, panorama=panorama, rig=rig, noise_level=0.8, **shared)[2])


def edit(flow: Workflow, shared: dict[str, Any]) -> None:
    panorama, vae = _given(flow), shared["vae"]
    flow.column("One view")
    rig = flow.add("StreetDiffCameraRig", rig="one view", heading=90, pitch=5, fov=60)
    view = flow.add("StreetDiffExtractViews", panorama=panorama, rig=rig)
    flow.column("Edit")
    links = {name: shared[name] for name in ("model", "positive", "negative")}
    latent = flow.add("KSampler", latent_image=flow.add("VAEEncode", pixels=view, vae=vae), denoise=0.5, **links)
    edited = flow.add("VAEDecode", samples=latent, vae=vae)
    flow.column("Back")
    _result(flow, flow.add("StreetDiffStitch", views=edited, rig=rig, background=panorama))


def restyle(flow: Workflow, shared: dict[str, Any]) -> None:
    panorama = _given(flow)
    flow.column("Restyle")
    rig = flow.add("StreetDiffCameraRig", rig="sphere")
    _result(flow, flow.add(SAMPLER, panorama=panorama, rig=rig, noise_level=0.55, **shared)[2])


def repair(flow: Workflow, shared: dict[str, Any]) -> None:
    panorama = _given(flow)
    flow.column("Repair")
    _result(flow, flow.add(SAMPLER, panorama=panorama, repair=True, **shared)[2])


def upscale(flow: Workflow, shared: dict[str, Any]) -> None:
    panorama = _given(flow)
    flow.column("Upscale")
    rig = flow.add("StreetDiffCameraRig", rig="sphere", size=768)
    views = flow.add("StreetDiffExtractViews", panorama=panorama, rig=rig)
    larger = flow.add("ImageUpscaleWithModel", image=views, **shared)
    _result(flow, flow.add("StreetDiffStitch", views=larger, rig=rig, shape="sphere", width=8192))


JOBS = {job.__name__: job for job in (photo, repaint, edit, restyle, repair, upscale)}
