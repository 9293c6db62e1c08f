"""Types, recipe, manifest and errors: what every other layer shares."""
