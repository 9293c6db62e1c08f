"""Prints the processor time of each stage of a conversion, which runs in this one process.

    python -m tools.benchmark.stages INPUT --tokenizer ... --output ...

A stage's time leaves out that of the stages within it.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from converters.pipeline.executors.base import ONE_THREAD_EACH

_VOCABULARIES = "converters.encoding.vocabularies"
_SPOOLING = "Spooling and freeing a chunk"
STAGES = {
    "converters.pipeline.conversion.Conversion.__init__": "Other start-up",
    f"{_VOCABULARIES}.tokenizer_json.load_fastokens": "Loading fastokens",
    f"{_VOCABULARIES}.tokenizer_json.load_reference": "Loading tokenizers",
    "converters.sources.containers.extents.JsonExtent.read": "Reading and parsing JSON",
    "converters.sources.containers.chunks.parse_json": "Reading and parsing JSON",
    "converters.pipeline.encode.chunk.TokenizedChunk.__init__": "Forms and conservation",
    "converters.pipeline.encode.chunk.TokenizedChunk.stream": "Rendering, soundness and cuts",
    "converters.encoding.spans.SpanEncoder.encode": "Spans to ids and labels",
    "sentencepiece.SentencePieceProcessor.encode": "SentencePiece",
    f"{_VOCABULARIES}.fast_encoder.FastEncoder.encode": "fastokens",
    f"{_VOCABULARIES}.reference_encoder.ReferenceEncoder.encode": "tokenizers",
    "converters.pipeline.encode.task.EncodeTask.__call__": _SPOOLING,
    "converters.pipeline.write.stage.SplitWriter.write": "Writing and hashing shards",
}


class Clock:
    def __init__(self, first: str) -> None:
        self.seconds = defaultdict[str, float](float)
        self._stage, self._since = first, 0.0

    def switch(self, stage: str) -> str:
        """Returns the stage that has run until now."""
        before, now = self._stage, time.process_time()
        self.seconds[before] += now - self._since
        self._stage, self._since = stage, now
        return before

    def timed(self, function: Callable[..., Any], stage: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            outer = self.switch(stage)
            try:
                return function(*arguments, **options)
            finally:
                self.switch(outer)

        return call


def main(*arguments: str) -> None:
    os.environ.update(ONE_THREAD_EACH)
    from converters.cli.main import main as mindshard
    from converters.pipeline.encode.chunk import TokenizedChunk

    clock = Clock("Other start-up")
    for target, stage in STAGES.items():
        patch(target, clock.timed(resolve_name(target), stage)).start()
    stream = TokenizedChunk.stream
    patch.object(
        TokenizedChunk,
        "stream",
        lambda chunk, limits, write: stream(chunk, limits, clock.timed(write, _SPOOLING)),
    ).start()
    clock.switch("Hashing the input, planning and the rest")
    mindshard(["convert", *arguments, "--workers", "1"], standalone_mode=False)
    clock.switch("")
    total = sum(clock.seconds.values())
    for stage, seconds in clock.seconds.items():
        print(f"| {stage} | {seconds:.2f} s | {seconds / total:.0%} |")
    print(f"| All | {total:.2f} s | |")


if __name__ == "__main__":
    main(*sys.argv[1:])
