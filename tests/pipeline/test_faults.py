"""What a run leaves when it is killed, interrupted or starved, with real processes and signals."""

import os
import re
import shutil
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from converters import convert
from converters.core.errors import MindshardError
from tests.mindrecord.sets import cut, flip
from tests.support import DEMO_MODEL, SAMPLE, chat, mindshard, python, tree, write_jsonl
from tools import kill_test
from tools.kill_test import KillCase, Trial, ended, run, started, visible_files

pytestmark = pytest.mark.long

FOURTH_CHUNK = r"--after=rename .*-3\.chunk"


@dataclass
class Job:
    """Five chunks, which are to replace a small old set."""

    folder: Path
    corpus: Path
    tokenizer: Path
    seq_length: int = 128

    def __post_init__(self):
        self.output, self.spool = self.folder / "out", self.folder / ".out.mindshard/spool"
        convert(SAMPLE, output=self.output, tokenizer="demo", seq_length=32)
        self.old = visible_files(self.folder)

    def command(self, workers=2):
        files = [str(self.corpus), f"--tokenizer={self.tokenizer}", f"--output={self.output}"]
        settings = [f"--seq-length={self.seq_length}", "--shards=3", f"--workers={workers}"]
        return ["convert", *files, *settings, "--overwrite"]

    def clean_run(self):
        output = self.folder.with_name("clean")
        settings = {"tokenizer": self.tokenizer, "seq_length": self.seq_length, "shards": 3}
        convert(self.corpus, output=output, workers=1, **settings)
        return tree(output)

    def finish(self):
        """Runs the command again, and returns how many chunks it did not encode anew."""
        status, printed = run(self.command(), "--list", "--after=chunk")
        assert status == 0, printed
        assert tree(self.output) == self.clean_run()
        assert list(self.folder.iterdir()) == [self.output]
        return 5 - len(re.findall(r"os\.rename .*?\.chunk", printed))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return kill_test.write_corpus(tmp_path_factory.mktemp("corpus") / "in.jsonl", 4_700_000)


@pytest.fixture
def job(tmp_path, corpus):
    tokenizer = shutil.copytree(DEMO_MODEL.parent, tmp_path / "tokenizer")
    return Job(tmp_path / "work", Path(shutil.copy(corpus, tmp_path)), tokenizer)


@pytest.fixture
def killed(job):
    assert run(job.command(workers=1), "--signal=KILL", FOURTH_CHUNK)[0] == -signal.SIGKILL
    assert len(list(job.spool.glob("*.chunk"))) == 3
    return job


def test_the_bytes_do_not_depend_on_the_workers(job):
    expected = job.clean_run()
    for workers in (2, 7):
        assert mindshard(*job.command(workers)).returncode == 0
        assert tree(job.output) == expected
    # This process has threads, so its workers start afresh instead of forking.
    settings = {"tokenizer": job.tokenizer, "seq_length": 128, "shards": 3}
    convert(job.corpus, output=job.output, workers=2, overwrite=True, **settings)
    assert tree(job.output) == expected


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (["--signal=KILL", "--to=main", FOURTH_CHUNK], -signal.SIGKILL, ""),
        (["--signal=INT", "--to=group", FOURTH_CHUNK], 130, "Interrupted."),
        (["--signal=KILL", "--to=self", FOURTH_CHUNK], 2, "A worker process died"),
        (["--signal=KILL", "--to=self", r"--after=open .*/stage/.*\.db"], 2, "process died"),
    ],
    ids=["kill", "ctrl-c", "worker dies encoding", "worker dies writing"],
)
def test_after_a_fault_the_old_set_stands_and_the_command_resumes(job, fault, status, message):
    found, printed = run(job.command(), *fault)
    assert found == status and message in printed and "Traceback" not in printed, printed
    assert visible_files(job.folder) == job.old
    assert job.finish() >= 2


@pytest.mark.parametrize(("limit", "resumed"), [(60_000, 0), (400_000, 5)])
def test_a_write_that_fails_as_on_a_full_disk(job, limit, resumed):
    job.seq_length = 512
    status, printed = run(job.command(), "--cap", "FSIZE", str(limit))
    assert status == 2 and "File too large" in printed and "Traceback" not in printed
    assert visible_files(job.folder) == job.old
    assert job.finish() == resumed


def test_damaged_chunks_are_encoded_again(killed):
    first, second, _ = sorted(killed.spool.glob("*.chunk"))
    flip(first, 0)
    cut(second, -8)
    assert killed.finish() == 1


def test_a_changed_input_is_noticed_though_its_size_and_time_are_the_same(killed):
    before = killed.corpus.stat()
    killed.corpus.write_bytes(killed.corpus.read_bytes().replace(b"what", b"that", 1))
    os.utime(killed.corpus, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert killed.finish() == 0


def test_a_changed_tokenizer_is_noticed(killed):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    path = killed.tokenizer / "tokenizer.model"
    model = ModelProto.FromString(path.read_bytes())
    model.pieces[-1].piece, model.pieces[-2].piece = model.pieces[-2].piece, model.pieces[-1].piece
    path.write_bytes(model.SerializeToString())
    assert killed.finish() == 0


def test_a_changed_setting_is_noticed(killed):
    killed.seq_length = 48
    assert killed.finish() == 0


def test_two_runs_to_one_output_exclude_each_other(job, monkeypatch):
    monkeypatch.setattr("converters.pipeline.publish.workspace._PATIENCE_SECONDS", 0.2)
    with started(job.command(workers=1), "--signal=STOP", FOURTH_CHUNK) as first:
        while psutil.Process(first.pid).status() != psutil.STATUS_STOPPED:  # raises if it ends
            time.sleep(0.01)
        with pytest.raises(MindshardError, match="Another run is writing"):
            convert(SAMPLE, output=job.output, tokenizer="demo", overwrite=True)
        os.kill(first.pid, signal.SIGCONT)
        assert ended(first)[0] == 0
    assert tree(job.output) == job.clean_run()


BETWEEN_RENAMES = ["--no-exchange", r"--after=rename .*/stage "]


@pytest.mark.parametrize("folder_made_again", [False, True])
def test_without_an_exchange_the_next_run_restores_the_old_set(job, folder_made_again):
    assert run(job.command(), "--signal=KILL", *BETWEEN_RENAMES)[0] == -signal.SIGKILL
    assert not job.output.exists()
    if folder_made_again:  # by the `mkdir -p` of a job script
        job.output.mkdir()
    with pytest.raises(MindshardError, match="already exists"):
        convert(SAMPLE, output=job.output, tokenizer="demo")
    assert visible_files(job.folder) == job.old


def test_without_an_exchange_ctrl_c_restores_the_old_set_at_once(job):
    assert run(job.command(), "--signal=INT", *BETWEEN_RENAMES)[0] == 130
    assert visible_files(job.folder) == job.old


def test_ctrl_c_in_a_flat_swap_finishes_it(tmp_path):
    trial = Trial(KillCase(flat=True, replacing=True), SAMPLE, tmp_path / "set")
    trial.reset()
    assert run(trial.command, "--signal=INT", r"--after=rename .*1\.new")[0] == 130
    assert visible_files(trial.folder) == trial.new


def test_a_run_that_died_after_publishing_can_be_repeated_once(tmp_path):
    command = ["convert", str(SAMPLE), "--tokenizer=demo", f"--output={tmp_path / 'out'}"]
    assert run(command, "--signal=KILL", r"--after=remove .*\.chunk")[0] == -signal.SIGKILL
    published = visible_files(tmp_path)
    convert(SAMPLE, output=tmp_path / "out", tokenizer="demo")
    assert visible_files(tmp_path) == published
    with pytest.raises(MindshardError, match="already exists"):
        convert(SAMPLE, output=tmp_path / "out", tokenizer="demo")


def test_the_kill_tool_passes_a_few_points():
    result = python("-m", "tools.kill_test", "--points=2", "--seed=1")
    assert result.returncode == 0 and result.stdout.count(", killed ") == 2, result.stderr


def test_no_worker_outlives_its_parent_in_a_regular_expression(tmp_path):
    data = write_jsonl(tmp_path / "in.jsonl", [{"text": "a" * 99}])
    command = ["convert", str(data), "--tokenizer=demo", f"--output={tmp_path / 'out'}"]
    with started([*command, "--workers=2", "--filter=text matches (a+)+b"]) as parent:
        workers = psutil.Process(parent.pid).children
        while not any(worker.cpu_times().user > 0.3 for worker in workers()):
            assert parent.process.is_alive()
            time.sleep(0.02)
        parent.process.terminate()
        assert ended(parent)[0] == -signal.SIGTERM  # which also waits for the workers to go
    convert(data, output=tmp_path / "out", tokenizer="demo")


WITH_64_DESCRIPTORS = """
import resource, sys
from converters import convert
from converters.checks.verify import verify
from converters.pipeline.reshard import reshard
from converters.readers import open_shards

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
convert(sys.argv[1], output="a", tokenizer="demo", seq_length=8, shards=100, workers=1)
reshard("a", "b", shards=1)
sets = [open_shards(name) for name in "aaab"]
print([sum(1 for row in rows) for rows in sets], verify("a").faults)
"""


def test_more_shards_and_chunks_than_descriptors(tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(100):
        write_jsonl(tmp_path / f"data/{number}.jsonl", [chat("a", "b")])
    result = python("-c", WITH_64_DESCRIPTORS, "data", cwd=tmp_path)
    assert result.stdout == "[100, 100, 100, 100] []\n", result.stderr


def test_an_input_that_is_rewritten_during_the_run_is_refused(tmp_path):
    data = write_jsonl(tmp_path / "in.jsonl", [chat("q", "old")])
    before = data.stat()

    def rewrite(record, split):
        write_jsonl(data, [chat("q", "new")])
        os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
        return record

    with pytest.raises(MindshardError, match=r"in\.jsonl: changed while it was being read"):
        convert([SAMPLE, data], output=tmp_path / "out", tokenizer="demo", transform=rewrite)
