"""What a job does in one step, read from its YAML: batching, averaging, optimiser, schedule."""
