"""The MindFormers YAML that reads a set."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from converters.core.manifest import Manifest
from converters.layouts.columns import COLUMNS
from converters.layouts.targets import Stanza, load_target
from converters.mindrecord.discovery import looks_like_shard
from converters.trainers.kinds import DPO_DATASET, DPO_WEIGHTS, TRAINERS, can_compress_mask

GRAPH_YAML = "mindformers.yaml"
_ZERO_NOTE = "# The text holds id 0, which MindFormers 1.6 and 1.7 hide from attention"
_IMAGES_NOTE = "This loads only the text. For pixel tensors, use mindshard's make_dataset."


def trainer_yamls(manifest: Manifest, folder: Path, holds_zero: bool = False) -> dict[str, str]:
    """By file name, for the set as it lies in `folder`. `holds_zero` if any sample has id 0."""
    shards = next(iter(manifest.splits.values())).shards  # train, if there is one
    suits_pynative = all(name.endswith(".mindrecord") for name in shards)
    return {
        name: _StanzaWriter(manifest, stanza, folder, shards, holds_zero).text()
        for name, stanza in load_target(manifest.recipe.target).trainers.items()
        if suits_pynative or not TRAINERS[stanza.trainer].is_pynative
    }


def notes_zero(stanza: Path) -> bool:
    """The manifest does not say which ids occur, but a saved stanza says it of id 0."""
    return stanza.is_file() and _ZERO_NOTE.encode() in stanza.read_bytes()


class _StanzaWriter:
    def __init__(
        self, manifest: Manifest, stanza: Stanza, folder: Path, shards: list[str], holds_zero: bool
    ) -> None:
        self._manifest, self._stanza, self._trainer = manifest, stanza, TRAINERS[stanza.trainer]
        self._folder, self._shards, self._seed = folder, shards, manifest.recipe.seed
        stored = load_target(manifest.recipe.target).columns
        self._columns = {name: stored[name] for name in stanza.columns or stored}
        has_own_mask = not {"sample_ends", "causal_mask"}.isdisjoint(self._columns.values())
        self._hides_zero = holds_zero and stanza.trainer == "mcore" and not has_own_mask
        recipe = manifest.recipe
        self._can_compress = can_compress_mask(recipe.seq_length, recipe.padding == "random")

    def text(self) -> str:
        return "".join(f"{line}\n" for line in self._lines())

    def _lines(self) -> Iterator[str]:
        notes = [_IMAGES_NOTE] * ("images" in self._manifest.conventions.columns.values())
        yield from (f"# {line}" for line in [*notes, *self._stanza.about.splitlines()])
        yield from self._pynative() if self._trainer.is_pynative else self._graph()

    def _graph(self) -> Iterator[str]:
        trainer, kinds = self._trainer, self._columns.values()
        arguments = [COLUMNS[kind].argument for kind in kinds if kind in trainer.takes]
        if "sample_ends" in self._columns.values():
            yield "runner_config: {batch_size: 1}"
        yield f"seed: {self._seed}"
        if trainer.is_mcore:
            yield "use_legacy: False"
        yield "train_dataset: &train_dataset"
        yield f"  data_loader: {{type: MindDataset, {self._dataset()}, shuffle: True}}"
        yield f"  input_columns: {yaml_list(self._columns)}"
        if self._trainer.dataset_class == DPO_DATASET:
            yield f"  output_columns: {yaml_list(self._columns)}"
        yield f"  construct_args_key: {yaml_list(arguments)}"
        yield "  num_parallel_workers: 1"
        yield "  drop_remainder: True"
        if self._trainer.dataset_class == DPO_DATASET:  # MindFormers 1.5 has no defaults for these
            yield from ("  prefetch_size: 1", "  numa_enable: False", "  repeat: 1")
        yield f"  seed: {self._seed}"
        task = f"type: {trainer.dataset_class}, dataset_config: *train_dataset"
        yield f"train_dataset_task: {{{task}}}"
        if self._hides_zero:
            mend = "without the compressed mask" if self._can_compress else "here. Use 1.8 or later"
            yield f"{_ZERO_NOTE} {mend}."
        yield "model:"
        yield f"  model_config: {self._model()}"
        if trainer.is_mcore:
            strategy = [[1] * COLUMNS[kind].batch_dimensions for kind in kinds]
            yield "# Each 1 in front is the data-parallel size."
            yield f"parallel: {{full_batch: False, dataset_strategy: {strategy}}}"

    def _pynative(self) -> Iterator[str]:
        yield f"training: {{seed: {self._seed}}}"
        yield "train_dataset:"
        yield "  dataloader:"
        yield "    type: MindDataset"
        yield f"    {self._files()}"
        yield f"    column_names: {yaml_list(self._columns)}"
        yield "    shuffle: true"
        yield "  num_parallel_workers: 1"
        yield "  drop_remainder: true"
        yield f"model: {self._model()}"

    def _model(self) -> str:
        manifest = self._manifest
        settings = [
            f"seq_length: {manifest.recipe.seq_length}",
            f"pad_token_id: {manifest.special_ids.safe_pad}",
            f"ignore_token_id: {manifest.conventions.ignore_label}",
        ]
        if "sample_ends" in self._columns.values():
            settings += ["use_flash_attention: true", "use_eod_attn_mask_compression: true"]
        if self._hides_zero and self._can_compress:
            settings += ["use_flash_attention: true", "use_attn_mask_compression: true"]
        if self._trainer.dataset_class == DPO_DATASET:
            weights = ", ".join(f"{key}: {value}" for key, value in DPO_WEIGHTS.items())
            settings.append(f"rl_config: {{rl_type: dpo, {weights}}}")
            settings.append("dataset_config: {use_data_packing: False}")
        if manifest.conventions.labels_shifted and self._trainer.shifts_labels:
            settings.append("input_sliced_sig: True")
        return f"{{{', '.join(settings)}}}"

    def _dataset(self) -> str:
        place = dataset_dir(self._folder, self._shards)
        return f"dataset_dir: {_quoted(place)}" if place else self._files()

    def _files(self) -> str:
        return f"dataset_files: {yaml_list(_quoted(self._folder / name) for name in self._shards)}"


def dataset_dir(folder: Path, shards: list[str]) -> Path | None:
    """What makes the graph trainer find just these shards, if anything but their list does."""
    if "/" in shards[0]:
        return (folder / shards[0]).parent
    # A flat set may share its folder, but naming one member loads the whole set.
    return folder / shards[0] if looks_like_shard(shards[0]) else None


def yaml_list(things: Iterable[object]) -> str:
    return f"[{', '.join(map(str, things))}]"


def _quoted(path: Path) -> str:
    return yaml.dump(str(path), default_style='"', allow_unicode=True, width=1 << 30).strip()
