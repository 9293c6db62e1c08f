"""A model's own chat template."""
