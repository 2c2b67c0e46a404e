"""InputError, which means "the user can mend this", and the checks that raise it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import psutil
from torch import Tensor

MAX_PIXELS = 1_000_000_000  # that one node or command makes at once: 12 GB
PIXEL_BYTES = 12
# What parsers raise for a bad file; for XML it is a SyntaxError. A TypeError or AttributeError is a fault of ours.
_FAULTS = (ValueError, LookupError, OverflowError, RecursionError, SyntaxError)


class InputError(ValueError):
    """Bad input. The message names the input and the remedy."""


class FieldError(ValueError):
    """A document's value is missing or of the wrong type. `reading` makes an InputError of it."""


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} is {value}; set it between {low} and {high}.")


def require_pixels(count: int, remedy: str) -> None:
    """Call it before the pictures are made."""
    if count > MAX_PIXELS:
        raise InputError(
            f"This would make {count / 1e6:,.0f} million pixels, and {MAX_PIXELS / 1e6:,.0f} is the most. {remedy}."
        )
    needed, available = count * PIXEL_BYTES, psutil.virtual_memory().available
    if needed > available:
        raise InputError(
            f"The result needs {needed / 1e9:.2f} GB of memory, and {available / 1e9:.2f} GB is available. "
            f"{remedy}, or free some memory."
        )


def require_finite(values: Tensor, origin: str, remedy: str) -> Tensor:
    """One NaN would spread through every filter, and leave a black picture."""
    if values.numel() and not (values.amin().isfinite() and values.amax().isfinite()):
        raise InputError(f"{origin} holds NaN or infinite values. {remedy}.")
    return values


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of: {', '.join(choices)}.")


@contextmanager
def reading(name: str, expected: str) -> Iterator[None]:
    """Name the input whose parsing or checking fails. Take its values through `documents.Field`, which checks types."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except _FAULTS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{name} cannot be read ({cause}). It must be {expected}.") from None
