"""Gathers the chunks' reports in input order. This is the one place that counts records."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from converters.core.errors import MindshardError
from converters.core.manifest import Counts
from converters.pipeline import spool
from converters.pipeline.encode import MALFORMED


@dataclass
class Samples:
    """Every kept sample, in input order."""

    table: NDArray[np.void]  # of spool.SAMPLE, with `record` counted in the file, from 1
    chunk: NDArray[np.int32]
    offset: NDArray[np.int64]  # in the chunk's spool file
    chunk_paths: list[str]
    chunk_files: NDArray[np.int32]

    @property
    def files(self) -> NDArray[np.int32]:
        return self.chunk_files[self.chunk]


class Tally:
    def __init__(
        self, names: list[str], rejects: BinaryIO, skip_bad: bool, vocab_size: int
    ) -> None:
        self._names, self._rejects, self._skip_bad = names, rejects, skip_bad
        self._records_in_file = [0] * len(names)
        self._tables: list[NDArray[np.void]] = []
        self._offsets: list[NDArray[np.int64]] = []
        self._paths: list[str] = []
        self._files: list[int] = []
        self._seen = np.zeros((vocab_size + 7) // 8, np.uint8)
        self._dropped, self._notes = Counter[str](), Counter[str]()
        self._kept = self._cut = self._tokens_cut = 0
        self.tokens = self.unknown_tokens = 0
        self.first_reject = ""

    def add(self, file: int, path: Path) -> None:
        report, start = spool.read_report(path)
        first = self._records_in_file[file] + 1
        for reject in report.rejects:
            self._reject(file, first + reject.record, reject.line, reject.reason, reject.detail)
        table = np.frombuffer(report.samples, spool.SAMPLE).copy()
        table["record"] += first
        sizes = table["length"].astype(np.int64) * spool.PAIR_BYTES
        self._tables.append(table)
        self._offsets.append(start + sizes.cumsum() - sizes)
        self._paths.append(str(path))
        self._files.append(file)
        self._records_in_file[file] += report.records
        self._seen |= np.frombuffer(report.seen_ids, np.uint8)
        self._notes.update(report.notes)
        self._kept += len(table)
        self._cut += report.cut
        self._tokens_cut += report.tokens_cut
        self.tokens += int(table["length"].sum())
        self.unknown_tokens += report.unknown_tokens

    def _reject(self, file: int, record: int, line: int | None, reason: str, detail: str) -> None:
        name = self._names[file]
        place = f"{name}, {f'line {line}, ' if line else ''}record {record}"
        if reason == MALFORMED and not self._skip_bad:
            raise MindshardError(f"{place}: {detail}. To go on without such records: --skip-bad.")
        self.first_reject = self.first_reject or f"{place}: {detail}"
        self._dropped[reason] += 1
        entry = {"file": name, "record": record, "line": line, "reason": reason, "detail": detail}
        self._rejects.write(msgspec.json.encode(entry) + b"\n")

    def samples(self) -> Samples:
        if not self._kept:
            dropped = ", ".join(f"{count:,} {reason}" for reason, count in self._dropped.items())
            raise MindshardError(
                f"No rows to write: every record was dropped ({dropped}). "
                f"The first: {self.first_reject}."
                if dropped
                else f"No rows to write: there are no records in {', '.join(self._names[:5])}."
            )
        counts = [len(table) for table in self._tables]
        samples = Samples(
            np.concatenate(self._tables),
            np.arange(len(counts), dtype=np.int32).repeat(counts),
            np.concatenate(self._offsets),
            self._paths,
            np.array(self._files, np.int32),
        )
        self._tables, self._offsets = [], []
        return samples

    @property
    def seen_ids(self) -> NDArray[np.bool_]:
        return np.unpackbits(self._seen).astype(np.bool_)

    def counts(self) -> Counts:
        return Counts(
            read=self._kept + self._dropped.total(),
            kept=self._kept,
            dropped=dict(sorted(self._dropped.items())),
            notes=dict(sorted(self._notes.items())),
            cut=self._cut,
            tokens_cut=self._tokens_cut,
        )
