"""Words the options that worked on a record. Nothing else in a message names --field or --role."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, get_args

import msgspec

from converters.core.conversation import Item
from converters.core.errors import DroppedRecord, MalformedRecord
from converters.core.recipe import Slot, Source
from converters.layouts.tokenised import IDS
from converters.sources.advice.guesses import guesses_for
from converters.sources.advice.trial import Options, ReaderFactory, Trial, trial_of
from converters.sources.fields import Unread, fold, folded, look_up
from converters.sources.forms.reader import RecordReader
from converters.sources.forms.tokenised import TOKEN_COLUMNS, TOKENISED, NeedsText
from converters.sources.forms.turn_lists import EXCHANGES, as_record
from converters.sources.forms.turns import UnknownRole
from converters.sources.leftovers import TURN

_UNLIKE_THE_OTHERS = (
    "It is unlike the records before it. Save such records in a file of their own, or rewrite "
    "them from Python, with convert(transform=...)."
)
_CANNOT_READ = (
    "No naming of its fields or roles gives a sound sample. From Python, convert(transform=...) "
    "can rewrite each record first."
)
_CANNOT_USE = "No option uses it. From Python, convert(transform=...) can move it into a message."
_USE_IDS = f"--form {TOKENISED} would train on the record's {IDS}, and not on its text."
_CANNOT_USE_BESIDE_IDS = "If it says what is trained, turn it into `labels`."

_ROLES = ("user", "assistant", "system", "tool", "call")
_SLOTS_OF_TEXTS, _SLOTS_OF_LISTS = (
    ("input", "system", "reasoning", "question"),
    ("history", "tools"),
)
_MOST_NEW_ROLES, _MOST_GUESSES = 3, 24


@dataclass(frozen=True)
class Adviser:
    source: Source
    reads_pairs: bool = False
    new_reader: ReaderFactory = RecordReader
    # The codes of what the tokenizer and the template say of some items.
    warnings_on: Callable[[list[Item]], set[str]] = lambda _: set()

    def on_record(self, record: Any, neighbour: Any = None) -> str:
        """For one that was not read. `neighbour` was, and the advice must not change that."""
        if not isinstance(record, dict | list) or self._is_tokenised(record):
            return ""
        advice = self._on_text(record, neighbour)
        if neighbour is None and self._has_usable_ids(record):
            return _USE_IDS if advice == _CANNOT_READ else f"{advice} {_USE_IDS}".lstrip()
        return advice

    def _is_tokenised(self, record: Any) -> bool:
        has_ids = isinstance(record, dict) and IDS in map(fold, record)
        return has_ids and self.new_reader(self.source).tokenised.fits(record)

    def _has_usable_ids(self, record: Any) -> bool:
        if not isinstance(record, dict) or IDS not in map(fold, record):
            return False
        # Beside its text, a table's ids are not decoded. Only the options can be tried then.
        known = {name: value for name, value in record.items() if value is not Unread.VALUE}
        stand_in = {} if IDS in map(fold, known) else {IDS: [0]}
        return self._try(known | stand_in, Options(form=TOKENISED)) is not None

    def _on_text(self, record: dict[Any, Any] | list[Any], neighbour: Any) -> str:
        if (as_it_is := self._try(record, Options())) and as_it_is.is_sound(self.reads_pairs):
            return ""
        sound = [
            (options, trial)
            for guess in islice(self._guesses(record), _MOST_GUESSES)
            for options, trial in self._with_roles(record, guess)
            if trial.is_sound(self.reads_pairs)
        ]
        sound.sort(key=lambda entry: (entry[1].penalty, len(entry[0])))
        working = [entry for entry in sound if self._keeps(neighbour, entry[0])]
        if not working:
            return _UNLIKE_THE_OTHERS if sound else _CANNOT_READ
        (best, read), *others = working
        for options, trial in others:
            is_as_good = trial.penalty == read.penalty and options.roles == best.roles
            if is_as_good and trial.items != read.items:
                return f"{best} would read it, and {options} would read it in another way."
        return f"{best} would read it{' as plain text' * ('text' in best.fields)}."

    def _guesses(self, record: dict[Any, Any] | list[Any]) -> Iterator[Options]:
        yield Options()
        if self.source.form:
            unforced = replace(self, source=msgspec.structs.replace(self.source, form=None))
            if trial := unforced._try(record, Options()):
                yield Options(form=trial.form)
            return
        fields = as_record(record, self.source) if isinstance(record, list) else record
        yield from map(Options, filter(None, guesses_for(fields, self.reads_pairs)))

    def _with_roles(self, record: Any, options: Options) -> Iterator[tuple[Options, Trial]]:
        trial = self._read(record, options)
        if isinstance(trial, str):
            for role in _ROLES if len(options.roles) < _MOST_NEW_ROLES else ():
                roles = options.roles | {trial: role}
                yield from self._with_roles(record, replace(options, roles=roles))
        elif trial and options:
            yield options, trial

    def _keeps(self, neighbour: Any, options: Options) -> bool:
        if neighbour is None:
            return True
        before, after = self._try(neighbour, Options()), self._try(neighbour, options)
        return not before or (after is not None and after.items == before.items)

    def _try(self, record: Any, options: Options) -> Trial | None:
        trial = self._read(record, options)
        return None if isinstance(trial, str) else trial

    def _read(self, record: Any, options: Options) -> Trial | str | None:
        """A text is the speaker who has no role."""
        if not options.can_be_typed:
            return None
        try:
            return trial_of(record, self.new_reader(options.added_to(self.source)))
        except UnknownRole as fault:
            return fault.speaker
        except (MalformedRecord, DroppedRecord, NeedsText):
            return None

    def on_unused(self, record: Any, name: str) -> str:
        """How to use a field that the record leaves over, and how to leave it out."""
        before, own = self._try(record, Options()), name.removeprefix(TURN)
        assert before

        def ends_warning(trial: Trial) -> bool:
            return trial.unused <= before.unused - {name} and trial.warnings <= before.warnings

        slots: tuple[str, ...] = ("content",) if own != name else (own,)
        text = _only_text(own, look_up(folded(record), own)) if isinstance(record, dict) else None
        if own == name and own not in get_args(Slot):
            slots = _SLOTS_OF_TEXTS * bool(text) + _SLOTS_OF_LISTS
        paths = {slot: text if text and slot in _SLOTS_OF_TEXTS else own for slot in slots}
        uses = [
            str(options)
            for options in (
                Options({slot: paths[slot]}) for slot in slots if slot not in self.source.fields
            )
            if (trial := self._try(record, options))
            and ends_warning(trial)
            and trial.items != before.items
            and trial.is_sound(self.reads_pairs)
            and self.warnings_on(trial.items) <= self.warnings_on(before.items)
        ]
        advice = f"{' or '.join(uses)} would use it." if uses else _CANNOT_USE
        if before.form == TOKENISED:
            advice = _CANNOT_USE_BESIDE_IDS
        elif name in TOKEN_COLUMNS and self._has_usable_ids(record):
            advice = _USE_IDS
        for ignored in (own, own.partition(".")[0])[:: -1 if "*" in own else 1]:
            trial = self._try(record, options := Options(ignored=(ignored,)))
            if trial and ends_warning(trial) and trial.items == before.items:
                return f"{advice} To leave it out: {options}"
        return advice

    def on_array(self, entries: list[Any]) -> str:
        """For an array whose entries are read as records, though it may be one dialogue."""
        advice = []
        names_their_fields = self.source.fields or self.source.filters  # which a dialogue lacks
        whole = None if names_their_fields else self._try(entries, Options(form=EXCHANGES))
        if whole and whole.is_sound(self.reads_pairs) and whole.form == EXCHANGES:
            advice.append(
                f"If each is one dialogue, pass {Options(form=EXCHANGES)} to keep it whole."
            )
        else:
            advice.append("If each is one dialogue, save it as `messages`.")
        first = self._try(entries[0], Options())
        if first and all(self._try(entry, Options(form=first.form)) for entry in entries):
            advice.append(f"If not, {Options(form=first.form)} says so.")
        else:
            advice.append("If not, save the records one to a line.")
        return " ".join(advice)


def _only_text(path: str, value: Any) -> str | None:
    """The path of a text that is all that a field holds, as in a list of one."""
    if isinstance(value, dict | list) and len(value) == 1:
        [(step, inner)] = value.items() if isinstance(value, dict) else enumerate(value)
        return _only_text(f"{path}.{step}", inner)
    return path if isinstance(value, str) else None
