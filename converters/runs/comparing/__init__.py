"""`compare-logs`: whether two runs agree, and why not."""
