"""Keeping the frames of one drive on one side of the split.

A step of a metre moves every edge, so neighbouring frames are no duplicates. They do keep their colours.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

LEVELS, BELTS = 16, 4
# On rendered streets, frames 4 m apart score 0.93 or more and 8 m apart 0.82; other streets under one sky, about 0.6.
ALIKE, ALIKE_IN_A_ROW = 0.9, 0.7
ROW_REACH = 2  # files; one odd frame does not end a drive
AT_ONCE = 256


def colours(band: Tensor) -> Tensor:
    """A band's (3, H, W) histogram, belt by belt. Two of these multiply to their Bhattacharyya coefficient."""
    red, green, blue = (band * LEVELS).long().clamp(0, LEVELS - 1)
    belt = (torch.arange(len(red)) * BELTS // len(red))[:, None]
    bins = ((belt * LEVELS + red) * LEVELS + green) * LEVELS + blue
    return (bins.flatten().bincount(minlength=BELTS * LEVELS**3) / bins.numel()).sqrt()


def _natural_order(name: str) -> tuple[str, list[str | int]]:
    """Folder by folder, with frame 9 before frame 10."""
    path = PurePosixPath(name)
    return str(path.parent), [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def drives(scenes: Mapping[str, Tensor]) -> Sequence[set[str]]:
    """The sources' names in groups, from their `colours`. A lone panorama is a group of one."""
    names = sorted(scenes, key=_natural_order)
    groups, everything = DisjointSet(names), torch.stack([scenes[name] for name in names])
    for rows in torch.arange(len(names)).split(AT_ONCE):
        for row, likeness in zip(rows.tolist(), everything[rows] @ everything.T, strict=True):
            folder, following = PurePosixPath(names[row]).parent, range(row + 1, len(names))[:ROW_REACH]
            in_a_row = [other for other in following if PurePosixPath(names[other]).parent == folder]
            neighbours = [other for other in in_a_row if likeness[other] > ALIKE_IN_A_ROW]
            for other in (*neighbours, *(likeness > ALIKE).nonzero()[:, 0].tolist()):
                groups.merge(names[row], names[other])
    return groups.subsets()
