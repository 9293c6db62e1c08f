"""Scripts that run from a checkout."""
