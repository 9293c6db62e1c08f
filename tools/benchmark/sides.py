"""The processes that the benchmark starts. Each imports only what it needs."""

import json
import os
import pickle
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CORES = len(os.sched_getaffinity(0))


@contextmanager
def timed(clock: str = "perf_counter") -> Iterator[None]:
    start = getattr(time, clock)()
    yield
    print(getattr(time, clock)() - start)


def _turns(corpus: str) -> list[list[dict[str, str]]]:
    with open(corpus, "rb") as lines:
        return [json.loads(line)["conversations"] for line in lines]


def prepare_messages(corpus: str, output: str) -> None:
    messages = [turn["value"] for turns in _turns(corpus) for turn in turns]
    Path(output).write_bytes(pickle.dumps(messages))


def sentencepiece(messages: str, model: str) -> None:
    from sentencepiece import SentencePieceProcessor

    texts, processor = pickle.loads(Path(messages).read_bytes()), SentencePieceProcessor(model)
    with timed():
        processor.encode(texts, return_type="numpy", num_threads=CORES)  # its fastest form


def tokenizers(messages: str, model: str) -> None:
    from tokenizers import Tokenizer

    texts = pickle.loads(Path(messages).read_bytes())
    tokenizer = Tokenizer.from_file(f"{model}/tokenizer.json")
    with timed():
        for start in range(0, len(texts), 2000):
            tokenizer.encode_batch_fast(texts[start : start + 2000], add_special_tokens=False)


def datasets_map(corpus: str, model: str, folder: str, length: str) -> None:
    """What a careful user would write: a parallel, batched map, then batched writes."""
    import numpy as np
    from datasets import load_dataset
    from mindspore.mindrecord import FileWriter
    from sentencepiece import SentencePieceProcessor

    processor, width = SentencePieceProcessor(model), int(length) + 1

    def to_rows(batch: dict[str, Any]) -> dict[str, Any]:
        chats = batch["conversations"]
        encoded = iter(processor.encode([t["value"] for c in chats for t in c], num_threads=1))
        all_ids = np.zeros((len(chats), width), np.int32)
        all_labels = np.full_like(all_ids, -100)
        for row, chat in enumerate(chats):
            ids, labels = list[int](), list[int]()
            for turn in chat:
                text, asks = next(encoded), turn["from"] == "human"
                ids += [195 if asks else 196, *text]
                labels += [2, *[-100] * len(text)] if asks else [-100, *text]
            all_ids[row, : len(ids) + 1] = [*ids, 2][:width]
            all_labels[row, : len(ids) + 1] = [*labels, 2][:width]
        return {"input_ids": all_ids, "labels": all_labels}

    data = load_dataset("json", data_files=corpus, split="train", cache_dir=f"{folder}/cache")
    rows = data.map(to_rows, batched=True, num_proc=CORES, remove_columns=data.column_names)
    writer = FileWriter(f"{folder}/rival.mindrecord")
    writer.add_schema({name: {"type": "int32", "shape": [-1]} for name in rows.column_names})
    for batch in rows.with_format("numpy", dtype=np.int32).iter(1000):
        pairs = zip(batch["input_ids"], batch["labels"], strict=True)
        writer.write_raw_data([{"input_ids": ids, "labels": labels} for ids, labels in pairs])
    writer.commit()


def trl_way(corpus: str, model: str, folder: str, length: str) -> None:
    """What SFTTrainer does with `packing=True`, on all cores. It makes no mask and no shard."""
    from datasets import load_dataset
    from transformers import AutoTokenizer
    from trl import pack_dataset

    tokenizer, roles = AutoTokenizer.from_pretrained(model), {"human": "user", "gpt": "assistant"}

    def tokenized(record: dict[str, Any]) -> dict[str, Any]:
        turns = [{"role": roles[t["from"]], "content": t["value"]} for t in record["conversations"]]
        return {"input_ids": tokenizer.apply_chat_template(turns, return_dict=False)}

    with timed():  # without its imports, which take seconds
        data = load_dataset("json", data_files=corpus, split="train", cache_dir=f"{folder}/cache")
        rows = data.map(tokenized, num_proc=CORES, remove_columns=data.column_names)
        pack_dataset(rows, int(length), map_kwargs={"num_proc": CORES})


def parents_share(*arguments: str) -> None:
    """In percent of all processor time, from the start of the workers on."""
    from unittest.mock import patch

    from converters.cli.main import main
    from converters.pipeline.executors.local import local_executor

    started = []

    def noting_the_time(workers: int) -> Any:
        import loky  # noqa: F401

        started.append(time.process_time())
        return local_executor(workers)

    with patch("converters.pipeline.run.local_executor", noting_the_time):
        main(list(arguments), standalone_mode=False)
    own, times = time.process_time() - started[0], os.times()
    print(100 * own / (own + times.children_user + times.children_system))


def open_rows(folder: str) -> None:
    """The peak memory that opening adds, in bytes a row."""
    import resource

    from converters.readers import open_shards

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rows = len(open_shards(folder))
    print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / rows)


def assert_same_rows(ours: str, theirs: str) -> None:
    """A race counts only if both did the same job. We leave out the rows that teach nothing."""
    from converters.readers import open_shards

    first, second = open_shards(ours), open_shards(theirs)
    assert first.samples is not None and len(first) > 0.99 * len(second)
    for row in range(0, len(first), 97):
        mine, other = first[row], second[first.samples["record"][row] - 1]
        assert all((mine[name] == other[name]).all() for name in other), row


def read_torch(folder: str, clock: str = "perf_counter") -> None:
    from converters.readers.pytorch import make_loader

    with timed(clock):
        for _ in make_loader(folder, 32, shuffle=True):
            pass


def read_torch_returning_memory(folder: str) -> None:
    from unittest.mock import patch

    with patch("converters.core.memory._HEAP_BLOCK", 0):
        read_torch(folder)


def read_torch_unmapped(folder: str) -> None:
    from unittest.mock import patch

    with patch("converters.mindrecord.reader.LONGEST_RECORD", 0):
        read_torch(folder)


def projection_without_extents(*arguments: str) -> None:
    from unittest.mock import patch

    from tools.benchmark import projection

    with patch("converters.sources.containers.detect.json_extents", return_value=None):
        projection.main(*arguments)


def read_mindspore(folder: str) -> None:
    from mindspore.dataset import MindDataset

    with timed():
        shard = f"{folder}/train/part-00000.mindrecord"
        dataset = MindDataset(shard, shuffle=True, num_parallel_workers=min(CORES, 8))
        for _ in dataset.batch(32, True).create_tuple_iterator(num_epochs=1, output_numpy=True):
            pass


def plan(folder: str, count: str, pack: str) -> None:
    """Packs `count` samples that are drawn from a converted set, as if from five sources."""
    import numpy as np

    from converters.layouts.packed import Packed
    from converters.layouts.rows import RowSettings, SampleSizes
    from converters.readers import open_shards

    shards, numbers = open_shards(folder), np.arange(int(count))
    batches = shards.batches(np.arange(len(shards)), 1024)
    stored = np.concatenate([(batch["labels"] >= 0).sum(axis=1) for _, batch in batches])
    drawn = np.random.default_rng(0).integers(len(shards), size=len(numbers))
    lengths = np.load(f"{folder}/train.samples.npy")["length"].astype(np.int32)[drawn, None]
    trained = stored[drawn]
    samples = SampleSizes(numbers, lengths, numbers * 0, numbers < 0, trained, trained % 5)
    with timed():
        Packed().arrange(samples, RowSettings(seq_length=4096, balances_packs=pack == "balanced"))


def order(rows: str) -> None:
    from converters.readers import ShardSampler

    with timed():
        ShardSampler(int(rows), shuffle=True, rank=0, world_size=8).indices()


def numpy_order(rows: str) -> None:
    import numpy as np

    with timed():
        np.random.default_rng(0).permutation(int(rows))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
