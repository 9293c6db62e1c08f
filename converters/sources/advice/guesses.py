"""Which --field options are worth trying on a record that was not read, the likelier first."""

import re
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from converters.sources.fields import fold, parsed_if_json
from converters.sources.forms.answer_fields import REASONING
from converters.sources.forms.dialogue_fields import DIALOGUE_FIELDS
from converters.sources.forms.names import ANY_ANSWERS, CONTEXTS, QUESTIONS, TURN_LISTS
from converters.sources.forms.turns import ROLE_KEYS
from converters.sources.images import IMAGE_FIELDS
from converters.sources.leftovers import is_metadata, is_prose

Slots = dict[str, str]

_ASKS = re.compile(r"q|src|source|user|human|.*(ask|ques|inst|prompt|input|问|指令|输入).*")
_ANSWERS = re.compile(r"a|tgt|bot|assistant|.*(ans|repl|resp|out|targ|答|回复|输出).*")
_WORSE = re.compile(r".*(bad|wors|los|reject|neg|non_?pref|dispref|差|错).*")
_BETTER = re.compile(r".*(good|bett|best|win|pref|accept|pos|chosen|好|优).*")
_SPEAKER = re.compile(r"from|who|name|type|.*(role|speak|sender|author|actor|agent|角色|说话).*")
_HAVE_A_MEANING = {
    *(*QUESTIONS, *CONTEXTS, *ANY_ANSWERS, *TURN_LISTS),
    *(*DIALOGUE_FIELDS, *REASONING, *IMAGE_FIELDS, *ROLE_KEYS),
}
_DEEPEST, _MOST_PLACES, _MOST_TEXTS = 3, 200, 4


def guesses_for(record: dict[Any, Any], reads_pairs: bool) -> Iterator[Slots]:
    places = dict(islice(_places(record), _MOST_PLACES))
    names = {fold(name) for name, value in record.items() if value is not None}
    for path, value in places.items():
        if (turns := _list_of_objects(value)) and fold(path) not in DIALOGUE_FIELDS:
            slots = {} if fold(path) in TURN_LISTS else {"conversation": path}
            yield slots
            yield from (slots | keys for keys in _turn_keys(turns))
    texts = [path for path, value in places.items() if isinstance(value, str) and value.strip()]
    free = [path for path in texts if _root(path) not in _HAVE_A_MEANING]
    free = [
        p for p in free if fold(p) == "source" or not is_metadata(fold(p)) or is_prose(places[p])
    ]
    sentences = [path for path in free if is_prose(places[path])]
    if len(sentences) > 1 and not (_matching(texts, _ASKS) or _matching(texts, _ANSWERS)):
        free = sentences  # the others are labels
    questions = _likely(texts, free, names, QUESTIONS, _ASKS)
    if names.isdisjoint(QUESTIONS) and not names.isdisjoint(CONTEXTS):
        questions = _matching(free, _ASKS) or [p for p in texts if _root(p) in CONTEXTS] or free
    if reads_pairs:
        yield from _pairs(texts, questions)
    elif names.isdisjoint(TURN_LISTS):
        answers = _likely(texts, free, names, ANY_ANSWERS, _ANSWERS)
        for question, answer in product(questions[:_MOST_TEXTS], answers[:_MOST_TEXTS]):
            is_only_the_order = question in answers and answer in questions
            if question != answer and (
                texts.index(question) < texts.index(answer) or not is_only_the_order
            ):
                yield {"question": question, "answer": answer} | _input(question, answer, names)
        if names.isdisjoint((*QUESTIONS, *ANY_ANSWERS, *ROLE_KEYS)) and free:
            yield {"text": max(free, key=lambda path: len(places[path]))}


def _places(value: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Of a list of texts, only the first of several answers, or the two sides of an exchange."""
    for key, inner in value.items():
        path = f"{prefix}{key}".strip()
        yield path, inner
        if isinstance(inner, dict) and path.count(".") + 1 < _DEEPEST:
            yield from _places(inner, f"{path}.")
        elif isinstance(inner, list):
            is_exchange = len(inner) == 2 and fold(key) not in _HAVE_A_MEANING
            for number, entry in enumerate(
                inner[: 1 if fold(key) in ANY_ANSWERS else 2 * is_exchange]
            ):
                yield f"{path}.{number}", entry


def _root(path: str) -> str:
    return fold(path.partition(".")[0])


def _matching(paths: list[str], pattern: re.Pattern[str]) -> list[str]:
    return [path for path in paths if pattern.fullmatch(fold(path.rpartition(".")[2]))]


def _likely(
    texts: list[str],
    free: list[str],
    names: set[str],
    usual: tuple[str, ...],
    hint: re.Pattern[str],
) -> list[str]:
    """If the record has a field of the usual name, no other may take its place."""
    if not names.isdisjoint(usual):
        return [path for path in texts if _root(path) in usual]
    return _matching(free, hint) or free


def _input(question: str, answer: str, names: set[str]) -> Slots:
    """Named fields are joined with no other, unless that is named too."""
    others = [name for name in CONTEXTS if name in names - {_root(question), _root(answer)}]
    return {"input": others[0]} if others and fold(question) != "instruction" else {}


def _pairs(texts: list[str], questions: list[str]) -> Iterator[Slots]:
    """Only their names can say which answer is the better one."""
    worse = _matching(texts, _WORSE)[:_MOST_TEXTS]
    others = [path for path in texts if path not in worse]
    better = _matching(others, _BETTER) or [path for path in others if fold(path) in ANY_ANSWERS]
    for chosen, rejected in product(better[:_MOST_TEXTS], worse):
        sides = {"chosen": chosen, "rejected": rejected}
        yield sides
        asking = [path for path in questions if path not in (chosen, rejected)]
        yield from ({"question": question} | sides for question in asking[:_MOST_TEXTS])


def _list_of_objects(value: Any) -> list[dict[Any, Any]]:
    value = parsed_if_json(value)
    are_objects = isinstance(value, list) and all(isinstance(entry, dict) for entry in value)
    return value if are_objects else []


def _turn_keys(turns: list[dict[Any, Any]]) -> Iterator[Slots]:
    """The speaker's key has a telling name, or its values come again. The text is the longest."""
    texts = {
        str(key): [turn[key] for turn in turns]
        for key in islice(turns[0], _MOST_PLACES)
        if all(isinstance(turn.get(key), str) for turn in turns)
    }
    for role, speakers in texts.items():
        others = [key for key in texts if key != role and not is_metadata(f"turns.{fold(key)}")]
        if others and (_SPEAKER.fullmatch(fold(role)) or 1 < len(set(speakers)) <= len(turns) / 2):
            content = max(others, key=lambda key: sum(map(len, texts[key])))
            yield ({} if fold(role) in ROLE_KEYS else {"role": role}) | {"content": content}
