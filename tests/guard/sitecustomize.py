"""Refuses to import a framework, a build tool or a cluster while a quick test runs.

plugin.py puts this folder on PYTHONPATH, so every Python that a test starts runs it too.
"""

import atexit
import gc
import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader

FRAMEWORKS = {"accelerate", "lightning", "mindformers", "mindspore", "torch", "transformers", "trl"}
REFUSED = FRAMEWORKS | {"build", "pip", "ray", "venv"}
# Set only during a quick test. It names a file, since a process may hide why it failed.
REFUSALS = "MINDSHARD_TEST_REFUSALS"


class RefusingLoader(SourceFileLoader):
    def get_code(self, name):
        with open(os.environ[REFUSALS], "a") as refusals:
            print(name, file=refusals)
        raise RuntimeError(f"A test that starts {name} belongs in tests/integration/.")


class Finder:
    """Lets a library be found, since asking where it lies costs nothing, but not be run."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in REFUSED or REFUSALS not in os.environ:
            return None
        spec = PathFinder.find_spec(name)
        if spec and spec.origin:
            spec.loader = RefusingLoader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder)

# By default, collecting garbage is a third of the time to import the libraries and to exit again.
gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
