"""Real chat templates, judged by transformers."""
