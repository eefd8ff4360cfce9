"""Errors, warnings and log lines that Python and the command line each spell in their own way.

A message is a cause and then its remedies, each a sentence of its own::

    raise InputError(
        f"{arg('groupby', column)} has one class.",
        "Name another column.",
        f"Or widen {arg('groups')}.",
    )

`arg` marks the name of an argument. Python shows ``groupby='arm'`` and a command shows
``--groupby 'arm'``. A command leaves out each remedy that names an option it lacks.
"""

import difflib
import json
import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeAlias

Speller: TypeAlias = Callable[..., str | None]
"""Takes an argument's name, and its value if it has one. Gives `None` if there is no such thing."""

_logger = logging.getLogger("genesieve")
_MARK = "\ufdd0"  # Unicode reserves it for a program's own use, so no text has it


def _marked(**fields: Any) -> str:
    return f"{_MARK}{json.dumps(fields)}{_MARK}"


def arg(name: str, *value: Any) -> str:
    """Mark an argument in a sentence, with the `value` that it has or should have."""
    return _marked(name=name, value=[_literal(each) for each in value])


def either(python: str, command: str) -> str:
    """Mark words that differ between the two interfaces. Both may hold `arg`."""
    return _marked(python=python, command=command)


def in_python(sentence: str) -> str:
    """Mark a remedy that takes Python."""
    return either(sentence, "")


def on_command_line(sentence: str) -> str:
    """Mark a remedy that only commands offer."""
    return either("", sentence)


def obs_column(name: Any) -> str:
    """Name a column of the samples' annotations."""
    return either(f"adata.obs[{name!r}]", f"Column {name!r}")


def _literal(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _literal(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_literal(each) for each in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _as_keyword(name: str, *value: Any) -> str:
    return f"{name}={value[0]!r}" if value else name


@dataclass(frozen=True)
class Message:
    """A cause and its remedies, with the arguments that they name still marked."""

    sentences: tuple[str, ...]

    def __str__(self) -> str:
        return self._spelled("python", _as_keyword)

    def for_command(self, option: Speller) -> str:
        """Spell it for a command that has the options that `option` knows."""
        return self._spelled("command", option)

    def _spelled(self, interface: str, speller: Speller) -> str:
        spelled = [_spell(sentence, interface, speller) for sentence in self.sentences]
        kept = [text for k, (text, offered) in enumerate(spelled) if text and (offered or not k)]
        return " ".join(kept)


def _spell(sentence: str, interface: str, speller: Speller) -> tuple[str, bool]:
    """Return the words, and whether the interface has every argument that they name."""
    parts, offered = sentence.split(_MARK), True
    for k in range(1, len(parts), 2):
        fields = json.loads(parts[k])
        if "name" in fields:
            words = speller(fields["name"], *fields["value"])
            parts[k], known = words or _as_keyword(fields["name"], *fields["value"]), bool(words)
        else:
            parts[k], known = _spell(fields[interface], interface, speller)
        offered &= known
    return "".join(parts), offered


def message_of(problem: BaseException | str) -> Message:
    """Return the message that an error or a warning carries; any other text is taken as it is."""
    return getattr(problem, "wording", None) or Message((str(problem).replace(_MARK, ""),))


class _Worded(Exception):
    def __init__(self, *sentences: str) -> None:
        self.wording = Message(sentences)
        super().__init__(str(self.wording))


class InputError(_Worded, ValueError):
    """The data or the arguments cannot be used. Takes the cause, then the remedies."""


class TooLargeError(_Worded, MemoryError):
    """The job would not fit in memory. Takes the cause, then the remedies."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it could prove its answer optimal."""


def warn(*sentences: str, category: type[Warning] = UserWarning) -> None:
    """Warn about a doubtful result, pointing at the user's line. Call it outside the pool."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "genesieve":
        level, frame = level + 1, frame.f_back
    warning: Any = category(str(Message(sentences)))
    warning.wording = Message(sentences)
    warnings.warn(warning, stacklevel=level)


def log(message: str) -> None:
    """Report a step to the logger, and on stderr if scanpy's verbosity asks for steps."""
    _logger.info(message)
    settings = getattr(sys.modules.get("scanpy"), "settings", None)
    if settings is not None and settings.verbosity >= 2:
        print(message, file=sys.stderr)


def listing(items: Iterable[object], limit: int = 5) -> str:
    """Quote the first few items: ``'a', 'b' and 7 more``."""
    quoted = [repr(str(item)) for item in items]
    more = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return (", ".join(quoted[:limit]) or "none") + more


def alternatives(wanted: object, present: Iterable[object]) -> str:
    """Say what could stand in place of a name that was not found."""
    by_case = {str(name).casefold(): str(name) for name in present}
    close = difflib.get_close_matches(str(wanted).casefold(), by_case, n=1)
    guess = f"Did you mean {by_case[close[0]]!r}? " if close else ""
    return f"{guess}Available: {listing(by_case.values(), 12)}."
