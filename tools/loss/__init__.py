"""Losses of the same rows in MindFormers and in transformers."""
