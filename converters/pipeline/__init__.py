"""Encode, plan, write, publish."""
