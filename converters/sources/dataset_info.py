"""Entries of LLaMA-Factory's dataset_info.json, as the sources of a recipe."""

import difflib
import json
from pathlib import Path
from typing import Any, Literal

import msgspec

from converters.core.errors import MindshardError
from converters.core.files.typed_yaml import checked
from converters.core.notices import Notices, warning
from converters.core.recipe import Positive

_UNKNOWN_KEY = warning(
    "unknown_dataset_info_key",
    "{where}: {key!r} means nothing to LLaMA-Factory.",
    "Correct or remove it.",
)

_USUAL_COLUMNS = {
    "prompt": "instruction",
    "query": "input",
    "response": "output",
    "messages": "conversations",
}
# LLaMA-Factory's name for a column or a tag, and ours.
_ANY_SLOTS = {"system": "system", "tools": "tools", "images": "images", "kto_tag": "label"}
_ALPACA_SLOTS = {"prompt": "question", "query": "input", "history": "history"}
_TURN_SLOTS = {"role_tag": "role", "content_tag": "content"}
_ROLES = {
    "user_tag": "user",
    "assistant_tag": "assistant",
    "observation_tag": "tool",
    "function_tag": "call",
    "system_tag": "system",
}
_COLUMNS = {*_USUAL_COLUMNS, *_ANY_SLOTS, "history", "chosen", "rejected", "videos", "audios"}


class _DatasetEntry(msgspec.Struct):
    hf_hub_url: str | None = None
    ms_hub_url: str | None = None
    om_hub_url: str | None = None
    script_url: str | None = None
    cloud_file_name: str | None = None
    file_name: str | None = None
    file_sha1: str | None = None  # older releases wrote it, and none checks it now
    formatting: Literal["alpaca", "sharegpt", "openai"] = "alpaca"
    ranking: bool = False
    subset: str | None = None
    split: str = "train"
    folder: str | None = None
    num_samples: Positive | None = None
    columns: dict[str, str | None] | None = None
    tags: dict[str, str | None] = {}


def sources_of(
    path: Path, names: list[str], wants_pairs: bool, base: Path, notices: Notices
) -> list[dict[str, Any]]:
    """`path` is relative to `base`, and so are the sources' paths. Only named entries are read."""
    if (base / path).is_dir():
        path /= "dataset_info.json"
    entries, sources = _read(base / path), []
    for name in names:
        where = f"{path}, dataset {name!r}"
        if name not in entries:
            close = difflib.get_close_matches(name, entries, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "Check --dataset."
            raise MindshardError(f"{where}: there is no such entry. {hint}")
        entry = checked(entries[name], _DatasetEntry, where)
        for key in _unknown_keys(entries[name], entry):
            notices.add(_UNKNOWN_KEY.filled(where=where, key=key))
        if wants_pairs and not entry.ranking:
            raise MindshardError(f'{where}: holds no pairs, since it lacks "ranking": true.')
        source = {"name": name, **_origin(entry, path.parent, where)}
        source |= {"fields": _fields(entry, where), "roles": _roles(entry), "llama_factory": True}
        sources.append(source | {"num_samples": entry.num_samples})
    return sources


def _read(path: Path) -> dict[str, Any]:
    try:
        entries = json.loads(path.read_bytes())
    except OSError as error:
        raise MindshardError(f"{path}: cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise MindshardError(f"{path}: is not valid UTF-8 JSON: {error}.") from error
    if not isinstance(entries, dict):
        raise MindshardError(f"{path}: does not map names to entries. Is this the right file?")
    return entries


def _unknown_keys(given: dict[str, Any], entry: _DatasetEntry) -> list[str]:
    return [
        *(key for key in given if key not in _DatasetEntry.__struct_fields__),
        *(key for key in entry.columns or () if key not in _COLUMNS),
        *(key for key in entry.tags if key not in _ROLES | _TURN_SLOTS),
    ]


def _origin(entry: _DatasetEntry, folder: Path, where: str) -> dict[str, Any]:
    """In LLaMA-Factory's order of priority."""
    if entry.hf_hub_url:
        place = {"hub": entry.hf_hub_url, "config": entry.subset, "data_dir": entry.folder}
        return place | {"split": entry.split, "into": "train"}
    for key in ("ms_hub_url", "om_hub_url", "script_url", "cloud_file_name"):
        if getattr(entry, key):
            raise MindshardError(
                f"{where}: {key} cannot be read. Save the data to a file, and put file_name in "
                "that key's place."
            )
    if not entry.file_name:
        raise MindshardError(f"{where}: has neither file_name nor hf_hub_url.")
    if entry.split != "train":
        raise MindshardError(f"{where}: a file has no split {entry.split!r}. Remove that key.")
    place = {"path": str(folder / entry.file_name)}
    return place | ({"image_folder": str(folder)} if "images" in (entry.columns or ()) else {})


def _fields(entry: _DatasetEntry, where: str) -> dict[str, str]:
    """Once `columns` is given, a column that it leaves out has no default."""
    given = _USUAL_COLUMNS if entry.columns is None else entry.columns
    columns = {key: name for key, name in given.items() if name}
    if media := columns.keys() & {"videos", "audios"}:
        raise MindshardError(f"{where}: has {min(media)}, and only text and images can be stored.")
    if entry.formatting != "alpaca":
        slots, needed = {"messages": "conversation", **_ANY_SLOTS}, ["messages"]
    elif not (entry.ranking or columns.keys() - {"prompt"}):  # for pretraining
        slots, needed = {"prompt": "text"}, ["prompt"]
    else:
        slots, needed = _ALPACA_SLOTS | _ANY_SLOTS, ["prompt"]
        if "prompt" not in columns and "query" in columns:
            columns["prompt"] = columns.pop("query")
        if not entry.ranking:
            slots, needed = slots | {"response": "answer"}, [*needed, "response"]
    if entry.ranking:
        slots |= {"chosen": "chosen", "rejected": "rejected"}
        needed += ["chosen", "rejected"]
    if missing := [key for key in needed if key not in columns]:
        raise MindshardError(f"{where}: its columns lack {' and '.join(missing)}.")
    named = columns | {key: name for key, name in entry.tags.items() if name}
    return {slot: named[key] for key, slot in (slots | _TURN_SLOTS).items() if key in named}


def _roles(entry: _DatasetEntry) -> dict[str, str]:
    """An `openai` entry may give calls the assistant's own tag."""
    named = ((entry.tags.get(key), role) for key, role in reversed(_ROLES.items()))
    return {name: role for name, role in named if name}
