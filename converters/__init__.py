"""Chat data to MindRecord shards that MindSpore and PyTorch read identically."""
