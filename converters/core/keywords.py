"""The keywords of `convert`, for type checkers and editors: the keys of a recipe and of a source.

They take what users write, which is looser than what a recipe stores. None leaves one unset.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from converters.core.files import PathName
from converters.core.recipe import MixUnit, Packing, SplitName, Trained, Truncation

_Entry = Mapping[str, Any]


class Settings(TypedDict, total=False):
    # Where the records are
    sources: Sequence[_Entry] | None
    dataset_info: PathName | None
    dataset: str | Sequence[str] | None
    path: PathName | None
    hub: str | None
    mock: Mapping[str, int] | None
    name: str | None
    config: str | None
    revision: str | None
    data_dir: str | None
    split: str | None
    into: SplitName | None
    # How they are read
    encoding: str | None
    documents_by: Literal["line", "paragraph", "file"] | None
    form: str | None
    fields: Mapping[str, str] | None
    ignore_fields: Sequence[str] | None
    roles: Mapping[str, str] | None
    llama_factory: bool | None
    image_folder: PathName | None
    skip_bad: bool | None
    replace: Sequence[Mapping[str, str]] | None
    trim_answers: bool | None
    affixes: Mapping[str, Sequence[str]] | None
    system: str | None
    # Which are used
    filters: Sequence[str] | None
    limit: int | None
    dedup: bool | None
    dedup_near: bool | None
    near_threshold: float | None
    decontaminate: PathName | Sequence[PathName | _Entry] | None
    validation: float | None
    test: float | None
    split_by: Literal["random", "content"] | None
    num_samples: int | None
    weight: float | None
    mix_by: MixUnit | None
    max_repeats: int | None
    # Tokens
    tokenizer: PathName | None
    template: PathName | _Entry | None
    template_args: _Entry | None
    control_tokens: Sequence[str] | None
    train: Trained | None
    bos_id: int | None
    eos_id: int | None
    pad_id: int | None
    document_end_id: int | None
    date: str | None
    encoder: Literal["auto", "fast", "reference"] | None
    compat: bool | None
    # Rows
    train_config: PathName | None
    target: str | None
    seq_length: int | None
    target_length: int | None
    max_prompt_tokens: int | None
    max_answer_tokens: int | None
    truncate: Truncation | None
    padding: Literal["right", "random"] | None
    pack: Packing | None
    pack_slots: int | None
    pack_split: bool | None
    max_packs: int | None
    shuffle: bool | None
    seed: int | None
    # Files
    shards: int | Literal["auto"] | None
    writer: Literal["builtin", "mindspore"] | None
    description: str | None
    strict: bool | None
