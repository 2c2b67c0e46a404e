"""Pages for people to look through. Each is one file with its pictures inside, and all text is escaped."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

TEMPLATES = Path(__file__).with_name("templates")


def _inline(image: Image.Image, height: int = 160) -> str:
    small = image.convert("RGB").resize(
        (max(1, image.width * height // image.height), height), Image.Resampling.LANCZOS
    )
    small.save(encoded := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def page(template: str, **values: Any) -> str:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True)
    environment.filters["inline"] = _inline
    return environment.get_template(template).render(values)
