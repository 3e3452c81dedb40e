"""Adds to IPython's forms of a value: JSON, a data frame's columns, and a figure's data."""

from __future__ import annotations

import functools
import importlib.machinery
import os
import sys
import threading
from contextlib import suppress
from types import ModuleType
from typing import Any, Callable, Sequence

from . import values

# A cell that saves more pictures than this is converting files, not showing them.
MAX_SAVED_SHOWN = 20


def is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: without the module there is no such value."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def more_forms(value: Any) -> dict[str, values.Json]:
    if isinstance(value, (list, dict)):
        return {"application/json": values.Converter(strict=True).convert(value)}
    if is_instance(value, "pandas", "DataFrame"):
        columns, rows = values.columns_of(value)
        if rows < len(value):
            return {"e2b/data": columns, "roost/truncated": {"rows": rows, "total_rows": len(value)}}
        return {"e2b/data": columns}
    if is_instance(value, "matplotlib.figure", "Figure") and value.axes:
        from . import charts

        return {"e2b/chart": charts.of_figure(value)}
    return {}


class AfterImport:
    """An entry of sys.meta_path that calls a function with a module once that has loaded."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == self._name else None
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            execute = spec.loader.exec_module

            def executing(module: ModuleType) -> None:
                execute(module)
                self._then(module)

            setattr(spec.loader, "exec_module", executing)
        return spec


class Results:
    """Hooks into a shell. A value whose extra forms cannot be made keeps its others."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._pid = shell, os.getpid()
        self._format = shell.display_formatter.format
        self._saved = 0
        shell.display_formatter.format = self.format
        if "PIL.Image" in sys.modules:
            self._show_saved(sys.modules["PIL.Image"])
        else:
            sys.meta_path.insert(0, AfterImport("PIL.Image", self._show_saved))

    def begin(self) -> None:
        self._saved = 0

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        forms, metadata = self._format(obj, include=include, exclude=exclude)
        if forms:  # or the value has displayed itself
            with suppress(Exception):
                for mime, form in more_forms(obj).items():
                    if (not include or mime in include) and mime not in (exclude or ()):
                        forms.setdefault(mime, form)
        return forms, metadata

    def _show_saved(self, module: ModuleType) -> None:
        """Displays a picture when it is saved to a path, as E2B does."""
        save = module.Image.save

        @functools.wraps(save)
        def saving(image: Any, fp: Any, *args: Any, **kwargs: Any) -> None:
            save(image, fp, *args, **kwargs)
            in_cell = os.getpid() == self._pid and threading.current_thread() is threading.main_thread()
            if isinstance(fp, (str, os.PathLike)) and in_cell and self._saved < MAX_SAVED_SHOWN:
                self._saved += 1
                with suppress(Exception):
                    self._shell.display_pub.publish(*self._format(image))

        module.Image.save = saving
