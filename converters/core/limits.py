"""Past these, input is refused at once. All lie far above real data."""

RECORD_BYTES = 64 << 20
SEQ_LENGTH = 1 << 20
SHARDS = 4096  # the longest file list that every MindSpore release reads
