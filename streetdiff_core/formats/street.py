"""A generated street's folder: its panorama, views, plan and report."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..files import write_text
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..metrics.consistency import detail, overlap_psnr, seam_ratio
from ..pictures import write_picture
from ..plan.file import plan_to_json
from ..plan.plan import Plan
from ..sampling.views import Street360
from .panoramas import gpano
from .views import write_views, written_views

REPORT_VERSION = 2


def street_files(folder: Path) -> Iterator[Path]:
    """What `write_street` may have left in a folder."""
    yield from (folder / name for name in ("panorama.jpg", "report.json", "plan.json"))
    for name in ("views", "raw"):
        yield from written_views(folder / name)


def write_street(folder: Path, street: Street360, ring: Rig, plan: Plan | None, made_with: dict[str, Any]) -> None:
    """The raw views and the figures are those of the `ring`, whose cameras come first in the street's rig."""
    panorama, raw = street.whole(), [street.raw_views[index] for index in range(len(ring))]
    write_views(folder / "views", street.views, street.rig)
    write_views(folder / "raw", raw, ring)
    bearing = None if plan is None or plan.north is None else plan.viewpoint.heading - plan.north
    write_picture(panorama, folder / "panorama.jpg", gpano(Sphere.of(panorama), bearing))
    if plan is not None:
        write_text(folder / "plan.json", plan_to_json(plan))
    figures = {
        "seam_ratio": round(seam_ratio(panorama), 3),
        "raw_overlap_psnr": round(overlap_psnr(raw, ring), 2),
        "detail": round(detail(street.views[: len(ring)], ring), 4),
    }
    report = {"streetdiff_report_version": REPORT_VERSION, **made_with, **figures}
    write_text(folder / "report.json", json.dumps(report, indent=2, allow_nan=False) + "\n")
