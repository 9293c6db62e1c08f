"""Kill conversions at seeded points. Check what each leaves, and what the same command then does.

    python -m tools.kill_test [--points 50] [--seed 0]

Half the kills come at a random moment, and half at a random step of publication. Needs Linux.
"""

import argparse
import json
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from multiprocessing.process import BaseProcess
from pathlib import Path

from converters import convert
from converters.core.errors import MindshardError
from converters.readers import open_shards
from tools import signalled_run

ROOT = Path(__file__).resolve().parent.parent
PUBLICATION = r"open .*/stage/.*manifest\.json"  # the last file to be staged
_PATIENCE_SECONDS = 120
_PRELOADED = [
    "converters.belle",
    "converters.cli.summary",
    "converters.pipeline.api",
    "loky",
    "tools.kill_test",
]

Files = dict[str, bytes]


def write_corpus(path: Path, size: int, seed: int = 0) -> Path:
    """About `size` bytes of conversations. An unused field makes them quick to encode."""
    generator, words = random.Random(seed), ["what", "is", "a", "shard", "你好", "数据", "why"]
    with path.open("w", encoding="utf-8") as file:
        while file.tell() < size:
            question, answer = (" ".join(generator.choices(words, k=k)) for k in (9, 14))
            turns = [{"from": "human", "value": question}, {"from": "gpt", "value": answer}]
            file.write(json.dumps({"id": "x" * 2800, "conversations": turns}) + "\n")
    return path


def visible_files(folder: Path) -> Files:
    """All but the hidden workspace, and the YAML, which names the folder."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    shown = (path for path in paths if path.parts[0][0] != "." and path.suffix != ".yaml")
    return {str(path): (folder / path).read_bytes() for path in shown}


def living_processes(session: int) -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, its_session = status.read_text().rpartition(")")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                found.append(int(status.parent.name))
    return found


@dataclass
class Started:
    process: BaseProcess
    pid: int
    log: Path


@contextmanager
def started(command: list[str], *fault: str) -> Iterator[Started]:
    """`fault` holds options of `tools.signalled_run`. The run has a session of its own.

    It is forked from a process that has done the imports, which take longer than a small job.
    """
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(_PRELOADED)
    with tempfile.NamedTemporaryFile() as log:
        arguments = [*fault, "--", *command]
        process = forks.Process(target=_run_alone, args=(arguments, dict(os.environ), log.name))
        process.start()
        assert process.pid
        try:
            yield Started(process, process.pid, Path(log.name))
        finally:
            process.kill()
            if living_processes(process.pid):
                os.killpg(process.pid, signal.SIGKILL)


def _run_alone(arguments: list[str], environment: dict[str, str], log: str) -> None:
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    with open(log, "ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    signalled_run.main(arguments)


def ended(job: Started) -> tuple[int, str]:
    """Its status and all that it printed, once no process of the run is left."""
    job.process.join(_PATIENCE_SECONDS)
    assert job.process.exitcode is not None, "the run does not end"
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while left := living_processes(job.pid):
        assert time.monotonic() < deadline, f"processes {left} were left behind"
        time.sleep(0.02)
    return job.process.exitcode, job.log.read_text("utf-8")


def run(command: list[str], *fault: str) -> tuple[int, str]:
    with started(command, *fault) as job:
        return ended(job)


@dataclass(frozen=True)
class KillCase:
    flat: bool
    replacing: bool
    exchange: bool = True


CASES = [
    KillCase(flat=False, replacing=True),
    KillCase(flat=True, replacing=True),
    KillCase(flat=False, replacing=True, exchange=False),
    KillCase(flat=False, replacing=False),
    KillCase(flat=True, replacing=False),
]


class Trial:
    """One job, its output before and after a clean run, and the means to kill it in between."""

    def __init__(self, case: KillCase, corpus: Path, folder: Path) -> None:
        self.case, self.folder = case, folder
        self.output = folder / ("x.mindrecord" if case.flat else "out")
        self.system = [] if case.exchange else ["--no-exchange"]
        if case.flat:
            job = ["belle", "--model_file=demo", "--file_partition=2", f"--input_glob={corpus}"]
            job.append(f"--output_file={self.output}")
        else:
            job = [
                "convert",
                str(corpus),
                "--tokenizer=demo",
                "--shards=2",
                f"--output={self.output}",
            ]
        self.command = [*job, "--seq-length=128", "--workers=2"]
        self.command += ["--overwrite"] * case.replacing
        self.old = self.reset()
        with started(self.command, *self.system, "--list", "--after", PUBLICATION) as clean:
            start = time.monotonic()
            status, printed = ended(clean)
        self.seconds = time.monotonic() - start
        assert status == 0, printed
        self.steps = [line for line in printed.splitlines() if line.startswith("change:")]
        self.new = visible_files(folder)

    def reset(self) -> Files:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        if self.case.replacing:
            earlier, flat = ROOT / "examples/chat_zh.jsonl", self.case.flat
            convert(
                earlier, output=self.output, flat=flat, tokenizer="demo", seq_length=64, shards=3
            )
            (self.folder if self.case.flat else self.output).joinpath("notes").write_text("mine")
        return visible_files(self.folder)

    def kill_at_step(self, step: int) -> None:
        self.reset()
        fault = ["--signal", "KILL", "--after", PUBLICATION, "--skip", str(step)]
        status, printed = run(self.command, *self.system, *fault)
        assert status == -signal.SIGKILL, printed

    def kill_after(self, seconds: float) -> None:
        self.reset()
        with started(self.command, *self.system) as job:
            time.sleep(seconds)
            job.process.kill()
            ended(job)

    def judge(self) -> str:
        """What the kill left. Raises if that breaks a promise."""
        found = visible_files(self.folder)
        if found in (self.old, self.new):
            return "the old state" if found == self.old else "the new set"
        if not self.case.flat:
            assert not self.case.exchange and not self.output.exists(), sorted(found)
            return "the old set, put aside"
        assert found.items() <= self.old.items() or found.items() <= self.new.items(), "a mix"
        for path in [self.output, *self.folder.glob("x.mindrecord?")]:
            with suppress(MindshardError):
                open_shards(path)
                raise AssertionError(f"{path} opens, though its set is not whole")
        return "a set that does not open"

    def repeat(self) -> None:
        was_done = visible_files(self.folder) == self.new
        status, printed = run(self.command, *self.system)
        assert status == 0 or (was_done and "already exists" in printed), printed
        assert visible_files(self.folder) == self.new, "the bytes are not those of a clean run"
        assert not list(self.folder.glob(".*")), "the workspace was left behind"


def kill_at_seeded_points(folder: Path, points: int, seed: int) -> Iterator[str]:
    """Yields a line for each point that passed."""
    generator, corpus = random.Random(seed), write_corpus(folder / "in.jsonl", 5 << 20)
    trials = [Trial(case, corpus, folder / f"case{n}") for n, case in enumerate(CASES[:points])]
    for number, trial in enumerate(islice(cycle(trials), points)):
        if number % 2:
            step = generator.randrange(_steps_that_matter(trial.steps))
            where = f"before {trial.steps[step].replace(str(trial.folder) + '/', '')[8:]}"
            trial.kill_at_step(step)
        else:
            share = generator.random()
            where = f"at {share:.0%} of its time"
            trial.kill_after(share * trial.seconds)
        left = trial.judge()
        trial.repeat()
        yield f"{trial.case}, killed {where}: left {left}"


def _steps_that_matter(steps: list[str]) -> int:
    """Through the last rename or exchange, and a little of the cleaning up."""
    last = max(number for number, step in enumerate(steps) if "rename" in step)
    return min(len(steps), last + 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for line in kill_at_seeded_points(Path(folder).resolve(), options.points, options.seed):
            print(line, flush=True)
    print(f"All {options.points} points passed: each rerun gave the bytes of a clean run.")


if __name__ == "__main__":
    main()
