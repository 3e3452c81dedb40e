"""Turns Python's, NumPy's and pandas's values into JSON of a bounded size."""

from __future__ import annotations

import datetime
import decimal
import math
import sys
from typing import Any, Mapping, Sequence, Union

Json = Union[None, bool, int, float, str, Sequence["Json"], Mapping[str, "Json"]]

MAX_VALUES = 250_000
MAX_CHARACTERS = 8 << 20
MAX_DEPTH = 64


class TooLarge(Exception):
    """The value passes a bound."""


class Converter:
    """Converts values within one budget. NaN, infinity and missing values become null.

    What JSON has no form for is a TypeError if strict, and otherwise its text."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._values, self._characters = MAX_VALUES, MAX_CHARACTERS

    def convert(self, value: Any, depth: int = 0) -> Json:
        self._values -= 1
        if self._values < 0 or depth > MAX_DEPTH:
            raise TooLarge
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int):
            self._spend(value.bit_length() // 3)
            return int(value) if value.bit_length() < 1024 else str(value)
        if isinstance(value, (float, decimal.Decimal)):
            return float(value) if math.isfinite(value) else None
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return {self._key(key): self.convert(item, depth + 1) for key, item in value.items()}
        if isinstance(value, (list, tuple, set, frozenset)):
            return [self.convert(item, depth + 1) for item in value]
        return self._other(value, depth)

    def _other(self, value: Any, depth: int) -> Json:
        pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
        if pandas is not None and (value is pandas.NaT or value is pandas.NA):
            return None
        if isinstance(value, (datetime.date, datetime.time)):
            return value.isoformat()
        if numpy is not None and isinstance(value, numpy.datetime64):
            return None if numpy.isnat(value) else str(value)
        if numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic)):
            if value.size > self._values:
                raise TooLarge
            return self.convert(float(value) if isinstance(value, numpy.floating) else value.tolist(), depth + 1)
        if self._strict:
            raise TypeError(type(value))
        return self._text(str(value))

    def _key(self, key: Any) -> str:
        return self._text(key.isoformat() if isinstance(key, datetime.date) else str(key))

    def _text(self, text: str) -> str:
        self._spend(len(text))
        return text

    def _spend(self, characters: int) -> None:
        self._characters -= characters
        if self._characters < 0:
            raise TooLarge


def columns_of(frame: Any) -> tuple[dict[str, Json], int]:
    """Returns as many of a data frame's first rows as fit, by column, and their number."""
    rows = min(len(frame), MAX_VALUES // max(len(frame.columns), 1) - 1)
    while True:
        converter = Converter(strict=False)
        columns: dict[str, Json] = {}
        try:
            for position, label in enumerate(frame.columns):
                name, repeats = str(label), 0
                while name in columns:
                    repeats += 1
                    name = f"{label}.{repeats}"
                columns[name] = converter.convert(frame.iloc[:rows, position].tolist())
            return columns, rows
        except TooLarge:
            if rows <= 0:
                raise
            rows //= 2
