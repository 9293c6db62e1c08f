"""Speed and memory, as ratios to other tools."""
