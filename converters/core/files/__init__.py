"""Local files: their names, hashes, descriptors and YAML."""

import os

PathName = str | os.PathLike[str]
