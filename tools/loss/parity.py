"""Runs tiny models on the same shards in MindFormers and in PyTorch, on the CPU.

    python tools/loss/parity.py [--plot loss-parity.png] [--json]

Both take the job from one YAML, whose data keys are those that `convert` saved. Exits 1 if the
two part.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))  # so that it runs from a bare clone

from converters import convert  # noqa: E402
from converters.core.files.typed_yaml import parse_yaml  # noqa: E402
from tools import mindformers_cpu  # noqa: E402
from tools.loss import llama, qwen3  # noqa: E402
from tools.loss.curves import Curves, plot  # noqa: E402
from tools.loss.jobs import TRAINING, Job, changed, on_ranks, saved  # noqa: E402
from tools.mindformers_cpu.graph import built_trainer  # noqa: E402

STEPS, SEED = 20, 42


@dataclass(frozen=True)
class ParityCase:
    model: ModuleType
    target: str
    settings: dict[str, Any] = field(default_factory=dict)
    trainer_yaml: str = "mindformers.yaml"
    seq_length: int = 96
    changes: Job = field(default_factory=dict)  # to the job
    copies: int = 1  # of the example file


_PAD_IS_EOS = {"template": "belle", "pad_id": 2}  # this template ends every answer with EOS
_LEGACY = "mindformers-legacy.yaml"
_ONE_ROW = {"runner_config.batch_size": 1}
_ON_RANKS = on_ranks(2, 2, full_batch=True)
CASES = {
    "aligned": ParityCase(llama, "aligned"),
    "interleaved": ParityCase(
        llama, "aligned", _PAD_IS_EOS, changes={"micro_batch_interleave_num": 2}
    ),
    "micro-batches": ParityCase(llama, "shifted", _PAD_IS_EOS, _LEGACY, changes=_ON_RANKS),
    "per-token": ParityCase(
        llama, "shifted", {}, _LEGACY, changes=_ON_RANKS | {"calculate_per_token_loss": True}
    ),
    "qwen3-shifted": ParityCase(qwen3, "shifted", _PAD_IS_EOS),
    # The graph trainer takes packed rows only from this length on, and one at a time.
    "qwen3-packed": ParityCase(
        qwen3, "packed", _PAD_IS_EOS, seq_length=2048, changes=_ONE_ROW, copies=20
    ),
}


def shifted_again(batch: dict[str, Any], places: int) -> dict[str, Any]:
    moved = {"labels", "loss_mask"} & batch.keys()
    return batch | {name: np.roll(batch[name], -places, axis=1) for name in moved}


def run_both(name: str, work: Path, mistakes: Job, shift: int) -> Curves:
    import torch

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
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    model = case.model.transformers_model(manifest.special_ids.vocab_size)
    job = changed(TRAINING | parse_yaml(folder / case.trainer_yaml), case.changes)
    job["model"] = case.model.model_section(model, job["model"]["model_config"])

    trainer, names = built_trainer(saved(changed(job, mistakes), work / "theirs.yaml"))
    epochs = trainer.train_dataset.create_tuple_iterator(num_epochs=STEPS, output_numpy=True)
    columns = islice(chain.from_iterable([epochs] * STEPS), STEPS)
    batches = [shifted_again(dict(zip(names, batch, strict=True)), shift) for batch in columns]
    return Curves(
        name,
        case.model.mindformers_figures(model, trainer, batches),
        case.model.pytorch_figures(model, folder, saved(job, work / "ours.yaml"), STEPS),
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
    parser.add_argument("--json", action="store_true", help="print every figure on stdout")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_setting,
        metavar="KEY=JSON",
        help="change MindFormers' YAML alone, to see what a mistake such as seed=1 costs",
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
            gaps = ", ".join(f"{name} {gap:.1e}" for name, gap in curves.largest_gaps.items())
            losses = curves.mindformers.loss
            print(
                f"{case:<19} loss {losses[0]:.4f} to {losses[-1]:.4f}, largest differences {gaps}: "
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
