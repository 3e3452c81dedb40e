"""Does the slow first steps of an analysis, so that a snapshot has them behind it."""

import gc
import importlib
import io
from contextlib import suppress
from typing import Any


def load(shell: Any) -> None:
    """Imports what is installed, and adds no name to the user's."""
    for name in ("numpy", "numpy.random", "pandas", "PIL.Image", "matplotlib.pyplot"):
        with suppress(Exception):
            importlib.import_module(name)
    with suppress(Exception):
        frame = importlib.import_module("pandas").read_csv(io.StringIO("a,b\n1,2\n"))
        shell.display_formatter.format(frame)
    with suppress(Exception):
        pyplot = importlib.import_module("matplotlib.pyplot")
        figure, axes = pyplot.subplots()
        try:
            axes.plot([0, 1])
            shell.display_formatter.format(figure)
        finally:
            pyplot.close(figure)
    shell.display_formatter.format(2)
    # A collection would touch every page of the snapshot.
    gc.collect()
    gc.freeze()
