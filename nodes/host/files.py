"""Files that workflows may name: only those inside ComfyUI's input folder."""

from pathlib import Path

import folder_paths

from ...streetdiff_core.errors import InputError


def input_names(*suffixes: str) -> list[str]:
    folder = Path(folder_paths.get_input_directory())
    return sorted(path.name for path in folder.glob("*") if path.suffix.lower() in suffixes)


def input_file(input_name: str, name: str) -> Path:
    folder = Path(folder_paths.get_input_directory())
    if name not in input_names(Path(name).suffix.lower()) or not (folder / name).is_file():
        raise InputError(
            f"{input_name}: {name} is not in ComfyUI's input folder. Copy it there, then refresh the page."
        )
    return folder / name
