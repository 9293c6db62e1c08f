"""What our HTML pages share: their style, and that users' text stays text."""

from importlib.resources import files

import jinja2

from converters.core.version import VERSION
from converters.core.wording import printable


def page_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    style = files("converters.preview").joinpath("report.css").read_text("utf-8")
    environment.globals.update(style=style, version=VERSION)
    return environment
