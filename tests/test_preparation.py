import json
import shutil
import threading
import time
from contextlib import contextmanager
from dataclasses import asdict, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import OpenEXR
import pytest
import torch
from PIL import Image, ImageFilter
from scipy.spatial.transform import Rotation

from streetdiff_core.errors import InputError
from streetdiff_core.formats.cubemaps import cube_faces
from streetdiff_core.formats.panoramas import gpano
from streetdiff_core.geometry.filters import look_up, resize
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.metrics.consistency import psnr
from streetdiff_core.pictures import to_image, write_picture
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.plan.standing import standing_at
from streetdiff_core.render.looks import Look
from streetdiff_core.render.scene import Scene
from streetdiff_core.render.shading import Shader
from training import prepare
from training.data import read_rows
from training.preparation import labels
from training.preparation.folder import Record, split_of
from training.preparation.rewriting import Endpoint, NoAnswerError
from training.preparation.sources import Source, find_sources, read_linear, read_source, tone_mapped

from .scripts import run

KEY = "sk-very-secret"
CAPTIONS = [f"view <b>{number}</b>" for number in range(8)]
BAND = Image.new("RGB", (256, 64))


def street(seed, width=256):
    return Shader(Scene(PresetStreet(seed=seed).plan()), Look(seed=seed)).picture(Sphere.spanning(width))


def frame_at(metres, seed=0, plan=None):
    """Of a drive down a plan, or else `street(seed)`."""
    plan = plan or PresetStreet(seed=seed).plan()
    plan = standing_at(plan, replace(plan.viewpoint, x=plan.viewpoint.x + metres))
    return Shader(Scene(plan), Look(seed=seed)).picture(Sphere.spanning(256))


def write_exr(light, path):
    with OpenEXR.File({"type": OpenEXR.scanlineimage}, {"RGB": light.movedim(0, -1).contiguous().numpy()}) as file:
        file.write(str(path))


def prepared(labellers, folder, out, *options):
    models = ["--segmenter", labellers / "oneformer", "--captioner", labellers / "captioner"]
    run(prepare, folder, "--out", out, "--size", 32, "--test-share", 0, *models, *options)
    records = [json.loads(path.read_bytes()) for path in out.glob("records/*.json")]
    return {record["source"]: record["skipped"] for record in records}


def test_each_file_is_kept_or_listed_with_its_reason(labellers, tmp_path, capsys):
    folder, out = tmp_path / "é panoramas", tmp_path / "set"
    write_picture(first := street(1, 512), folder / "<i>.png")
    write_picture(resize(first[None], 256, 128)[0].roll(77, 2) ** 0.6, folder / "again/turned.jpg")
    write_picture(street(2)[:, :, 40:168], folder / "square.webp")
    write_picture(street(2)[:, 32:96, 20:148], folder / "flat.png")
    for name, face in cube_faces(street(3)).items():
        write_picture(face, folder / f"box_00001_{name}.png")
    light = street(4) ** 2.2
    light[:, 10, 10], light[:, 90, 90], light[0, 50, 50], light[1, 60, 60] = 2e5, -3, torch.nan, torch.inf
    write_exr(light, folder / "sun.exr")
    cv2.imencode(".hdr", (1e5 * street(5) ** 2.2).movedim(0, -1).flip(-1).numpy())[1].tofile(folder / "bright.HDR")
    for name in ("<i>.png", "sun.exr", "bright.HDR"):
        (folder / f"cut {name}").write_bytes((folder / name).read_bytes()[:900])
    (folder / "empty.hdr").touch()
    (folder / "._junk.jpg").touch()

    reasons = prepared(labellers, folder, out)
    assert {name for name, why in reasons.items() if not why} == {
        "<i>.png",
        "box_00001[cube].png",
        "sun.exr",
        "bright.HDR",
    }
    words = {"again/turned.jpg": "duplicate of <i>.png", "square.webp": "no panorama", "flat.png": "do not meet"}
    words |= dict.fromkeys(("cut <i>.png", "cut sun.exr", "cut bright.HDR", "empty.hdr"), "Cannot read")
    printed, sheet = capsys.readouterr().out, (out / "contact-sheet.html").read_text()
    assert len(reasons) == 11 and all(word in reasons[name] and name in printed for name, word in words.items())
    assert "&lt;i&gt;.png" in sheet and "<i>" not in sheet and str(tmp_path) not in sheet

    rows = read_rows(out)
    assert [row["image"].size for row in rows] == 4 * ([(128, 32)] + 8 * [(32, 32)])
    assert all(row["labelled_by"].startswith("model-labelled") and row["caption"] for row in rows)
    assert all(row["caption"] in rows[0]["caption"] for row in rows.select(range(1, 9)))
    assert all(30 < np.mean(row["image"]) < 225 and row["boundaries"].size == row["lines"].size for row in rows)
    assert psnr(read_source(next(s for s in find_sources(folder) if "cube" in s.name), 256) - street(3)) > 28


def test_tone_mapping_ignores_the_unit_of_light_and_its_odd_values(tmp_path):
    light = street(4) ** 2.2
    assert torch.allclose(tone_mapped(light), tone_mapped(1e6 * light), atol=1e-3)
    odd = light.clone()
    odd[:, 0, :3] = torch.tensor([-1, torch.nan, 2e5])
    write_exr(odd, tmp_path / "é.exr")
    assert read_linear(tmp_path / "é.exr")[0, 0, :3].tolist() == [0, 0, 2e5]
    assert (tone_mapped(read_linear(tmp_path / "é.exr")) - tone_mapped(light))[:, 1:].abs().max() < 2e-3


def test_a_tilted_camera_is_levelled_as_the_gpano_rules_say(tmp_path):
    level, sphere = 0.5 + 0.5 * Sphere(256, 128).rays().movedim(-1, 0), Sphere(256, 128)
    east_north_up = sphere.rays()[..., [1, 0, 2]] * torch.tensor([-1, 1, 1])
    world = Rotation.from_euler("XY", [12, 7], degrees=True).apply(east_north_up.flatten(0, 1))  # pitch, then roll
    rays = (torch.from_numpy(world).float() * torch.tensor([-1, 1, 1]))[:, [1, 0, 2]].view(128, 256, 3)
    xmp = gpano(sphere).replace(
        b'rdf:about=""', b'rdf:about="" GPano:PosePitchDegrees="12.0" GPano:PoseRollDegrees="7"'
    )
    write_picture(look_up(level[None], sphere.locate(rays))[0], tmp_path / "tilted.jpg", xmp)
    assert psnr(read_source(Source("", (tmp_path / "tilted.jpg",)), 256) - level) > 40
    write_picture(level[:, 16:100], tmp_path / "crop.png", gpano(Sphere(256, 84)).replace(b">22<", b">16<"))
    assert psnr(read_source(Source("", (tmp_path / "crop.png",)), 256) - level[:, 28:100]) > 50


def test_views_that_disagree_merge_with_no_border_at_their_edges():
    class Wavering:
        """Bright is sky, but each view draws the line at its own level."""

        ade20k_ids, calls = torch.tensor([3, 7]), 0

        def scores(self, view):
            self.calls += 1
            sky = (20 * (view[0] - 0.5 - 0.05 * (-1) ** self.calls)).sigmoid()
            return torch.stack([sky, 1 - sky])

    ids = labels.segmented(torch.linspace(1, 0, 256)[:, None].expand(3, -1, 512), Sphere(512, 128), Wavering())
    horizon = (ids == 3).sum(0)
    assert (
        ids.unique().tolist() == [3, 7] and (horizon - horizon.roll(1)).abs().max() <= 1 and horizon.float().std() > 1
    )


def test_an_interrupted_run_keeps_its_scenes_and_a_later_one_adds_to_them(labellers, tmp_path, monkeypatch):
    for seed in range(3):
        write_picture(street(seed), tmp_path / f"in/{seed}.png")
    real, calls = prepare.scene_rows, []

    def label_or_die(scene, *others):
        calls.append(scene)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(scene, *others)

    monkeypatch.setattr(prepare, "scene_rows", label_or_die)
    with pytest.raises(KeyboardInterrupt):
        prepared(labellers, tmp_path / "in", tmp_path / "set")
    assert len(read_rows(tmp_path / "set")) == 18
    write_picture(street(0), tmp_path / "in/copy.jpg")
    assert "duplicate" in prepared(labellers, tmp_path / "in", tmp_path / "set")["copy.jpg"]
    assert len(calls) == 4 and calls[2] == calls[3] and len(read_rows(tmp_path / "set")) == 27
    with pytest.raises(SystemExit, match="was begun with --size 32"):
        prepared(labellers, tmp_path / "in", tmp_path / "set", "--size", 64)


def splits(out):
    records = map(Record.read, out.glob("records/*.json"))
    return {record.source: record.split for record in records if not record.skipped}


@pytest.mark.parametrize("arrives_later", [False, True])
def test_the_sharper_copy_is_kept_though_the_blurred_file_is_larger(labellers, tmp_path, arrives_later):
    folder, out, sharp = tmp_path / "in", tmp_path / "set", street(1, 512)
    folder.mkdir()
    to_image(sharp).filter(ImageFilter.GaussianBlur(1)).resize((1024, 512)).save(folder / "blurred.tif")
    if arrives_later:
        assert prepared(labellers, folder, out, "--captioner", "none") == {"blurred.tif": ""}
    write_picture(sharp, folder / "sharp.jpg")
    assert (folder / "blurred.tif").stat().st_size > (folder / "sharp.jpg").stat().st_size
    reasons = prepared(labellers, folder, out, "--captioner", "none")
    assert reasons == {"sharp.jpg": "", "blurred.tif": "It is a duplicate of sharp.jpg."} and len(read_rows(out)) == 9


def test_a_drive_stays_in_one_split_and_other_streets_go_by_their_names(labellers, tmp_path):
    frames, others = [f"frame_{number}.png" for number in range(8, 13)], ["0.jpg", "1.jpg", "2.jpg"]
    for index, name in enumerate(frames):
        write_picture(frame_at(5 * index, seed=5), tmp_path / "in" / name)
    for seed, name in enumerate(others):
        write_picture(street(seed), tmp_path / "in" / name)
    assert all({split_of(name, 0.4) for name in names} == {"train", "test"} for names in (frames, others))
    prepared(labellers, tmp_path / "in", tmp_path / "set", "--captioner", "none", "--test-share", 0.4)
    found = splits(tmp_path / "set")
    assert len({found[name] for name in frames}) == 1
    assert [found[name] for name in others] == [split_of(name, 0.4) for name in others]


def test_other_models_are_refused_once_a_scene_is_made_and_a_changed_source_is_read_again(labellers, tmp_path):
    folder, out, own = tmp_path / "in", tmp_path / "set", shutil.copytree(labellers / "oneformer", tmp_path / "own")
    write_picture(street(0), folder / "a.tif")
    with pytest.raises(SystemExit, match="--segmenter: cannot load"):
        prepared(labellers, folder, out, "--segmenter", folder)
    line = labellers, folder, out, "--segmenter", own, "--captioner", "none"
    prepared(*line)
    before, size = read_rows(out)[0]["image"].tobytes(), (folder / "a.tif").stat().st_size
    write_picture(street(1), folder / "a.tif")
    prepared(*line)
    assert (folder / "a.tif").stat().st_size == size and read_rows(out)[0]["image"].tobytes() != before
    with pytest.raises(SystemExit, match="begun with --captioner none"):
        prepared(*line, "--captioner", labellers / "captioner")
    (own / "classes.json").write_text("{}")
    with pytest.raises(SystemExit, match="--segmenter own, whose contents were different"):
        prepared(*line)


@pytest.mark.parametrize("change", [{"source": 3}, {"signature": 1}, {"signature": ["x"]}, {"split": "../x"}, None])
def test_a_wrongly_typed_record_is_named(tmp_path, change):
    sound = asdict(Record("a.png", 1, split="train", signature=(0.0,) * 2048))
    (tmp_path / "r.json").write_text(json.dumps(sound | change if change else [sound]))
    with pytest.raises(InputError, match=r"r\.json cannot be read"):
        Record.read(tmp_path / "r.json")


def test_the_real_files_give_nine_scenes_split_whole(labellers, data, tmp_path):
    reasons = prepared(labellers, data / "panoramas", tmp_path, "--captioner", "none", "--test-share", 0.3)
    twins = {"wide_street_01_2k.jpg", "wide_street_01_1k.exr", "potsdamer_platz_512_dwab.exr"}
    assert len(reasons) == 12 and {name for name, why in reasons.items() if why} == twins
    train, test = (set(read_rows(tmp_path, split)["scene"]) for split in ("train", "test"))
    assert len(train) + len(test) == 9 and not train & test


@contextmanager
def endpoint(*script):
    """A chat server on loopback. Each entry of the script is a status, `slow`, or the text of a reply."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(
                (
                    self.path,
                    self.headers["Authorization"],
                    json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
                )
            )
            step = script[min(len(heard), len(script)) - 1]
            if step == "slow":
                return time.sleep(0.4)
            body = (
                {"error": f"bad key {KEY}"} if isinstance(step, int) else {"choices": [{"message": {"content": step}}]}
            )
            self.send_response(step if isinstance(step, int) else 200)
            self.send_header("Retry-After", "0")
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            return self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1/", heard
        server.shutdown()


def test_the_endpoint_is_asked_again_after_time_outs_429s_and_empty_replies():
    with endpoint("slow", 429, "", None, '["too few"]', f"```json\n{json.dumps(CAPTIONS)}\n```") as (url, heard):
        assert Endpoint(url, "seer", KEY, timeout=0.2, backoff=0).rewritten(BAND, ["draft"] * 8) == CAPTIONS
    path, authorization, body = heard[-1]
    assert (len(heard), path, authorization, body["model"]) == (6, "/v1/chat/completions", f"Bearer {KEY}", "seer")
    text, picture = body["messages"][0]["content"]
    assert "draft" in text["text"] and picture["image_url"]["url"].startswith("data:image/jpeg;base64,")


@pytest.mark.parametrize("reasoning", ["View [1] has a bus.", "<think>They are DRAFTS.</think>", "From DRAFTS:"])
def test_the_answer_is_found_after_reasoning_that_holds_brackets(reasoning):
    drafts, captions = ["draft"] * 8, ['a sign that reads "[open]"', *CAPTIONS[1:]]
    reply = f"{reasoning.replace('DRAFTS', json.dumps(drafts))} {json.dumps(captions, indent=1)} [done]"
    with endpoint(f"<think>{json.dumps(drafts)}</think>", reply) as (url, heard):
        assert Endpoint(url, "seer", backoff=0).rewritten(BAND, drafts) == captions and len(heard) == 2


def test_a_400_names_its_usual_cause():
    with endpoint(400) as (url, heard), pytest.raises(NoAnswerError, match="does --rewrite-model take pictures"):
        Endpoint(url, "seer", backoff=0).rewritten(BAND, ["draft"] * 8)
    assert len(heard) == 1


@pytest.mark.parametrize(
    ("step", "error", "asked"),
    [
        (429, NoAnswerError, 4),
        ("slow", NoAnswerError, 4),
        ("", NoAnswerError, 4),
        (json.dumps([KEY] * 8), NoAnswerError, 4),
        (401, InputError, 1),
        (307, InputError, 1),
    ],
)
def test_an_endpoint_that_never_answers_is_given_up_on(step, error, asked):
    with endpoint(step) as (url, heard), pytest.raises(error) as raised:
        Endpoint(url, "seer", KEY, timeout=0.2, backoff=0).rewritten(BAND, ["draft"] * 8)
    assert len(heard) == asked and KEY not in str(raised.value)


def test_rewriting_resumes_and_the_key_reaches_no_log_or_file(labellers, tmp_path, monkeypatch, capfd, caplog):
    for seed in range(2):
        write_picture(street(seed), tmp_path / f"in/{seed}.png")
    monkeypatch.setenv(prepare.KEY_VARIABLE, f"{KEY}\n")
    caplog.set_level("DEBUG")
    with endpoint(400, json.dumps(CAPTIONS)) as (url, heard):
        for _ in range(3):
            prepared(labellers, tmp_path / "in", tmp_path / "set", "--rewrite-url", url, "--rewrite-model", "seer")
        with pytest.raises(SystemExit, match="begun with --rewrite-model seer"):
            prepared(labellers, tmp_path / "in", tmp_path / "set", "--rewrite-url", url, "--rewrite-model", "other")
    rows, said = read_rows(tmp_path / "set"), "".join(capfd.readouterr()) + caplog.text
    assert len(heard) == 3 and list(rows["caption"]) == 2 * [", ".join(CAPTIONS), *CAPTIONS]
    assert rows[0]["labelled_by"].endswith("rewritten by seer") and "status 400" in said and KEY not in said
    assert not any(KEY.encode() in path.read_bytes() for path in (tmp_path / "set").rglob("*.*"))
    assert "<b>" not in (tmp_path / "set/contact-sheet.html").read_text()
