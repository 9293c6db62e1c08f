"""Runs tiny models on the same shards in MindFormers and in transformers, on the CPU.

    python tools/loss/parity.py [--plot loss-parity.png] [--json]

MindFormers reads through its own dataset class, and transformers through `make_loader`. Both are
set up by the YAML that `convert` saved. Exits 1 if the two losses part.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import count, islice
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import yaml

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))  # so that it runs from a bare clone

from converters import convert  # noqa: E402
from converters.core.files.typed_yaml import parse_yaml  # noqa: E402
from tools import mindformers_cpu  # noqa: E402
from tools.loss import llama, qwen3  # noqa: E402
from tools.loss.curves import Curves, plot  # noqa: E402

STEPS, SEED = 20, 42


@dataclass(frozen=True)
class Case:
    model: ModuleType
    target: str
    settings: dict[str, Any] = field(default_factory=dict)
    trainer_yaml: str = "mindformers.yaml"
    seq_length: int = 96
    batch_size: int = 2
    copies: int = 1  # of the example file


_PAD_IS_EOS = {"template": "belle", "pad_id": 2}  # this template ends every answer with EOS
_LEGACY = "mindformers-legacy.yaml"
CASES = {
    "aligned": Case(llama, "aligned"),
    "shifted": Case(llama, "shifted", trainer_yaml=_LEGACY),
    "aligned-pad-is-eos": Case(llama, "aligned", _PAD_IS_EOS),
    "shifted-pad-is-eos": Case(llama, "shifted", _PAD_IS_EOS, _LEGACY),
    "qwen3-shifted": Case(qwen3, "shifted", _PAD_IS_EOS),
    # The graph trainer takes packed rows only from this length on, and one at a time.
    "qwen3-packed": Case(qwen3, "packed", _PAD_IS_EOS, seq_length=2048, batch_size=1, copies=20),
}


def mindformers_batches(config: dict[str, Any], batch_size: int) -> Iterator[dict[str, Any]]:
    """By the names of the model's arguments."""
    names = config["train_dataset"]["construct_args_key"]
    dataset = mindformers_cpu.dataset(config, batch_size)
    epochs = dataset.create_tuple_iterator(num_epochs=STEPS, output_numpy=True)
    for _ in range(STEPS):
        yield from (dict(zip(names, columns, strict=True)) for columns in epochs)


def transformers_batches(loader: Any) -> Iterator[dict[str, Any]]:
    for epoch in count():
        loader.set_epoch(epoch)
        yield from loader


def shifted_again(batch: dict[str, Any], places: int) -> dict[str, Any]:
    moved = {"labels", "loss_mask"} & batch.keys()
    return batch | {name: np.roll(batch[name], -places, axis=1) for name in moved}


def run_both(name: str, work: Path, overrides: dict[str, Any], shift: int) -> Curves:
    import torch

    from converters.readers.pytorch import make_loader

    case, folder, records = CASES[name], work / name, work / f"{name}.jsonl"
    records.write_bytes((ROOT / "examples/chat_zh.jsonl").read_bytes() * case.copies)
    manifest = convert(
        records,
        output=folder,
        tokenizer="demo",
        target=case.target,
        seq_length=case.seq_length,
        seed=SEED,
        shards=2,
        workers=1,
        **case.settings,
    )
    config, job = parse_yaml(folder / case.trainer_yaml), work / f"{name}.yaml"
    job.write_text(yaml.safe_dump(config | {"runner_config": {"batch_size": case.batch_size}}))
    loader = make_loader(
        folder, case.batch_size, train_config=job, view="transformers", attn_implementation="sdpa"
    )
    theirs = islice(mindformers_batches(config, case.batch_size), STEPS)
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    model = case.model.transformers_model(manifest.special_ids.vocab_size)
    settings = config["model"]["model_config"] | overrides
    return Curves(
        name,
        len(loader),
        case.model.mindformers_losses(model, settings, [shifted_again(b, shift) for b in theirs]),
        case.model.transformers_losses(model, islice(transformers_batches(loader), STEPS)),
        case.model.FIRST_TOLERANCE,
        case.model.TOLERANCE,
    )


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    return name, json.loads(value)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--case", action="append", choices=list(CASES), help="default: all")
    parser.add_argument("--plot", type=Path, default=Path("loss-parity.png"), metavar="FILE")
    parser.add_argument("--json", action="store_true", help="print every loss on stdout")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_setting,
        metavar="KEY=JSON",
        help="change MindFormers' model_config, to see what a mistake such as pad_token_id=2 costs",
    )
    parser.add_argument(
        "--shift",
        type=int,
        default=0,
        metavar="N",
        help="give MindFormers labels that are shifted N more times, or fewer if N is negative",
    )
    arguments = parser.parse_args(argv)
    if not arguments.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {arguments.plot.parent}")
    results = []
    with tempfile.TemporaryDirectory() as work:
        mindformers_cpu.prepare(Path(work))
        for case in dict.fromkeys(arguments.case or CASES):
            curves = run_both(case, Path(work), dict(arguments.set), arguments.shift)
            results.append(curves)
            print(
                f"{case:<19} loss {curves.mindformers[0]:.4f} to {curves.mindformers[-1]:.4f}, "
                f"first difference {curves.gaps[0]:.1e}, largest {max(curves.gaps):.1e}: "
                f"{'agree' if curves.agree else 'DIFFER'}",
                file=sys.stderr,
            )
    plot(results, arguments.plot)
    print(f"Wrote {arguments.plot}", file=sys.stderr)
    if arguments.json:
        print(json.dumps([asdict(curves) for curves in results]))
    return 0 if all(curves.agree for curves in results) else 1


if __name__ == "__main__":
    sys.exit(main())
