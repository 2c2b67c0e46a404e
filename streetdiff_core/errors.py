"""The one exception that means "the user can mend this"."""

from collections.abc import Collection


class InputError(ValueError):
    """Bad input. The message names the input and the remedy."""


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} is {value}; set it between {low} and {high}.")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of: {', '.join(choices)}.")
