"""What a conversion says when it is done."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from converters.core.manifest import REJECTS, Manifest, sample_table_name
from converters.core.wording import counted
from converters.preview.drops import kept_notes, meaning_of
from converters.preview.padding import padding_advice
from converters.trainers.stanzas import GRAPH_YAML, notes_zero, trainer_yamls

_CUT_COSTS = {
    "right": "An answer that loses its end does not teach the model to stop.",
    "left": "A sample that loses its start may lose its whole prompt.",
}


def summary(manifest: Manifest, output: Path, flat: bool) -> str:
    def sidecar(name: str) -> str:
        return f"{output}.{name}" if flat else str(output / name)

    counts, ids = manifest.counts, manifest.special_ids
    dropped = counts.read - counts.kept
    lines = [f"Records: {counts.read:,} read, {counts.kept:,} kept, {dropped:,} dropped"]
    lines += [
        f"  {n:,} dropped: {meaning_of(reason)} ({reason})" for reason, n in counts.dropped.items()
    ]
    if dropped:
        lines.append(f"  Each is listed in {sidecar(REJECTS)}")
    lines += [f"  {note}" for note in kept_notes(manifest)]
    if manifest.recipe.train == "each":
        samples = sum(share.distinct for s in manifest.splits.values() for share in s.sources)
        lines.append(f"Samples: {samples:,}, from the {counted(counts.kept, 'record')}")
    lines.append(f"Forms: {', '.join(f'{n:,} {form}' for form, n in counts.forms.items())}")
    lost = counted(counts.tokens_cut, "token")
    lines.append(f"Cut: {counted(counts.cut, 'sample')}, which lost {lost}")
    if counts.cut > counts.kept / 2:
        cost = _CUT_COSTS.get(manifest.recipe.truncate, "Their later turns are not trained.")
        lines.append(f"  {cost} --dry-run compares other lengths.")
    for name, split in manifest.splits.items():
        lines.append(
            f"{name.capitalize()}: {counted(split.rows, 'row')} of "
            f"{manifest.conventions.row_length:,} in {counted(len(split.shards), 'shard')}; "
            f"{1 - split.tokens / split.positions:.1%} padding, "
            f"{split.trained_tokens / split.positions:.1%} trained tokens"
        )
        if name == "train":
            lengths = {s: np.load(sidecar(sample_table_name(s)))["length"] for s in manifest.splits}
            lines += padding_advice(manifest, lengths)
        if len(split.sources) > 1:
            path = output.parent / split.shards[0] if flat else output
            lines += _on_sources(manifest, name, path)
    if ids.safe_pad != ids.pad:
        lines.append(
            f"The pad id {ids.pad} also occurs in the text, where MindFormers would hide it. "
            f"The YAML names {ids.safe_pad} instead, which occurs nowhere: keep that."
        )
    lines += manifest.remarks
    lines += [f"Warning: {warning}" for warning in manifest.warnings]
    if manifest.recipe.train_config:
        return "\n".join([*lines, "", *_on_train_yaml(manifest.recipe.train_config, sidecar)])
    folder = output.parent.resolve() if flat else output.resolve()
    holds_zero = notes_zero(Path(sidecar(GRAPH_YAML)))
    (first, text), *others = trainer_yamls(manifest, folder, holds_zero).items()
    lines += ["", f"# The settings for these rows, saved as {sidecar(first)}"]
    lines += [f"# To get your own YAML finished: mindshard doctor {output} --config YAML --fix NEW"]
    lines += [f"# For other trainers: {sidecar(name)}" for name, _ in others]
    return "\n".join([*lines, text.rstrip()])


# Few conversions need these two, and their imports would add a tenth to every start.
def _on_sources(manifest: Manifest, split: str, path: Path) -> Iterator[str]:
    from converters.cli.mix_lines import mix_lines
    from converters.preview.loss_shares.shares import stored_loss_shares
    from converters.readers.shards import open_shards

    loss = stored_loss_shares(open_shards(path)) if split == "train" else None
    names = [source.name for source in manifest.counts.sources]
    return mix_lines(names, manifest.splits[split], loss)


def _on_train_yaml(config: str, sidecar: Callable[[str], str]) -> Iterator[str]:
    from converters.trainers.config import read_training_job
    from converters.trainers.finishing import TRAIN_YAML, changes_in
    from converters.trainers.rules import check_settings

    finished = Path(sidecar(TRAIN_YAML))
    yield f"Train with {finished}. It is {config}, but for:"
    yield from changes_in(finished.read_text("utf-8"))
    for finding in check_settings(read_training_job(finished)):
        yield f"Note: {finding.problem} {finding.fix}"
