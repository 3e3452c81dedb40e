"""Recovers the figures of a box plot, of which matplotlib keeps only the lines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from matplotlib import rcParams
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch

# A box is a closed path of this many points, without and with notches.
CORNERS = (5, 11)


@dataclass
class Box:
    horizontal: bool
    position: float
    min: float
    first_quartile: float
    median: float
    third_quartile: float
    max: float
    outliers: list[float]


def is_stroke(artist: Any) -> bool:
    return isinstance(artist, Line2D) and artist.get_linestyle() not in ("None", "", " ")


def is_outline(artist: Any) -> bool:
    if isinstance(artist, PathPatch):
        return True
    points = artist.get_xydata() if is_stroke(artist) else ()
    return len(points) in CORNERS and bool((points[0] == points[-1]).all() or (points != points).any())


def read_box(parts: list[Any]) -> Box | None:
    """Reads what follows an outline: two whiskers, two caps or none, the median, and markers."""
    strokes = [part.get_xydata() for part in parts if is_stroke(part)]
    if len(strokes) not in (3, 4, 5, 6) or any(len(points) != 2 for points in strokes):
        return None
    low, high, median = strokes[0], strokes[1], strokes[4 if len(strokes) > 4 else 2]
    along = 1 if abs(median[1][0] - median[0][0]) > 0 else 0
    across = 1 - along
    position = low[0][across]
    if any(point[across] != position for point in (*low, *high)):
        return None
    least, most = float(low[1][along]), float(high[1][along])
    markers = [part for part in parts if not is_stroke(part)]
    # The mean's marker comes before the outliers', and either may be missing.
    only_mean = len(markers) == 1 and len(markers[0].get_xydata()) == 1 and markers[0].get_marker() == rcParams["boxplot.meanprops.marker"]
    marked = [float(point[along]) for point in markers[-1].get_xydata()] if markers and not only_mean else []
    return Box(
        along == 0, float(position), least, float(low[0][along]), float(median[0][along]), float(high[0][along]), most,
        outliers=[value for value in marked if value < least or value > most],
    )


def find_boxes(artists: list[Any]) -> list[Box]:
    """Returns nothing unless all the artists, in the order of their making, form boxes."""
    groups: list[list[Any]] = []
    for artist in artists:
        if is_outline(artist):
            groups.append([])
        elif groups and isinstance(artist, Line2D):
            groups[-1].append(artist)
        else:
            return []
    boxes: list[Box] = []
    for box in map(read_box, groups):
        if box is None:
            return []
        if box.median == box.median and box not in boxes:  # one without data has no median
            boxes.append(box)
    return boxes
