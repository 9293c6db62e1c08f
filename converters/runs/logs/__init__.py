"""Reads the logs of trainers, and replays."""
