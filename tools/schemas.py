"""Reading the schemas that ComfyUI's server lists, with choices that have settings of their own."""

from collections.abc import Iterator, Mapping
from typing import Any

Spec = list[Any]  # an input's type or its choices, then its options
Inputs = Mapping[str, Mapping[str, Spec]]  # the required and the optional ones
CHOICE, GROWING = "COMFY_DYNAMICCOMBO_V3", "COMFY_AUTOGROW_V3"


class Choice:
    """An option with its settings, as in `Choice("restyle", rounds=2)`."""

    def __init__(self, option: str, /, **settings: Any) -> None:
        self.option, self.settings = option, settings


def specs_of(inputs: Inputs) -> dict[str, Spec]:
    return {name: [*spec, {}][:2] for group in ("required", "optional") for name, spec in inputs.get(group, {}).items()}


def options_of(spec: Spec) -> dict[str, Inputs]:
    """What a list or a choice offers, each with its own inputs."""
    kind, options = spec
    if kind == CHOICE:
        return {option["key"]: option["inputs"] for option in options["options"]}
    return {key: {} for key in (kind if isinstance(kind, list) else options.get("options", ()))}


def is_widget(spec: Spec) -> bool:
    return isinstance(spec[0], list) or spec[0] in ("INT", "FLOAT", "STRING", "BOOLEAN", "COLOR", "COMBO", CHOICE)


def default_of(spec: Spec) -> Any:
    return spec[1].get("default", next(iter(options_of(spec)), ""))


def expanded(inputs: Inputs, values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Spec]]:
    """Each input by its full name. A choice is followed by its chosen option's, and a growing input by its sockets."""
    for own_name, spec in specs_of(inputs).items():
        name = prefix + own_name
        if spec[0] == GROWING:
            (socket,) = specs_of(spec[1]["template"]["input"]).values()
            yield from ((key, socket) for key in values if key.startswith(f"{name}."))
            continue
        yield name, spec
        if spec[0] == CHOICE:
            yield from expanded(options_of(spec).get(values.get(name, default_of(spec)), {}), values, f"{name}.")


def flattened(inputs: Inputs, given: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Given inputs by their full names. None leaves one out."""
    specs = specs_of(inputs)
    for name, value in given.items():
        is_choice = name in specs and specs[name][0] == CHOICE
        if is_choice and not isinstance(value, str | Choice | None):
            value = Choice("custom", **dict.fromkeys(specs_of(options_of(specs[name])["custom"]), value))
        if isinstance(value, Choice):
            yield prefix + name, value.option
            yield from flattened(options_of(specs[name])[value.option], value.settings, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value
