"""The MindRecord file format. Nothing here knows about chat."""
