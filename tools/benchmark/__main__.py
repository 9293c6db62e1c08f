"""Measures mindshard against its rivals, as whole processes in one run, and prints the ratios.

    python -m tools.benchmark --assets FOLDER [--only read,qwen,... | --against CHECKOUT]

FOLDER holds `corpora/` (real sentences), and in `tokenizers/`: baichuan2, qwen2.5 and qwen3.
Sides take turns, and the median of each is used. Run nothing else meanwhile.
"""

import argparse
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from tools.benchmark import replay_sides, sides
from tools.benchmark.bench import CONVERSATIONS, ROOT, Bench, Command, report, side


def used_megabytes(folder: Path) -> float:
    return sum(path.stat().st_blocks for path in folder.rglob("*.mindrecord")) * 512 / 1e6


def against_sentencepiece(bench: Bench) -> None:
    runs = bench.race(
        lines=bench.convert("lines", bench.corpus(), 512),
        array=bench.convert("array", bench.corpus(suffix=".json"), 512),
        alone=side("sentencepiece", bench.prepared("messages"), bench.baichuan),
    )
    alone = runs["alone"]
    report("JSON Lines at 512 / SentencePiece alone", runs["lines"].seconds, alone.seconds)
    report("Indented array at 512 / SentencePiece alone", runs["array"].seconds, alone.seconds)
    report("JSON Lines at 512 / just the encode call", runs["lines"].seconds, alone.reported)


def against_datasets(bench: Bench) -> None:
    for length in (512, 4096):
        corpus, rival = bench.corpus(), bench.work / "rival"
        runs = bench.race(
            ours=bench.convert("ours", corpus, length),
            rival=side("datasets_map", corpus, bench.baichuan, rival, length),
        )
        ours, theirs = runs["ours"], runs["rival"]
        bench.run(side("assert_same_rows", bench.work / "ours", rival / "rival.mindrecord"))
        report(f"datasets.map and FileWriter / ours, at {length}", theirs.seconds, ours.seconds)
        report(f"Peak memory at {length}, ours / theirs", ours.megabytes, theirs.megabytes, "MB")
        sizes = used_megabytes(bench.work / "ours"), used_megabytes(rival)
        report(f"Data files at {length}, ours / FileWriter's", *sizes, "MB")


def reading(bench: Bench) -> None:
    for length in (512, 4096):
        for writer in ("builtin", "mindspore"):
            shards = bench.work / "shards"
            shutil.rmtree(shards, ignore_errors=True)
            bench.run([*bench.convert("shards", bench.corpus(), length), "--writer", writer])
            runs = bench.race(
                ours=side("read_torch", shards), theirs=side("read_mindspore", shards)
            )
            ours, theirs = (CONVERSATIONS / runs[name].reported / 1000 for name in runs)
            whose = "our" if writer == "builtin" else "FileWriter's"
            report(
                f"Reading {whose} shards at {length}, ours / MindDataset", ours, theirs, "k rows/s"
            )


def against_tokenizers(bench: Bench) -> None:
    runs = bench.race(
        ours=bench.job("Qwen3, packed, 4096", "ours", bench.corpus()),
        alone=side("tokenizers", bench.prepared("messages"), bench.qwen3),
        trl=side("trl_way", bench.corpus(), bench.qwen3, bench.work / "trl", 4096),
    )
    ours, alone = runs["ours"], runs["alone"]
    report("Qwen3, packed at 4096 / just the encode calls", ours.seconds, alone.reported)
    report("TRL's way / ours", runs["trl"].reported, ours.seconds)
    report("Peak memory, ours / TRL's", ours.megabytes, runs["trl"].megabytes, "MB")


def parents_share(bench: Bench) -> None:
    runs = bench.race(
        **{
            name: side("parents_share", *bench.convert(name, bench.corpus(suffix=suffix), 512)[1:])
            for name, suffix in (("lines", ".jsonl"), ("array", ".json"))
        }
    )
    for name, run in runs.items():
        report(f"The parent's processor time / all of it, for {name}", run.reported, 100, "%")


def _projection(bench: Bench, job: str, corpus: Path, extents: bool = True) -> dict[str, float]:
    tool = ["tools.benchmark.projection"] if extents else side("projection_without_extents")
    result, arguments = bench.work / "projection.json", bench.job(job, "projected", corpus)[2:]
    bench.run([*tool, result, *arguments], cores=1)
    shutil.rmtree(bench.work / "projected")
    figures: dict[str, float] = json.loads(result.read_bytes())
    return figures


def projecting(bench: Bench) -> None:
    for job in bench.jobs:
        figures = _projection(bench, job, bench.corpus(10 * CONVERSATIONS))
        report(
            f"{job}, a million: all processor time / serial", figures["total"], figures["serial"]
        )
        for cores in ("16", "64", "192"):
            report(f"{job}: one core / {cores}, PROJECTED", figures["total"], figures[cores])


def checking_the_projection(bench: Bench) -> None:
    for job in bench.jobs:
        figures, seconds = _projection(bench, job, bench.corpus()), []
        for cores in (1, 2):
            seconds.append(bench.run(bench.job(job, "measured", bench.corpus()), cores).seconds)
            shutil.rmtree(bench.work / "measured")
        report(f"{job}, 100,000: one core / two, PROJECTED", figures["total"], figures["2"])
        report(f"{job}, 100,000: one core / two, measured", seconds[0], seconds[1])


def scaling(bench: Bench) -> None:
    runs = bench.race(
        large=bench.convert("large", bench.corpus(10 * CONVERSATIONS), 512),
        small=bench.convert("small", bench.corpus(), 512),
        plan=side("plan", bench.work / "small", 35 * CONVERSATIONS, "best-fit"),
        balanced=side("plan", bench.work / "small", 35 * CONVERSATIONS, "balanced"),
    )
    large, small = runs["large"], runs["small"]
    report("A million conversations / 100,000", large.seconds, small.seconds)
    report("Peak memory of those", large.megabytes, small.megabytes, "MB")
    opening = bench.run(side("open_rows", bench.work / "large")).reported
    report("Peak memory to open the million / an index row of 8 integers", opening, 64, "B a row")
    encoding = bench.run(side("sentencepiece", bench.prepared("messages"), bench.baichuan)).reported
    report("Packing 3.5 million / 35 encode calls", runs["plan"].reported, 35 * encoding)
    report("The same with --pack balanced", runs["balanced"].reported, 35 * encoding)


def near_duplicates(bench: Bench) -> None:
    copies = bench.work / "copies.jsonl"
    with bench.corpus().open("rb") as lines:
        copies.write_bytes(next(lines) * CONVERSATIONS)
    corpora = {"near": bench.corpus(), "large": bench.corpus(10 * CONVERSATIONS), "copies": copies}
    runs = bench.race(
        plain=bench.convert("plain", bench.corpus(), 512),
        plain_copies=bench.convert("plain_copies", copies, 512),
        **{
            name: [*bench.convert(name, path, 512), "--dedup-near"]
            for name, path in corpora.items()
        },
    )
    near, large = runs["near"], runs["large"]
    report("With --dedup-near / without", near.seconds, runs["plain"].seconds)
    report("A million conversations / 100,000, with it", large.seconds, near.seconds)
    report("Peak memory of those", large.megabytes, near.megabytes, "MB")
    seconds = runs["copies"].seconds, runs["plain_copies"].seconds
    report("100,000 copies of one conversation, with it / without", *seconds)


def shortcuts(bench: Bench) -> None:
    """Each of these stays in the code only while it saves a tenth of a job."""
    job, shards = "Baichuan2, aligned, 512", bench.work / "shards"
    shutil.rmtree(shards, ignore_errors=True)
    bench.run(bench.job(job, "shards", bench.corpus()))
    runs = bench.race(
        kept=side("read_torch", shards),
        returned=side("read_torch_returning_memory", shards),
        unmapped=side("read_torch_unmapped", shards),
    )
    seconds = runs["kept"].reported, runs["returned"].reported
    report("An epoch at 512, freed memory kept / returned", *seconds)
    report("The same, files mapped / read row by row", seconds[0], runs["unmapped"].reported)
    array = bench.corpus(3 * CONVERSATIONS, ".json")
    shared, alone = (_projection(bench, job, array, extents) for extents in (True, False))
    for cores in ("2", "16", "64"):
        title = f"An array of 300,000 on {cores} cores, with extents / without, PROJECTED"
        report(title, shared[cores], alone[cores])


def ordering(bench: Bench) -> None:
    runs = bench.race(ours=side("order", 10**7), plain=side("numpy_order", 10**7))
    ours, plain = runs["ours"].reported, runs["plain"].reported
    report("MindSpore's order for 10 million rows / NumPy's own shuffle", ours, plain)


def replaying(bench: Bench) -> None:
    """Documents are the hard case: no padding to skip, and every token needs its logits."""
    (config := bench.work / "job.yaml").write_text(replay_sides.JOB)
    (documents := bench.work / "documents.jsonl").write_text(replay_sides.documents(bench.corpus()))
    for name, data in (("dialogues", bench.corpus()), ("documents", documents)):
        folder, options = bench.work / "replayed", ["--limit", 100, "--train-config", config]
        shutil.rmtree(folder, ignore_errors=True)
        bench.run(
            bench.convert(folder.name, data, 512, "--tokenizer", replay_sides.MODEL, *options)
        )
        module = replay_sides.__name__
        runs = bench.race(ours=[module, "ours", folder], plain=[module, "plain", folder])
        seconds = runs["ours"].reported, runs["plain"].reported
        report(f"Four steps on {name}, replay / a plain loop", *seconds)
        report("Peak memory of those", runs["ours"].megabytes, runs["plain"].megabytes, "MB")


def against_checkout(bench: Bench, other: Path) -> None:
    """The machine's speed drifts, so each run is held against the one next to it."""

    def middle_pair(command: Command, figure: str = "processor") -> tuple[float, float]:
        def run(checkout: Path) -> float:
            shutil.rmtree(bench.work / "out", ignore_errors=True)
            return float(getattr(bench.run(command, checkout=checkout), figure))

        pairs = [(run(ROOT), run(other)) for _ in range(bench.repeats)]
        return sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]

    for job in bench.jobs:
        whole, first = (bench.job(job, "out", bench.corpus(n)) for n in (CONVERSATIONS, 1))
        report(f"{job}: processor time, here / there", *middle_pair(whole))
        first += ["--encoder", "fast"] * job.startswith("Qwen")  # as for a large input
        report(f"{job}: the same for one conversation", *middle_pair(first))
    for length in (512, 4096):
        shutil.rmtree(shards := bench.work / "shards", ignore_errors=True)
        bench.run(bench.convert("shards", bench.corpus(), length), checkout=other)
        epoch = [Path(sides.__file__), "read_torch", shards, "process_time"]
        report(
            f"An epoch at {length}: processor time, here / there", *middle_pair(epoch, "reported")
        )


PARTS: dict[str, Callable[[Bench], None]] = {
    "sentencepiece": against_sentencepiece,
    "datasets": against_datasets,
    "read": reading,
    "qwen": against_tokenizers,
    "scale": scaling,
    "near": near_duplicates,
    "parent": parents_share,
    "project": projecting,
    "check": checking_the_projection,
    "order": ordering,
    "replay": replaying,
    "shortcuts": shortcuts,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    assets = os.environ.get("MINDSHARD_ASSETS")
    parser.add_argument("--assets", type=Path, default=assets, required=not assets)
    parser.add_argument("--only", default=",".join(PARTS), help="default: %(default)s")
    parser.add_argument("--against", type=Path, help="only compare with this other checkout")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=Path, help="keep the corpus and outputs (40 GB) here")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the rivals' modules are compiled too
    with tempfile.TemporaryDirectory() as scratch:
        work = (arguments.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        bench = Bench(arguments.assets.resolve(), work, arguments.repeats)
        size, cores = bench.corpus().stat().st_size / 1e6, len(os.sched_getaffinity(0))
        print(f"{CONVERSATIONS:,} conversations, {size:.0f} MB, {cores} cores\n")
        print("| A / B | A | B | Ratio |\n|---|---|---|---|")
        if arguments.against:
            against_checkout(bench, arguments.against.resolve())
        else:
            for part in arguments.only.split(","):
                PARTS[part](bench)


if __name__ == "__main__":
    main()
