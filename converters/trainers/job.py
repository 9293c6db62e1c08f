"""A training job: what its trainer and its model would make of a dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from converters.core.arrays import IGNORE
from converters.trainers.kinds import (
    DPO_DATASET,
    TRAINERS,
    Trainer,
    can_compress_mask,
)
from converters.trainers.models import CAUSAL_ONLY, Family, ForwardPass

_LEGACY_ARGUMENTS = ["input_ids", "labels", "input_position", "position_ids", "attention_mask"]
_DPO_ARGUMENTS = ["chosen_attention_mask", "chosen_index_packed", "chosen_input_ids"]  # and so on


class LoaderConfig(msgspec.Struct):
    type: str = "MindDataset"
    dataset_dir: str = ""
    dataset_files: str | list[str] = ""


class PynativeLoaderConfig(LoaderConfig):
    column_names: list[str] = msgspec.field(default_factory=lambda: ["input_ids", "labels"])


class DatasetConfig(msgspec.Struct):
    data_loader: LoaderConfig | None = None  # the graph trainer's spelling
    dataloader: PynativeLoaderConfig | None = None  # the PyNative trainer's
    input_columns: list[str] = []
    output_columns: list[str] = []
    construct_args_key: list[str] = []
    num_parallel_workers: int = 1
    seed: int | None = None
    drop_remainder: bool | None = None
    eod_reset: bool = False
    dynamic_batch: bool = False
    balance_enabled: bool = False


class ModelConfig(msgspec.Struct):
    type: str = ""  # its class, or else the name that the YAML has for it
    seq_length: int | None = None
    vocab_size: int | None = None
    padded_vocab_size: int | None = None
    pad_token_id: int = 0
    ignore_token_id: int = IGNORE
    input_sliced_sig: bool = False
    is_dynamic: bool = False
    use_flash_attention: bool | None = None
    use_ring_attention: bool = False
    use_attn_mask_compression: bool = False
    use_eod_attn_mask_compression: bool = False
    eod_reset: bool = False
    attention_dropout: Any = 0  # to YAML 1.1, `1e-2` is a text
    experimental_attention_variant: str = ""
    calculate_per_token_loss: bool = False
    compute_dtype: str = "float16"
    param_init_type: str = "float16"  # this and the next two are a legacy model's
    embedding_init_type: str = ""
    layernorm_compute_type: str = "float32"
    params_dtype: str = "float32"
    rl_config: dict[str, Any] = {}
    dataset_config: dict[str, Any] = {}

    @property
    def id_count(self) -> int | None:
        return self.padded_vocab_size or self.vocab_size


@dataclass(frozen=True)
class Parallelism:
    """How the graph trainer divides a batch."""

    are_split_by_strategy: bool  # semi-automatic or automatic parallelism
    data_parallel: int
    names_size: bool  # whether the YAML gives `data_parallel`
    full_batch: bool
    strategy: list[list[int]] | None
    micro_batches: int  # in one step
    accumulation_steps: int
    pipeline_stages: int
    sequence_parts: int

    @property
    def batch_factor(self) -> int:
        """How many times `batch_size` the dataset gives a rank at once."""
        is_full = self.are_split_by_strategy and self.full_batch and self.strategy is None
        return self.micro_batches * (self.data_parallel if is_full else 1)


@dataclass(frozen=True)
class TrainingJob:
    path: Path
    content: dict[str, Any]  # the whole YAML, with its bases
    family: Family
    forward: ForwardPass
    taken_for: str  # if nobody has read the model's class, the model that it is taken to be like
    unread_options: list[str]
    ends_with_1_5: bool  # no later release has the model's class
    pretrained_model_dir: str
    fine_tunes: bool
    is_whole: bool  # or else some keys, which are to be merged into a job
    dataset_class: str
    dataset: DatasetConfig
    dataset_keys: tuple[str, ...]  # where it stands in the YAML
    dataset_settings: dict[str, Any]  # all of them, null ones too
    loader: LoaderConfig
    loader_settings: dict[str, Any]  # the same
    model: ModelConfig
    model_settings: dict[str, Any]  # all of them
    model_keys: tuple[str, ...]
    evaluates: bool  # `dataset` is the YAML's eval_dataset
    seed: int
    batch_size: int  # of a micro-batch
    ranks: Parallelism
    context_parallel: int  # of the PyNative trainer

    @property
    def trainer(self) -> Literal["graph", "pynative"]:
        return "pynative" if self.family == "pynative" else "graph"

    @property
    def kind(self) -> Trainer:
        return TRAINERS["dpo" if self.compares and self.trainer == "graph" else self.family]

    @property
    def compares(self) -> bool:
        """Whether it is set up for DPO, at least in part."""
        return self.dataset_class == DPO_DATASET or bool(self.model.rl_config)

    @property
    def shuffles(self) -> bool:
        """In the PyNative trainer, a loader that does not say so keeps the order."""
        given = self.loader_settings.get("shuffle")
        return self.trainer == "graph" if given is None else str(given).lower() != "false"

    @property
    def row_limit(self) -> int | None:
        count = self.loader_settings.get("num_samples")
        return count if type(count) is int and count > 0 else None

    @property
    def handlers(self) -> list[dict[str, Any]]:
        """The steps of an HFDataLoader."""
        handlers = self.loader_settings.get("handler")
        return [h for h in (handlers if isinstance(handlers, list) else []) if isinstance(h, dict)]

    @property
    def packs(self) -> bool:
        """Whether it was set up for several samples a row, through any loader."""
        settings = self.loader_settings
        return bool(
            any(handler.get("type") == "PackingHandler" for handler in self.handlers)
            or settings.get("packing")
            or settings.get("create_compressed_eod_mask")
            or self.model.use_eod_attn_mask_compression
            or "actual_seq_len" in self.columns
        )

    @property
    def seq_length(self) -> int | None:
        """An mcore YAML may give it only to its loader."""
        lengths = [self.model.seq_length, *(h.get("seq_length") for h in self.handlers[::-1])]
        return next((length for length in lengths if type(length) is int), None)

    @property
    def columns_key(self) -> str:
        return "input_columns" if self.trainer == "graph" else "column_names"

    @property
    def columns(self) -> list[str]:
        loader = self.loader
        return (
            loader.column_names
            if isinstance(loader, PynativeLoaderConfig)
            else self.dataset.input_columns
        )

    @property
    def delivered(self) -> list[str]:
        """The stored columns that leave the dataset, in order."""
        if self.dataset.eod_reset:  # its output columns are computed
            return self.columns
        return self.dataset.output_columns or self.columns

    @property
    def arguments(self) -> dict[str, str]:
        """The column that each of the model's arguments gets."""
        names = self.dataset.construct_args_key or self.delivered
        if self.family == "legacy" and not self.dataset.construct_args_key:
            names = _DPO_ARGUMENTS if self.compares else _LEGACY_ARGUMENTS
        return dict(zip(names, self.delivered, strict=False))

    @property
    def shifts(self) -> bool:
        """Whether the model drops the last input and the first label."""
        return self.shifts_given_labels if "labels" in self.arguments else self.forward.shifts

    @property
    def shifts_given_labels(self) -> bool:
        return self.forward.shifts and not self.acts_on("input_sliced_sig")

    @property
    def can_skip_shift(self) -> bool:
        return "input_sliced_sig" in self.forward.obeys

    def acts_on(self, name: str) -> bool:
        """Whether the model gets this option or mask argument, and obeys it."""
        is_given = name in self.arguments or bool(getattr(self.model, name, False))
        return is_given and name in self.forward.obeys

    @property
    def ignore_label(self) -> int:
        return self.model.ignore_token_id if self.forward.reads_ignore_id else IGNORE

    @property
    def drops_loss_at_pad(self) -> bool:
        return self.forward.drops_loss_at_pad and not self.acts_on("loss_mask")

    @property
    def hides_pad(self) -> bool:
        """Whether attention skips every position that holds `pad_token_id`."""
        has_pad_test = self.forward.hides_pad == "always" or self.ranks.sequence_parts > 1
        return has_pad_test and not any(map(self.acts_on, (*CAUSAL_ONLY, "attention_mask")))

    @property
    def may_hide_zero(self) -> bool:
        """In MindFormers 1.6 and 1.7, an mcore model takes 0 for its pad id, whatever is set."""
        is_safe = self.model.use_attn_mask_compression or self.model.use_ring_attention
        return self.family == "mcore" and not is_safe

    @property
    def needs_compressed_mask(self) -> bool:
        """PyNative's context parallelism builds no other mask, except for sparse attention."""
        return self.context_parallel > 1 and self.model.experimental_attention_variant != "dsa"

    def can_compress_mask(self, seq_length: int, pads_left: bool) -> bool:
        has_kernel = self.model.use_flash_attention is not False
        return has_kernel and can_compress_mask(seq_length, pads_left)
