"""ipykernel, with the agent's requests, plain pipes for output, and no TCP port."""

from __future__ import annotations

import io
import json
import logging
import os
import select
import sys
import threading
from typing import Any, Callable

from . import results, warm
from .machine import Machine, Request

# The debugger takes long to import, and nothing here could attach to it.
sys.modules["debugpy"] = None  # type: ignore[assignment]
try:
    import zmq
    from ipykernel import kernelapp
    from ipykernel.iostream import IOPubThread
    from ipykernel.ipkernel import IPythonKernel
    from traitlets.config import Config
finally:
    del sys.modules["debugpy"]

# How many published messages may wait for the agent.
BACKLOG = 16


class Pipe(io.FileIO):
    """Writes all that it is given, at once. It has no lock that a fork could leave held."""

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        while rest:
            try:
                rest = rest[os.write(self.fileno(), rest):]
            except BlockingIOError:  # a child process has changed the pipe's mode
                select.select([], [self], [])
        return size


class Stream(io.TextIOWrapper):
    """stdout or stderr, which a cell cannot close for the cells after it."""

    def __init__(self, fd: int) -> None:
        super().__init__(Pipe(fd, "w", closefd=False), encoding="utf-8", errors="backslashreplace", write_through=True)

    def close(self) -> None:
        self.flush()


class Publisher(IOPubThread):
    """Waits for a slow agent where ZeroMQ would drop messages. Forked children write to the
    pipes, so it needs no TCP port for their output."""

    def __init__(self, socket: Any, *args: Any, **kwargs: Any) -> None:
        socket.setsockopt(zmq.XPUB_NODROP, 1)
        super().__init__(socket, *args, **{**kwargs, "pipe": False})

    def catch_up(self) -> None:
        """Returns once all that has been published is on its way."""
        if self.thread.is_alive() and threading.current_thread() is not self.thread:
            sent = threading.Event()
            self.schedule(sent.set)
            sent.wait()


class Kernel(IPythonKernel):
    """Heeds the request in the metadata of each cell."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._machine = Machine()
        self._execute_sleep = 0  # it is for ipykernel's own streams
        self._results = results.Results(self.shell)

    async def execute_request(self, stream: Any, ident: Any, parent: Any) -> None:
        request: Request = parent["metadata"].get("roost", {})
        try:
            self._machine.begin(request)
        except Exception as error:
            print(f"roost: the kernel did not take all of the machine's settings: {error}", file=sys.stderr)
        self._results.begin()
        if request.get("warm"):
            warm.load(self.shell)
        try:
            await super().execute_request(stream, ident, parent)
        finally:
            self._machine.end()


class App(kernelapp.IPKernelApp):
    def init_iopub(self, context: Any) -> None:
        context.setsockopt(zmq.SNDHWM, BACKLOG)  # a socket that is bound no longer takes it
        super().init_iopub(context)
        del context.sockopts[zmq.SNDHWM]


def escaping(pack: Callable[[Any], bytes]) -> Callable[[Any], bytes]:
    """Lets text with half a surrogate pair be sent, such as a file's name in an error."""

    def packing(content: Any) -> bytes:
        try:
            return pack(content)
        except (UnicodeError, TypeError):
            return json.dumps(content, default=str).encode()

    return packing


def waiting(publish: Callable[..., None], publisher: Publisher) -> Callable[..., None]:
    """Slows a loop of displays down to the pace of the reader."""

    def publishing(*args: Any, **kwargs: Any) -> None:
        publish(*args, **kwargs)
        publisher.catch_up()

    return publishing


def end_cell() -> None:
    """Stands for exit(), which would end the kernel during some later cell."""
    raise SystemExit


def run(connection_file: str) -> None:
    for fd, name in ((1, "stdout"), (2, "stderr")):
        setattr(sys, name, Stream(fd))
        setattr(sys, f"__{name}__", getattr(sys, name))
    setattr(kernelapp, "IOPubThread", Publisher)
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.display_page = True
    app = App.instance(config=config, kernel_class=Kernel, outstream_class=None)
    sys.argv[1:] = ["-f", connection_file]
    app.initialize()
    app.log.setLevel(logging.CRITICAL)  # its stderr is the cells'
    app.session.pack = escaping(app.session.pack)
    app.shell.display_pub.publish = waiting(app.shell.display_pub.publish, app.iopub_thread)
    app.shell.ask_exit = end_cell
    sys.argv[1:] = []  # for argparse in a cell
    app.start()
