"""Where a template puts each answer, and which token ends it."""
