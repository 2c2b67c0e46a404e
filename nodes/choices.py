"""Choices that have settings of their own, and "auto" as one of them."""

from collections.abc import Mapping, Sequence
from typing import Any

from comfy_api.v0_0_2 import io

from ..streetdiff_core.errors import InputError

AUTO, CUSTOM = "auto", "custom"


def choice_input(
    name: str, tooltip: str, options: Mapping[str, Sequence[io.Input]], *, advanced: bool = False
) -> io.DynamicCombo.Input:
    """The first option is the default. Each option's inputs show only while it is chosen."""
    listed = [io.DynamicCombo.Option(key, list(inputs)) for key, inputs in options.items()]
    return io.DynamicCombo.Input(name, listed, tooltip=tooltip, extra_dict={"advanced": True} if advanced else None)


def auto_input(name: str, tooltip: str, *custom: io.Input, advanced: bool = False) -> io.DynamicCombo.Input:
    return choice_input(name, tooltip, {AUTO: [], CUSTOM: custom}, advanced=advanced)


def chosen(inputs: Mapping[str, Any], name: str) -> tuple[str, dict[str, Any]]:
    """A choice's option, and that option's settings."""
    if name not in inputs:  # the host leaves out a choice whose value is none of its options
        raise InputError(f"{name} must be one of the options that the node lists, such as its default.")
    settings = dict(inputs[name])
    return settings.pop(name), settings


def custom(inputs: Mapping[str, Any], name: str) -> Any:
    """The one value of an `auto_input`, or None for auto."""
    return next(iter(chosen(inputs, name)[1].values()), None)
