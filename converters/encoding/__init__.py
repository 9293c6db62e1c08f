"""Conversations to ids and labels."""
