"""A MindFormers job, step by step, on a PyTorch model."""
