"""Trains one tiny Llama on the same shards in MindFormers and in transformers, on the CPU.

    python tools/loss_parity.py [--plot loss-parity.png] [--json]

MindFormers reads through its own dataset class, set up by the YAML that `convert` saved;
transformers reads through `make_loader`. Exits 1 if the two loss curves part.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))  # so that it runs from a bare clone

from converters import convert  # noqa: E402
from converters.core.typed_yaml import parse_yaml  # noqa: E402
from tools import mindformers_cpu  # noqa: E402

FIRST_TOLERANCE, STEP_TOLERANCE = 1e-5, 1e-3
STEPS, BATCH_SIZE, SEQ_LENGTH, SEED = 20, 2, 96, 42
# Not Adam: the two frameworks place its epsilon differently, which would blur the comparison.
LEARNING_RATE, MOMENTUM = 0.1, 0.9

_PAD_IS_EOS = {"template": "belle", "pad_id": 2}  # this template ends every answer with EOS
CASES: dict[str, dict[str, Any]] = {
    "aligned": {"target": "aligned"},
    "shifted": {"target": "shifted"},
    "aligned-pad-is-eos": {"target": "aligned"} | _PAD_IS_EOS,
    "shifted-pad-is-eos": {"target": "shifted"} | _PAD_IS_EOS,
}
# mcore models have no CPU kernels. Legacy Llama, told not to shift, takes their rows.
_YAML = {"aligned": "mindformers.yaml", "shifted": "mindformers-legacy.yaml"}


@dataclass
class Curves:
    case: str
    steps_per_epoch: int
    mindformers: list[float]
    transformers: list[float]

    @property
    def gaps(self) -> list[float]:
        return [abs(a - b) for a, b in zip(self.mindformers, self.transformers, strict=True)]

    @property
    def agree(self) -> bool:
        return self.gaps[0] <= FIRST_TOLERANCE and all(gap <= STEP_TOLERANCE for gap in self.gaps)


def transformers_llama(vocab_size: int) -> Any:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    config = LlamaConfig(
        vocab_size=vocab_size,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=0.2,  # at the usual 0.02, the loss hardly depends on the input
    )
    return LlamaForCausalLM(config).train()


def transformers_losses(model: Any, loader: Any) -> Iterator[float]:
    import torch

    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM)
    for epoch in count():
        loader.set_epoch(epoch)
        for batch in loader:
            loss = model(**batch).loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield loss.item()


def mindformers_losses(model: Any, config: dict[str, Any]) -> Iterator[float]:
    import mindspore
    from mindformers.wrapper.wrapper import DataOrderWrapperCell

    network = DataOrderWrapperCell(config["train_dataset"]["construct_args_key"], model)
    optimizer = mindspore.nn.Momentum(model.trainable_params(), LEARNING_RATE, MOMENTUM)
    step = mindspore.nn.TrainOneStepCell(network, optimizer).set_train(True)
    epochs = mindformers_cpu.dataset(config, BATCH_SIZE).create_tuple_iterator(num_epochs=STEPS)
    for _ in range(STEPS):
        for columns in epochs:
            yield step(*columns).asnumpy().item()


def train_both(case: str, work: Path, overrides: dict[str, Any]) -> Curves:
    from converters.readers.pytorch import make_loader

    folder, settings = work / case, CASES[case]
    manifest = convert(
        ROOT / "examples/chat_zh.jsonl",
        output=folder,
        tokenizer="demo",
        seq_length=SEQ_LENGTH,
        seed=SEED,
        shards=2,
        workers=1,
        **settings,
    )
    config = parse_yaml(folder / _YAML[settings["target"]])
    torch_model = transformers_llama(manifest.special_ids.vocab_size)
    twin = mindformers_cpu.llama_like(torch_model, config["model"]["model_config"] | overrides)
    # MindFormers shards its dataset even on one card, hence the world size.
    loader = make_loader(
        folder, BATCH_SIZE, shuffle=True, seed=SEED, world_size=1, view="transformers"
    )
    return Curves(
        case,
        len(loader),
        list(islice(mindformers_losses(twin, config), STEPS)),
        list(islice(transformers_losses(torch_model, loader), STEPS)),
    )


def plot(results: list[Curves], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(max(5, 2.7 * len(results)), 4.4), layout="constrained")
    grid = figure.subplots(
        2, len(results), sharex=True, sharey="row", squeeze=False, height_ratios=[2, 1]
    )
    steps = range(1, STEPS + 1)
    for curves, top, bottom in zip(results, *grid, strict=True):
        top.plot(steps, curves.mindformers, color="#0072b2", label="MindFormers")
        top.plot(steps, curves.transformers, "o", color="#e69f00", ms=4, label="transformers")
        top.set_title(curves.case.replace("-pad-is-eos", ", pad = EOS"), fontsize=11)
        bottom.plot(steps, curves.gaps, ".", color="0.25")
        bottom.axhline(STEP_TOLERANCE, color="#d55e00", linewidth=1)
        bottom.set_yscale("symlog", linthresh=1e-7, linscale=0.6)
        bottom.set(xlabel="step", xticks=[1, *range(5, STEPS + 1, 5)], yticks=[0, 1e-6, 1e-3])
        boundary = curves.steps_per_epoch + 0.5
        for axes in (top, bottom):
            axes.axvline(boundary, color="0.75", linewidth=1, linestyle=":")
            axes.spines[["top", "right"]].set_visible(False)
        place = top.get_xaxis_transform()
        top.text(boundary + 0.4, 0.95, "epoch 2", color="0.45", size=9, transform=place)
    largest = max(gap for curves in results for gap in curves.gaps)
    grid[0, 0].set_ylabel("loss")
    grid[0, 0].legend(frameon=False, loc="lower left", fontsize=9)
    grid[1, 0].set(ylabel="difference", ylim=(-1e-7, max(2e-2, 3 * largest)))
    grid[1, 0].text(1, 1.7 * STEP_TOLERANCE, "tolerance", color="#d55e00", size=9)
    figure.savefig(path, dpi=100)


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    return name, json.loads(value)


def main() -> int:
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
    arguments = parser.parse_args()
    if not arguments.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {arguments.plot.parent}")
    results = []
    with tempfile.TemporaryDirectory() as work:
        mindformers_cpu.prepare(Path(work))
        for case in dict.fromkeys(arguments.case or CASES):
            results.append(curves := train_both(case, Path(work), dict(arguments.set)))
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
