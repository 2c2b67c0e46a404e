import shutil

import torch

from streetdiff_core.metrics.consistency import psnr, seam_ratio


def test_a_real_panorama_goes_through_extraction_the_sampler_and_stitch(g, data):
    shutil.copy(data / "panoramas/wide_street_01_2k.jpg", g.server.folder / "input")
    photo = g.LoadImage(image="wide_street_01_2k.jpg")
    extracted = g.ExtractViews(panorama=photo, rig=g.CameraRig(size=1024))
    stitched = g.Stitch(views=extracted, rig=extracted[1], shape="sphere", width=2048)
    views = g.views(panorama=stitched, sample_size="auto", noise_level=0.2)
    photo, stitched, covered, repainted = g.run(photo, stitched, stitched[1], g.Stitch(views=views, rig=views[1]))
    real = photo[0].movedim(-1, 0)

    within_40 = slice(512 - 227, 512 + 227)
    assert psnr((stitched[0].movedim(-1, 0) - real)[:, within_40]) >= 45
    assert covered[0, within_40].all() and not covered[0, :250].any()
    assert repainted.shape == (1, 120, 512, 3) and seam_ratio(repainted[0].movedim(-1, 0)) < 1.5
    small = torch.nn.functional.avg_pool2d(real[:, 272:752], 4)
    assert psnr(repainted[0].movedim(-1, 0) - small) > 20


def test_cameras_of_unequal_sizes_travel_as_a_list(g, data):
    shutil.copy(data / "nuscenes/argoverse2/frame.json", g.server.folder / "input")
    rig = g.CameraRig(rig="frame.json", size=96)
    labels = g.BEVToSeg(plan=g.StreetPlan(), rig=rig)
    views = g.views(panorama=g.pano(), rig=rig, steps=1)
    labels, views, (stitched,) = g.run_lists(labels, views, g.Stitch(views=views, rig=rig, width=256))
    assert [v.shape for v in views] == [v.shape for v in labels]
    assert {tuple(v.shape) for v in views} == {(1, 96, 73, 3), (1, 73, 96, 3)} and len(views) == 9
    assert stitched.shape[2] == 256


def test_labels_survive_extraction_and_stitching(g):
    labels = g.rendered(256, 128)
    views = g.ExtractViews(panorama=labels, rig=g.CameraRig(rig="cube", size=256), labels=True)
    assert torch.equal(*g.run(labels, g.Stitch(views=views, rig=views[1], width=256, blend="labels")))


def test_plan_nodes_give_every_layer(g):
    plan = g.StreetPlan(camera_height=2)
    rendered = g.rendered(128, 64, plan=plan)
    top_down, *layers = g.run(plan[1], *(rendered[slot] for slot in range(6)))
    assert top_down[0, 256, 256].tolist() == [1, 0, 0]
    assert all(layer.shape == (1, 64, 128, 3) and layer.std() > 0 for layer in layers)
    assert abs(layers[5][0, -1].mean() - 2) < 0.01


def test_unknown_colours_are_shown_on_the_node(g):
    painted = torch.tensor([6, 230, 230]).view(1, 3, 1, 1).repeat(1, 1, 64, 256) / 255
    painted[:, :, 40:, :50] = torch.tensor([60, 20, 90]).view(3, 1, 1) / 255
    structure = g.StructurePrompt(control_net=g.mini[3], image=g.image(painted))
    g.run(g.pano(structure=structure, steps=1))
    assert "Unknown colour #3c145a" in g.history["outputs"][structure.node]["text"][0]
