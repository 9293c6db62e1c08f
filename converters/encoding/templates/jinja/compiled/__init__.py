"""A Jinja template compiled, for one shape of dialogue, to literals and slots."""
