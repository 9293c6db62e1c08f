"""How long a sequence may be. A layout says it, and the encoder cuts to it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TokenLimits:
    whole: int | None
    prompt: int | None = None  # all before the first trained token
    answer: int | None = None  # the rest
    keeps_eos: bool = False  # a prompt or an answer that is cut still ends in its EOS
