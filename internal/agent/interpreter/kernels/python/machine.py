"""Keeps the process in step with its machine, which may be a copy of the one that started it."""

from __future__ import annotations

import functools
import os
import platform
import random
import site
import sys
import sysconfig
import time
from typing import Any, Callable, Mapping, TypedDict


class Request(TypedDict, total=False):
    """See the Go type of that name."""

    warm: bool
    once: dict[str, str]
    set: dict[str, str | None]
    dir: str
    home: str
    copied: bool


def packages_in(home: str) -> str:
    return sysconfig.get_path("purelib", "posix_user", {"userbase": os.path.join(home, ".local")})


def share_packages(home: str) -> None:
    """Finds what "pip install" puts in a home directory, now or later."""
    packages = packages_in(home)
    if site.ENABLE_USER_SITE and packages not in sys.path:
        system = site.getsitepackages()
        sys.path.insert(next((i for i, entry in enumerate(sys.path) if entry in system), len(sys.path)), packages)
        site.addsitedir(packages)


def set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in variables:
        time.tzset()


class Machine:
    """Applies requests."""

    def __init__(self) -> None:
        self._undo: dict[str, str | None] = {}
        self._used = False
        self._seeded = False
        self._seed = random.seed
        for name in ("seed", "setstate"):
            setattr(random, name, self._noting_seeds(name, getattr(random, name)))

    def _noting_seeds(self, name: str, function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def noting(*args: Any, **kwargs: Any) -> None:
            function(*args, **kwargs)
            self._seeded = (args[0] if args else kwargs.get("a", kwargs.get("state"))) is not None

        noting.__qualname__ = name  # pickle finds it by that
        return noting

    def begin(self, request: Request) -> None:
        self.end()  # an interruption may have cut the last one short
        set_variables(request.get("set", {}))
        once = request.get("once", {})
        self._undo = {name: os.environ.get(name) for name in once}
        set_variables(once)
        if request.get("copied"):
            self._become_distinct()
        self._used = self._used or not request.get("warm")
        if "home" in request:
            share_packages(request["home"])
        # Python remembers that a directory on its path was missing.
        for entry in sys.path:
            if entry in sys.path_importer_cache and sys.path_importer_cache[entry] is None:
                del sys.path_importer_cache[entry]
        if "dir" in request:
            os.chdir(request["dir"])

    def end(self) -> None:
        set_variables(self._undo)
        self._undo = {}

    def _become_distinct(self) -> None:
        setattr(platform, "_uname_cache", None)
        if not self._seeded:
            self._seed()
        if "_ssl" in sys.modules:  # OpenSSL's generator makes the keys of TLS
            sys.modules["_ssl"].RAND_add(os.urandom(48), 48)
        if "tempfile" in sys.modules:
            setattr(sys.modules["tempfile"], "_name_sequence", None)
        if not self._used and "multiprocessing" in sys.modules:
            sys.modules["multiprocessing"].current_process().authkey = os.urandom(32)
        numpy = sys.modules.get("numpy.random")
        if numpy is not None:
            # numpy.random.seed drops the generator's seed sequence, and set_state keeps it.
            generator = numpy.mtrand._rand._bit_generator
            if isinstance(generator, numpy.MT19937) and generator._seed_seq is not None:
                key = sys.modules["numpy"].frombuffer(os.urandom(624 * 4), dtype="uint32")
                numpy.set_state(("MT19937", key, 624))
