"""Describes a matplotlib figure in the form that E2B's SDKs read."""

from __future__ import annotations

import math
from typing import Any

from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle, Shadow, Wedge
from matplotlib.text import Text

from .boxes import Box, find_boxes
from .scales import Scale
from .values import MAX_VALUES, Json, TooLarge

Chart = dict[str, Json]


def of_figure(figure: Any) -> Chart:
    """Raises TooLarge for a figure with too many points."""
    points = sum(len(line.get_xydata()) for axes in figure.axes for line in axes.lines)
    points += sum(len(dots.get_offsets()) for axes in figure.axes for dots in axes.collections)
    if points > MAX_VALUES:
        raise TooLarge
    heading = getattr(figure, "_suptitle", None)
    title = (heading.get_text() or None) if heading else None
    charts = [of_axes(axes) for axes in figure.axes]
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    return {**charts[0], "title": charts[0]["title"] or title}


def of_axes(axes: Any) -> Chart:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    try:
        chart = None if axes.name == "3d" else classify(axes)
    except Exception:  # its neighbours in a figure may still be read
        chart = None
    return {"type": "unknown", "title": title, "elements": [], **(chart or {})}


def drawn_on(axes: Any) -> list[Any]:
    """Returns the artists that may hold data, in the order of their making."""
    data = {*axes.lines, *axes.patches, *axes.collections, *axes.images, *axes.tables, *axes.artists}
    for container in axes.containers:
        if isinstance(container, ErrorbarContainer):
            data -= {*container.lines[1], *container.lines[2]}
    data.discard(axes.get_legend())
    return [a for a in axes.get_children() if a in data and a.get_visible() and not isinstance(a, (Text, Shadow))]


def is_guide(artist: Any) -> bool:
    """Tells a line that marks a level, or stands in a legend, from one that shows data."""
    if not isinstance(artist, Line2D):
        return False
    points = artist.get_xydata()
    return len(points) == 0 or len(points) == 2 and bool((points[0] == points[1]).any())


def classify(axes: Any) -> Chart | None:
    artists = [a for a in drawn_on(axes) if not isinstance(a, Line2D) or a.get_transform() == axes.transData]
    boxes = find_boxes(artists)
    if boxes:
        return box_chart(axes, boxes)
    if artists and all(isinstance(artist, Line2D) for artist in artists):
        lines = [line for line in artists if len(line.get_xydata())]
        return point_chart(axes, "line", lines, [line.get_xydata() for line in lines])
    artists = [artist for artist in artists if not is_guide(artist)]
    if not artists:
        return None
    if all(isinstance(artist, PathCollection) for artist in artists):
        return point_chart(axes, "scatter", artists, [dots.get_offsets() for dots in artists])
    if all(isinstance(artist, Wedge) for artist in artists):
        return pie_chart(axes, artists)
    if all(isinstance(artist, Rectangle) for artist in artists):
        return bar_chart(axes, artists)
    return None


def label_of(artist: Any) -> str:
    label = str(artist.get_label() or "")
    return "" if label.startswith("_") else label


def labels_of(axes: Any, series: list[Any], noun: str) -> list[str]:
    """Names each series by its label, or else by the legend, or else by its number."""
    own = [label_of(one) for one in series]
    legend = [text.get_text() for text in axes.get_legend().get_texts()] if axes.get_legend() else []
    if not any(own) and len(legend) == len(series):
        own = legend
    return [label or f"{noun} {number}" for number, label in enumerate(own)]


def point_chart(axes: Any, kind: str, series: list[Any], points: list[Any]) -> Chart:
    x, y = Scale(axes.xaxis), Scale(axes.yaxis)
    elements: list[Json] = []
    for label, pairs in zip(labels_of(axes, series, "Line" if kind == "line" else "Group"), points):
        shown = (pair for pair in pairs.tolist() if all(n is not None and math.isfinite(n) for n in pair))
        elements.append({"label": label, "points": [[x.value(a), y.value(b)] for a, b in shown]})
    return {"type": kind, **x.heading("x"), **y.heading("y"), **x.marks("x"), **y.marks("y"), "elements": elements}


def pie_chart(axes: Any, wedges: list[Any]) -> Chart:
    # matplotlib works the angles out in single precision.
    return {"type": "pie", "elements": [
        {"label": label, "angle": round(abs(float(wedge.theta2) - float(wedge.theta1)), 4), "radius": float(wedge.r)}
        for label, wedge in zip(labels_of(axes, wedges, "Slice"), wedges)
    ]}


def upright(axes: Any, horizontal: bool) -> tuple[Scale, Chart]:
    """Returns the axis of the categories, and headings in which that is x, as E2B has it."""
    x, y = Scale(axes.xaxis), Scale(axes.yaxis)
    if horizontal:
        x, y = y, x
    return x, {**x.heading("x"), **y.heading("y")}


def bar_chart(axes: Any, rectangles: list[Any]) -> Chart:
    groups = [group for group in axes.containers if isinstance(group, BarContainer) and len(group)]
    groups = groups or [BarContainer(rectangles, orientation="vertical")]
    horizontal = groups[0].orientation == "horizontal"
    scale, headings = upright(axes, horizontal)
    elements: list[Json] = []
    # A histogram has its label on its first bar alone.
    named = [bars[0] if label_of(bars[0]) and not any(map(label_of, bars[1:])) else bars for bars in groups]
    for name, bars in zip(labels_of(axes, named, "Group"), groups):
        middles = [b.get_y() + b.get_height() / 2 if horizontal else b.get_x() + b.get_width() / 2 for b in bars]
        sizes = bars.datavalues
        if sizes is None:
            sizes = [bar.get_width() if horizontal else bar.get_height() for bar in bars]
        bases = [abs(float(bar.get_x() if horizontal else bar.get_y())) for bar in bars]
        base = max(filter(math.isfinite, bases), default=0.0)
        for label, size in zip(scale.names([float(middle) for middle in middles]), map(float, sizes)):
            if math.isfinite(size):
                elements.append({"label": label, "group": name, "value": as_given(size, base)})
    return {"type": "bar", **headings, "elements": elements}


def as_given(size: float, base: float) -> float:
    """Drops the error with which matplotlib adds a stacked bar to a base of its series and takes that away again."""
    if base == 0:
        return size
    return round(size, 14 - math.floor(math.log10(base + abs(size))))


def box_chart(axes: Any, boxes: list[Box]) -> Chart:
    scale, headings = upright(axes, boxes[0].horizontal)
    return {"type": "box_and_whisker", **headings, "elements": [
        {
            "label": scale.names([box.position])[0], "min": box.min, "first_quartile": box.first_quartile,
            "median": box.median, "third_quartile": box.third_quartile, "max": box.max, "outliers": box.outliers,
        }
        for box in boxes
    ]}
