"""Past these, input is refused at once. All lie far above real data."""

RECORD_BYTES = 64 << 20
SEQ_LENGTH = 1 << 20
