"""Everything that decides the bytes of an output, and nothing that does not."""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from converters.core import limits
from converters.core.conversation import Role
from converters.core.family import Family

Slot = Literal[
    "question", "input", "answer", "system", "history", "conversation", "role", "content",
    "tools", "text", "reasoning", "chosen", "rejected", "label", "images",
]  # fmt: skip
SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[str, ...] = get_args(SplitName)
Truncation = Literal["right", "left", "turns", "drop"]
Trained = Literal["answers", "last", "each", "everything"]
Packing = Literal["best-fit", "balanced"]
MixUnit = Literal["samples", "tokens", "trained-tokens"]
HUB_PREFIX = "hub:"
SET_BY_THE_RECORD = frozenset({"messages", "tools", "add_generation_prompt"})  # in a template
TokenId = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Length = Annotated[int, Meta(ge=1, le=limits.SEQ_LENGTH)]
Seed = Annotated[int, Meta(ge=0, le=2**31 - 1)]
CountOrRatio = Positive | Annotated[float, Meta(gt=0, lt=1)]


class Replacement(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A regular expression, in which a dot matches newlines too, and what takes its place."""

    pattern: str
    by: str = ""


class Mock(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Seeded random rows, for the tokenizer `numbers:VOCAB_SIZE`."""

    rows: Positive


class Source(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True
):
    """Records that are read in the same way. It has one of `path`, `hub`, `mock` and `python`."""

    path: str | None = None
    hub: str | None = None
    mock: Mock | None = None
    python: bool = False  # the records were handed to `convert`, so no recipe can repeat them
    name: str | None = None
    config: str | None = None
    revision: str | None = None
    data_dir: str | None = None
    split: str | None = None
    into: SplitName | None = None
    encoding: str = "utf-8"
    documents_by: Literal["line", "paragraph", "file"] = "line"  # in a .txt file
    form: str | None = None
    fields: dict[Slot, str] = {}
    ignore_fields: list[str] = []
    roles: dict[str, Role | Literal["call"]] = {}
    llama_factory: bool = False  # read only the named `fields`, as it does
    image_folder: str | None = None
    filters: list[str] = []
    replace: list[Replacement] = []
    trim_answers: bool = False
    affixes: dict[Literal["question", "input", "answer"], tuple[str, str]] = {}
    template: str | Family | None = None
    template_args: dict[str, Any] = {}
    system: str | None = None  # for records that have none
    limit: Positive | None = None
    num_samples: Positive | None = None
    weight: Annotated[float, Meta(gt=0, le=1e12)] | None = None

    @property
    def title(self) -> str:
        return self.name or self.path or self.hub or ("mock" if self.mock else "python")


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One conversion."""

    sources: Annotated[list[Source], Meta(min_length=1)]
    tokenizer: str
    template: str | Family | None = None
    target: str = "aligned"
    seq_length: Length = 4096
    target_length: Length | None = None
    max_prompt_tokens: Length | None = None
    max_answer_tokens: Length | None = None
    truncate: Truncation = "right"
    train: Trained = "answers"
    padding: Literal["right", "random"] = "right"
    shards: Annotated[int, Meta(ge=1, le=limits.SHARDS)] | Literal["auto"] = 1
    seed: Seed = 0
    validation: CountOrRatio | None = None
    test: CountOrRatio | None = None
    dedup: bool = False
    shuffle: bool = False
    pack_slots: Annotated[int, Meta(ge=2, le=limits.SEQ_LENGTH)] = 128
    pack_split: bool = False
    max_packs: Positive | None = None
    bos_id: TokenId | None = None
    eos_id: TokenId | None = None
    pad_id: TokenId | None = None
    date: Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\d$")] = "2024-07-26"
    encoder: Literal["auto", "fast", "reference"] = "auto"
    writer: Literal["builtin", "mindspore"] = "builtin"
    description: str = "mindshard"
    skip_bad: bool = False
    compat: bool = False
    strict: bool = False
    train_config: str | None = None
    system: str | None = None
    template_args: dict[str, Any] | None = None
    dedup_near: bool = False
    near_threshold: Annotated[float, Meta(ge=0.5, le=1)] = 0.7
    decontaminate: list[str | Source] | None = None
    split_by: Literal["random", "content"] = "random"
    document_end_id: TokenId | None = None  # in place of EOS, which a template may use too
    control_tokens: list[str] = []
    mix_by: MixUnit = "samples"
    max_repeats: Positive | None = None
    pack: Packing = "best-fit"
    # These two stand for `sources`, and are replaced by them before anything is stored.
    dataset_info: str | None = None
    dataset: str | list[str] | None = None


DEFAULT_RECIPE = Recipe(sources=[], tokenizer="")

# The first release refuses a key that it does not know, so any other is stored only if it is set.
_FIRST_RELEASE_KEYS = frozenset({
    "sources", "tokenizer", "template", "target", "seq_length", "target_length",
    "max_prompt_tokens", "max_answer_tokens", "truncate", "train", "padding", "shards", "seed",
    "validation", "test", "dedup", "shuffle", "pack_slots", "pack_split", "max_packs", "bos_id",
    "eos_id", "pad_id", "date", "encoder", "writer", "description", "skip_bad", "compat",
})  # fmt: skip


def stored_recipe(recipe: Recipe) -> dict[str, Any]:
    content: dict[str, Any] = msgspec.to_builtins(recipe)
    return {
        key: value
        for key, value in content.items()
        if key in _FIRST_RELEASE_KEYS or getattr(recipe, key) != getattr(DEFAULT_RECIPE, key)
    }
