"""Reads the outputs of `make compat` with the MindSpore of this environment, without mindshard."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mindspore
from mindspore.dataset import MindDataset

from tools import mindformers_cpu
from tools.compat.cases import OUTPUTS, load_cases


def rows_of(dataset: Any) -> Iterator[dict[str, Any]]:
    yield from dataset.create_dict_iterator(num_epochs=1, output_numpy=True)


def rows_of_job(path: Path) -> Iterator[dict[str, Any]]:
    import yaml

    mindformers_cpu.prepare(Path())
    for batch in rows_of(mindformers_cpu.dataset(yaml.safe_load(path.read_bytes()), batch_size=1)):
        yield {column: values[0] for column, values in batch.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the name of the outputs")
    parser.add_argument("--mindformers", action="store_true", help="also load the finished YAML")
    options = parser.parse_args()
    outputs, cases = OUTPUTS / options.name, load_cases()

    for case in cases.values():
        files = sorted(map(str, outputs.glob(f"{case.name}/train/*.mindrecord")))
        dataset = MindDataset(files, shuffle=False, num_parallel_workers=1)
        case.require(rows_of(dataset), "MindDataset")
    print(f"ok: MindSpore {mindspore.__version__} reads all {len(cases)} sets")
    if options.mindformers:
        cases["job"].require(rows_of_job(outputs / "job/train.yaml"), "MindFormers")
        print("ok: MindFormers builds its dataset from the finished YAML")


if __name__ == "__main__":
    main()
