"""Starts the kernel: launch.py CONNECTION_FILE HOME."""

import importlib.util
import os
import sys

STATUS_LACKING = 78
SYSTEM_PYTHON = "/usr/bin/python3"


def main() -> None:
    # This package takes the place of its own directory, whose modules must not hide others.
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [os.path.dirname(here), *(entry for entry in sys.path if entry != here)]
    from roost_kernel import machine

    del sys.path[0]
    connection_file, home = sys.argv[1:]
    machine.share_packages(home)
    if importlib.util.find_spec("ipykernel") is None:
        if os.path.exists(SYSTEM_PYTHON) and sys.executable != SYSTEM_PYTHON:
            os.execv(SYSTEM_PYTHON, [SYSTEM_PYTHON, *sys.argv])
        advice = "use the image code-interpreter, or run: sudo apt-get install python3-ipykernel"
        print(f"this machine's Python has no ipykernel; {advice}", file=sys.stderr)
        sys.exit(STATUS_LACKING)
    from roost_kernel import app

    app.run(connection_file)


if __name__ == "__main__":
    main()
