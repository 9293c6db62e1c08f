"""Hashes a file in a process of its own, while other processes are still writing its later parts.

That process runs this file as a script, so it imports only the standard library.
"""

import hashlib
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO


class HashFollower:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )

    def advance(self, end: int) -> None:
        """All bytes before `end` are written."""
        assert self._process.stdin
        self._process.stdin.write(b"%d\n" % end)

    def sha256(self) -> str:
        printed, _ = self._process.communicate()
        if self._process.returncode:
            raise OSError(f"{self._path} could not be read back for its hash")
        return printed.decode()

    def close(self) -> None:
        with self._process:
            self._process.kill()


def _sha256_in_steps(file: BinaryIO, ends: Iterable[int]) -> str:
    digest = hashlib.sha256()
    for end in ends:
        while missing := end - file.tell():
            if not (block := file.read(min(missing, 1 << 18))):
                raise EOFError
            digest.update(block)
    return digest.hexdigest()


if __name__ == "__main__":
    # Unbuffered, since a buffer would read on into bytes that are not written yet.
    with open(sys.argv[1], "rb", buffering=0) as followed:
        sys.stdout.write(_sha256_in_steps(followed, map(int, sys.stdin)))
