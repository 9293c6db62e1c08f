"""Holds a MindFormers YAML against the rows that it would train on."""
