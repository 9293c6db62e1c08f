"""The options that `convert` and `converters.belle` share. None means: as the recipe says."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from converters.core import limits
from converters.core.data_files import declared_names

F = TypeVar("F", bound=Callable[..., Any])

SEQ_LENGTH = click.IntRange(1, limits.SEQ_LENGTH)
SHARDS = click.IntRange(1, limits.SHARDS)
TEMPLATE_HELP = (
    f"A .jinja file, a family's .yaml file, or one of: {', '.join(declared_names('tokenizers'))}."
)


def choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def _pairs(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str] | None:
    if not all("=" in value for value in values):
        raise click.BadParameter("write it as NAME=VALUE.")
    return dict(value.split("=", 1) for value in values) or None


def count_or_ratio(_: click.Context, __: click.Parameter, value: str | None) -> float | None:
    try:
        return None if value is None else int(value) if value.isdecimal() else float(value)
    except ValueError:
        raise click.BadParameter("write a count such as 500, or a ratio such as 0.1.") from None


def _or_none(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return list(values) or None


as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as JSON on stdout."
)

_SHARED = [
    click.option(
        "--target",
        type=choice(*declared_names("schemas")),
        help="The row layout that the trainer expects: aligned for legacy models, shifted "
        "or packed for mcore models and GLM.  [default: aligned]",
    ),
    click.option(
        "--truncate",
        type=choice("right", "left", "turns", "drop"),
        help="For a sample that is too long: cut its end (right) or its start (left), keep its "
        "first whole turns, or drop it.  [default: right]",
    ),
    click.option(
        "--train",
        type=choice("answers", "last", "everything"),
        help="Train on all answers, only the last one, or every token.  [default: answers]",
    ),
    click.option(
        "--field",
        "fields",
        multiple=True,
        callback=_pairs,
        metavar="SLOT=NAME",
        help="Name a field of your records. Slots: question, input, answer, system, "
        "history, conversation, role, content, tools, text.",
    ),
    click.option(
        "--role",
        "roles",
        multiple=True,
        callback=_pairs,
        metavar="NAME=ROLE",
        help="Say that a speaker is the user, assistant, system or tool.",
    ),
    click.option(
        "--filter",
        "filters",
        multiple=True,
        callback=_or_none,
        metavar="RULE",
        help="Keep only records that pass: 'output matches REGEX', "
        "'chars(conversations.*.value) < 2000', 'tokens(output) > 5'.",
    ),
    click.option(
        "--limit",
        type=click.IntRange(1),
        metavar="N",
        help="Read only the first N records of each INPUT.",
    ),
    click.option(
        "--dedup", is_flag=True, default=None, help="Keep the first of identical samples."
    ),
    click.option("--shuffle", is_flag=True, default=None, help="Store the rows in seeded order."),
    click.option(
        "--max-prompt-tokens",
        type=SEQ_LENGTH,
        metavar="N",
        help="Cut what precedes the first trained token to N tokens.",
    ),
    click.option(
        "--max-answer-tokens",
        type=SEQ_LENGTH,
        metavar="N",
        help="Cut a sample to N tokens from its first trained one.",
    ),
    click.option(
        "--padding",
        type=choice("right", "random"),
        help="Pad on the right, or split the padding between both ends at random.  "
        "[default: right]",
    ),
    click.option(
        "--pack-split",
        is_flag=True,
        default=None,
        help="Fill packs in order, and let a sample go on in the next.",
    ),
    click.option(
        "--max-packs",
        type=click.IntRange(1),
        metavar="N",
        help="Write at most N packed rows in each split.",
    ),
    click.option(
        "--executor",
        type=choice("local", "ray"),
        default="local",
        help="ray uses the running cluster; its nodes must share the output's folder.",
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        help="The encoding of text files, such as gb18030 or utf-16.  [default: utf-8]",
    ),
    click.option(
        "--skip-bad",
        is_flag=True,
        default=None,
        help="Go on past malformed records. The rejects file lists them.",
    ),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**31 - 1),
        metavar="N",
        help="The seed for every random choice, and for the printed YAML.  [default: 0]",
    ),
    click.option(
        "--pack-slots",
        type=click.IntRange(2),
        metavar="N",
        help="Length of actual_seq_len; a packed row holds fewer samples.  [default: 128]",
    ),
    *(
        click.option(
            f"--{kind}-id",
            type=click.IntRange(0),
            metavar="ID",
            help=f"Use this instead of the model's {kind.upper()} id.",
        )
        for kind in ("bos", "eos", "pad")
    ),
    click.option(
        "--date",
        metavar="YYYY-MM-DD",
        help="The date for templates that print today's date.  [default: 2024-07-26]",
    ),
    click.option(
        "--encoder",
        type=choice("auto", "fast", "reference"),
        help="For a tokenizer.json: fastokens where it is proven equal, or tokenizers. "
        "auto takes the fast one for large inputs.  [default: auto]",
    ),
    click.option(
        "--writer",
        type=choice("builtin", "mindspore"),
        help="mindspore writes through FileWriter.  [default: builtin]",
    ),
    click.option(
        "--compat",
        is_flag=True,
        default=None,
        help="Give exactly the rows of MindFormers' Baichuan2 script, faults included.",
    ),
    click.option(
        "--workers",
        type=click.IntRange(1),
        metavar="N",
        help="Worker processes. The output does not depend on it.  [default: usable cores]",
    ),
    click.option(
        "--overwrite", is_flag=True, help="Replace an earlier set, once the new is whole."
    ),
    click.option(
        "--dry-run",
        is_flag=True,
        help="Write nothing. From the first records, show samples, lengths, and what each "
        "--seq-length would cut, drop and pad.",
    ),
    as_json,
]


def shared(command: F) -> F:
    for option in reversed(_SHARED):
        command = option(command)
    return command


split = click.option(
    "--split",
    default="train",
    type=choice("train", "validation", "test"),
    help="The split of an output folder.",
)

decoding_tokenizer = click.option(
    "--tokenizer",
    metavar="PATH|HUB_NAME|demo",
    help="To read a set from another writer as text.  [default: the set's own copy]",
)
