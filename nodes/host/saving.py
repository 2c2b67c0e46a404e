"""Writing pictures into ComfyUI's output and temporary folders."""

import json
import os
from pathlib import Path
from typing import Any
from uuid import uuid4

import folder_paths
from comfy.cli_args import args
from PIL import Image

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.pictures import write_image

MAX_NAME_BYTES = 230  # which leaves room for the number and the ending
Saved = dict[str, str]  # how the front end asks for a file


def workflow_texts(hidden: Any) -> dict[str, str]:
    entries = {} if args.disable_metadata else {"prompt": hidden.prompt, **(hidden.extra_pnginfo or {})}
    return {key: json.dumps(value) for key, value in entries.items() if value}


class HostStore:
    """The output folder for files, and the temporary one for previews."""

    def save(self, images: dict[str, Image.Image], prefix: str, suffix: str, **options: Any) -> list[Saved]:
        """Images by the ends of their names, under the next number that is free for all of them."""
        first = next(iter(images.values()))
        folder, name, number, subfolder = _place(prefix, folder_paths.get_output_directory(), first)
        while any(Path(folder, f"{name}_{number:05}_{end}.{suffix}").exists() for end in images):
            number += 1
        files = [Path(folder, f"{name}_{number:05}_{end}.{suffix}") for end in images]
        for file, image in zip(files, images.values(), strict=True):
            write_image(image, file, **options)
        return [{"filename": file.name, "subfolder": subfolder, "type": "output"} for file in files]

    def preview(self, image: Image.Image, prefix: str) -> Saved:
        """Not numbered: the folder is emptied at each start, and a browser would show an older file of that name."""
        folder, name, _, subfolder = _place(prefix, folder_paths.get_temp_directory(), image)
        servable = name.replace("..", "_")  # the host serves no name with two dots
        file = Path(folder, f"{servable}_{uuid4().hex[:16]}.jpg")
        write_image(image, file, quality=92)
        return {"filename": file.name, "subfolder": subfolder, "type": "temp"}


def _place(prefix: str, root: str, image: Image.Image) -> tuple[str, str, int, str]:
    """A prefix's folder inside `root`, its name, the next number, and the folder as the front end knows it."""
    try:
        folder, name, number, subfolder, _ = folder_paths.get_save_image_path(prefix, root, *image.size)
    except Exception as error:  # the host raises nothing narrower
        raise InputError(f"filename_prefix must be a name inside ComfyUI's output folder.\n{error}") from None
    if "\0" in name or len(os.fsencode(name)) > MAX_NAME_BYTES:
        raise InputError(f"filename_prefix must be a name of at most {MAX_NAME_BYTES} bytes, with no null character.")
    return folder, name, number, subfolder
