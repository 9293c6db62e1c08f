"""Checks and views of finished shards."""
