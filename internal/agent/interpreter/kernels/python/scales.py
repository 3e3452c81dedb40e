"""Reads one axis of a matplotlib chart in the terms of its data."""

from __future__ import annotations

import re
import sys
from typing import Any

from matplotlib import category, dates, ticker

from .values import Json

UNIT = re.compile(r"(?:^|\s)\(([^()]+)\)|\[([^\[\]]+)\]")


class Scale:
    """An axis, on which matplotlib keeps dates and categories as numbers."""

    def __init__(self, axis: Any) -> None:
        self._axis = axis
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        kind = type(converter).__name__
        # pandas counts in periods of the data's frequency.
        self._period = getattr(axis.axes, "freq", None) if kind == "PeriodConverter" else None
        self._categories: dict[float, str] = {}
        self.name: str = axis.get_scale()
        if isinstance(axis.units, category.UnitData):
            self.name = "categorical"
            self._categories = {number: str(text) for text, number in getattr(axis.units, "_mapping").items()}
        elif "Date" in kind or self._period is not None:
            self.name = "datetime"
        self.ticks = [float(tick) for tick in axis.get_majorticklocs()]
        self.tick_labels: list[str] = [label.get_text() for label in axis.get_majorticklabels()]
        if len(self.tick_labels) != len(self.ticks):  # an axis that shares another's shows none
            self.tick_labels = [str(text) for text in axis.get_major_formatter().format_ticks(self.ticks)]

    def heading(self, prefix: str) -> dict[str, Json]:
        """Returns the label, and the unit that this gives in brackets."""
        label: str = self._axis.get_label_text()
        units = UNIT.findall(label)
        return {f"{prefix}_label": label or None, f"{prefix}_unit": "".join(units[-1]) if units else None}

    def marks(self, prefix: str) -> dict[str, Json]:
        ticks: Json = [self.value(tick) for tick in self.ticks] if self.name == "datetime" else self.ticks
        return {f"{prefix}_ticks": ticks, f"{prefix}_tick_labels": self.tick_labels, f"{prefix}_scale": self.name}

    def value(self, number: float) -> float | str:
        if self._period is not None:
            start = sys.modules["pandas"].Period(ordinal=round(number), freq=self._period).start_time
            return str(start.tz_localize("UTC").isoformat())
        if self.name == "datetime":
            return str(dates.num2date(number).isoformat())
        return self._categories.get(number, number)

    def names(self, positions: list[float]) -> list[str]:
        """Names the bars or boxes of one series: by the nearest ticks, if each was given one."""
        chosen = isinstance(self._axis.get_major_locator(), (ticker.FixedLocator, category.StrCategoryLocator))
        if chosen and self.ticks and len(positions) <= len(self.ticks):
            nearest = [min(range(len(self.ticks)), key=lambda i: abs(self.ticks[i] - p)) for p in positions]
            if len(set(nearest)) == len(nearest):
                return [self.tick_labels[i] for i in nearest]
        found = [self.value(round(position) if self._categories else position) for position in positions]
        return [name if isinstance(name, str) else f"{round(name, 10):.12g}" for name in found]
