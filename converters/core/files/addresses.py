"""Addresses such as obs://bucket/x, which would pass for the path of a local folder `obs:`."""

import os
import re

from converters.core.errors import MindshardError

# `Path` has already made one slash of two.
_ADDRESS = re.compile(r"(([a-z][a-z0-9+.-]+):/+(.*))", re.IGNORECASE | re.DOTALL)
_COPY = "Copy the files to or from a local folder yourself"
_REMEDIES = {
    "obs": f"{_COPY} (obsutil cp, or moxing.file.copy_parallel), or mount the bucket",
    "s3": f"{_COPY} (aws s3 sync), or mount the bucket",
    "http": "Download the file first. For a dataset on the Hugging Face hub, write hub:NAME",
    "hf": "For a dataset on the Hugging Face hub, write hub:NAME",
    "file": "Write the path alone",
}
_REMEDIES["https"] = _REMEDIES["http"]


def refuse_addresses(*names: object) -> None:
    """Looks at those of `names` that are texts or paths."""
    for name in names:
        text = os.fspath(name) if isinstance(name, str | os.PathLike) else ""
        if address := _ADDRESS.match(text.removeprefix("hub:")):
            whole, scheme, rest = address.groups()
            shown = whole if "://" in whole else f"{scheme}://{rest}"
            remedy = _REMEDIES.get(scheme.lower(), f"{_COPY}, or mount the storage")
            raise MindshardError(
                f"{shown}: is an address, and mindshard reads and writes only local paths. "
                f"{remedy}."
            )
