"""Prompt formats that a file in tokenizers/ declares."""
