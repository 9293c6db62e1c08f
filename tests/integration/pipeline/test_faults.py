"""What a run leaves when it is killed, interrupted or starved, with real processes and signals."""

import os
import re
import resource

import pytest

from converters.core.errors import MindshardError
from tests.mindrecord.sets import mindspore_rows
from tests.support import SAMPLE, chat
from tools.kill_test import KillCase, Trial


def test_an_interrupted_flat_swap_fails_to_open_in_mindspore_too(tmp_path):
    trial = Trial(KillCase(flat=True, replacing=True), SAMPLE, tmp_path / "set")
    patterns = [r"remove .*1\.db", r"rename .*1\.new", r"rename .*1\.db\.new"]
    for pattern in patterns:
        trial.kill_at_step(next(n for n, s in enumerate(trial.steps) if re.search(pattern, s)))
        assert trial.judge() == "a set that does not open"
        with pytest.raises(RuntimeError):
            mindspore_rows(f"{trial.output}0")
    trial.repeat()


def test_mindspore_gets_the_descriptors_that_it_needs_or_a_message(converted):
    from converters.readers.mindspore import make_dataset

    folder = converted([chat("a", "b")] * 100, shards=100, seq_length=8).folder
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 64, hard))
    try:
        assert sum(1 for _ in make_dataset(folder, 1).create_tuple_iterator(num_epochs=1)) == 100
        with pytest.raises(MindshardError, match="Raise `ulimit -n`"):
            make_dataset(folder, 1, epochs=hard)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
