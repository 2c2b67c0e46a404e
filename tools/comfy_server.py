"""A real ComfyUI on loopback, with the pack in `custom_nodes` and with OpenCV and diffusers out of reach."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

from .run import HOST, ROOT
from .schemas import Spec, default_of, expanded, flattened, is_widget

LAUNCH = "import runpy, sys; sys.modules.update(cv2=None, diffusers=None); runpy.run_path('main.py', None, '__main__')"
DEVICE_OPTIONS = os.environ.get("COMFYUI_OPTIONS", "--cpu").split()
START_SECONDS = 180
PACK_FOLDER = "ComfyUI-StreetDiff"


class WorkflowError(Exception):
    """The server refused a workflow, or one of its nodes failed."""

    is_refusal = True  # the message is meant for the user, and is no crash


@dataclass
class Server:
    url: str
    folder: Path

    def call(self, path: str, body: object = None) -> Any:
        return json.loads(self.read(path, body) or "null")

    def read(self, path: str, body: object = None) -> bytes:
        request = Request(self.url + path, None if body is None else json.dumps(body).encode())
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
                return response.read()
        except HTTPError as error:
            raise WorkflowError(error.read().decode()) from None

    @cached_property
    def schemas(self) -> dict[str, Any]:
        return self.call("/object_info")

    def inputs(self, node: str, values: Mapping[str, Any] = {}) -> dict[str, Spec]:
        """A node's inputs in order, with the settings of each choice that `values` or its default selects."""
        return dict(expanded(self.schemas[node]["input"], values))

    def filled(self, node: str, given: Mapping[str, Any] = {}) -> dict[str, Any]:
        """A node's given inputs, and defaults for its other widgets, in order.

        A `Choice` gives an option with its settings. A bare number or link for a choice is its one custom setting.
        """
        values = dict(flattened(self.schemas[node]["input"], given))
        specs = self.inputs(node, values)
        if unknown := values.keys() - specs.keys():  # the host would drop them without a word
            raise KeyError(f"{node} has no {', '.join(sorted(unknown))}")
        defaults = {name: default_of(spec) for name, spec in specs.items() if is_widget(spec)}
        return defaults | values

    def queue(self, prompt: dict[str, Any], client_id: str = "tests") -> str:
        return self.call("/prompt", {"prompt": prompt, "client_id": client_id})["prompt_id"]

    def wait(self, prompt_id: str, seconds: float = 600) -> dict[str, Any]:
        """The finished run's history entry."""
        deadline = time.monotonic() + seconds
        while not (history := self.call(f"/history/{prompt_id}")):
            if time.monotonic() > deadline:
                raise TimeoutError(prompt_id)
            time.sleep(0.05)
        events = dict(history[prompt_id]["status"]["messages"])
        if failure := events.get("execution_error"):
            error = WorkflowError(failure["exception_message"])
            error.is_refusal = failure["exception_type"].endswith("InputError")
            raise error from RuntimeError("".join(failure["traceback"]))
        return history[prompt_id] | {"events": events}


@contextmanager
def running(
    folder: Path, extra_nodes: Sequence[Path] = (), options: Sequence[str] = (), pack: Path = ROOT
) -> Iterator[Server]:
    if not (HOST / "main.py").exists():
        raise FileNotFoundError(f"No ComfyUI at {HOST}. Run `python tools/run.py test`, or set COMFYUI_PATH.")
    for name in ("custom_nodes", "input", "user"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, target in {
        PACK_FOLDER if pack == ROOT else pack.name: pack,
        **{path.name: path for path in extra_nodes},
    }.items():
        (folder / "custom_nodes" / name).symlink_to(target)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-c", LAUNCH, *DEVICE_OPTIONS, "--listen", "127.0.0.1", "--port", str(port), *options]
    command += ["--base-directory", str(folder), "--database-url", "sqlite:///:memory:", "--disable-api-nodes"]
    server, log = Server(f"http://127.0.0.1:{port}", folder), folder / "server.log"
    with log.open("w") as output, subprocess.Popen(command, cwd=HOST, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _answers(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"ComfyUI did not start:\n{log.read_text()}")
                time.sleep(0.25)
            yield server
        finally:
            process.kill()


def _answers(server: Server) -> bool:
    try:
        return bool(server.call("/queue"))
    except URLError:
        return False
