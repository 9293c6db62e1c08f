"""Run a mindshard command, and signal it just before a chosen change to the file system.

    python -m tools.signalled_run --signal KILL --after 'rename.*ready' --skip 3 -- convert ...

A timer almost never lands inside publication. Python's audit events let us aim there.
"""

import argparse
import os
import re
import resource
import signal
import sys
from collections.abc import Callable
from typing import Any

_CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.chmod"}


def on_each_change(act: Callable[[str], None]) -> None:
    """Forked workers inherit this, and count on their own."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_exchange = event == "ctypes.dlsym" and arguments[1] == "renameat2"
        if is_write or is_exchange or event in _CHANGES:
            text = f"{event} {arguments[0]} {arguments[1]}"
            if "__pycache__" not in text:
                act(text)

    sys.addaudithook(hook)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signal", help="KILL, INT, STOP, ...")
    parser.add_argument("--list", action="store_true", help="print the counted changes")
    parser.add_argument("--to", choices=["main", "self", "group"], default="main")
    parser.add_argument("--after", default="", help="count from the first change that matches")
    parser.add_argument("--skip", type=int, default=0, help="changes to let pass, from there")
    parser.add_argument("--no-exchange", action="store_true", help="as on NFS")
    parser.add_argument("--cap", nargs=2, metavar=("AS|FSIZE", "BYTES"), help="a resource limit")
    parser.add_argument("command", nargs="+", help="a mindshard command, or belle, and its options")
    options = parser.parse_args(argv)

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the commands do, so that the workers fork
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    from converters import belle
    from converters.cli.main import main as mindshard
    from converters.pipeline.publish import folder

    if options.cap:
        kind, most = options.cap
        resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (int(most), int(most)))
    if options.no_exchange:
        folder.exchange = lambda first, second: False
    parent, passed = os.getpid(), -1

    def act(change: str) -> None:
        nonlocal passed
        if passed >= 0 or re.search(options.after, change):
            passed += 1
            if options.list:
                print("change:", change, flush=True)
            if options.signal and passed == options.skip:
                target = {"main": parent, "self": os.getpid(), "group": -parent}[options.to]
                os.kill(target, signal.Signals[f"SIG{options.signal}"])

    on_each_change(act)
    name, *arguments = options.command
    belle.main(arguments) if name == "belle" else mindshard(options.command)


if __name__ == "__main__":
    main()
