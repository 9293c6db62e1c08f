"""The MindFormers trainers, and what each takes from a dataset."""

import re
from dataclasses import dataclass

from converters.layouts.columns import COLUMNS, OfSide

_MCORE_TAKES = ("tokens", "labels", "loss_mask", "positions", "sample_ends", "causal_mask")
_DPO_TAKES = tuple(kind for kind, column in COLUMNS.items() if isinstance(column, OfSide))
DPO_DATASET = "DPODataset"
# The defaults of MindFormers 1.5's DPOConfig. Its loss reads them from the YAML alone.
DPO_WEIGHTS = {"dpo_alpha": 0.5, "dpo_beta": 1.0, "beta": 0.1}
# Any other key of a loader goes to MindDataset, which raises TypeError, or takes ranks from it.
_LOADER_KEYS = ("type", "dataset_files", "shuffle", "num_samples", "num_parallel_workers")
_GRAPH_KEYS = (*_LOADER_KEYS, "dataset_dir", "columns_list")
_PYNATIVE_KEYS = (*_LOADER_KEYS, "column_names", "python_multiprocessing")
SHORTEST_COMPRESSED_MASK = 2048


@dataclass(frozen=True)
class Trainer:
    takes: tuple[str, ...]  # the kinds of column that its model has an argument for
    is_mcore: bool = False
    is_pynative: bool = False  # or else the graph trainer
    shifts_labels: bool = False  # unless `input_sliced_sig` tells it not to
    dataset_class: str = "CausalLanguageModelDataset"

    @property
    def loader_keys(self) -> tuple[str, ...]:
        return _PYNATIVE_KEYS if self.is_pynative else _GRAPH_KEYS


TRAINERS = {
    "legacy": Trainer(("tokens", "labels"), shifts_labels=True),
    "mcore": Trainer(_MCORE_TAKES, is_mcore=True),
    "pynative": Trainer(_MCORE_TAKES, is_mcore=True, is_pynative=True),
    "dpo": Trainer(_DPO_TAKES, shifts_labels=True, dataset_class=DPO_DATASET),
    "encoder-decoder": Trainer(("tokens", "attention_mask", "labels")),
}

# By the `model_type` of a model's config.json: those that MindFormers has in only one way.
UNSHIFTING_MODEL_TYPES = re.compile(r"qwen3.*|chatglm.*|glm.*|deepseek_v(32|4)|telechat3.*")
SHIFTING_MODEL_TYPES = re.compile("baichuan|qwen")


def can_compress_mask(seq_length: int, pads_left: bool) -> bool:
    """That mask is only causal, so it would not hide padding before the text."""
    return seq_length >= SHORTEST_COMPRESSED_MASK and not pads_left
