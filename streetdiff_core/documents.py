"""Taking a parsed document apart. A value of the wrong type is named, with what it must be."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import FieldError

SCALARS = {int, float, str}  # exact types, since Python counts true and false as numbers
LONGEST_QUOTE = 40


@dataclass(frozen=True, slots=True)
class Field:
    """A value, and the way to it from the top of its document. For use under `reading`, which names the file."""

    value: Any
    path: str = ""

    def __getitem__(self, key: str) -> "Field":
        if key not in self.mapping():
            raise FieldError(f"{key!r} is missing from {self.path or 'its top level'}")
        return self.get(key)

    def get(self, key: str, default: Any = None) -> "Field":
        return Field(self.mapping().get(key, default), f"{self.path}.{key}" if self.path else key)

    def each(self) -> Iterator["Field"]:
        """A list's items."""
        return (Field(item, f"{self.path}[{index}]") for index, item in enumerate(self.sequence()))

    def mapping(self) -> dict[str, Any]:
        return self._of_type({dict}, "an object")

    def sequence(self) -> list[Any]:
        """Some programs write an empty list as an empty object or as empty text."""
        return [] if self.value in ({}, "") else self._of_type({list}, "a list")

    def text(self) -> str:
        return self._of_type({str}, "text")

    def flag(self) -> bool:
        return self._of_type({bool}, "true or false")

    def scalar(self) -> str | float:
        return self._of_type(SCALARS, "text or a number")

    def number(self) -> float:
        """It may be in quotes, as all numbers are in XML."""
        with suppress(ValueError, OverflowError):
            return float(self._of_type(SCALARS, "a number"))
        raise self.refusal("a number")

    def integer(self) -> int:
        with suppress(ValueError):
            if self.number().is_integer():
                return int(self.value)
        raise self.refusal("a whole number")

    def array(self, *shape: int | None) -> np.ndarray:
        """Nested lists of numbers. None in the shape stands for any length."""
        with suppress(ValueError, OverflowError):
            cells = np.array(self.value, dtype=object)
            fits = all(wanted in (None, found) for wanted, found in zip(shape, cells.shape, strict=True))
            if fits and set(map(type, cells.flat)) <= SCALARS:
                return cells.astype(float)
        counts = ("" if count is None else f"{count} " for count in shape)
        raise self.refusal(f"a list of {'lists of '.join(counts)}numbers")

    def refusal(self, wanted: str) -> FieldError:
        quote = json.dumps(self.value, default=str)
        quote = quote if len(quote) <= LONGEST_QUOTE else f"{quote[:LONGEST_QUOTE]}..."
        return FieldError(f"{self.path or 'its top level'} must be {wanted}, not {quote}")

    def _of_type(self, types: set[type], wanted: str) -> Any:
        if type(self.value) not in types:
            raise self.refusal(wanted)
        return self.value
