"""How the running command spells the arguments that a message names."""

from collections.abc import Collection
from contextvars import ContextVar
from functools import partial
from typing import Any

from genesieve._messages import message_of

OPTIONS: ContextVar[Collection[str]] = ContextVar("genesieve_options", default=())
"""Those of the running command."""

_RENAMED = {"sample_key": "donor", "batch_key": "batch", "n_jobs": "threads", "rng": "seed"}
_SWITCHED_OFF = {"sample_key": "--independent"}


def spelled(problem: BaseException | str) -> str:
    """Put an error or a warning on one line, in the running command's terms."""
    return " ".join(message_of(problem).for_command(partial(_option, OPTIONS.get())).split())


def _option(options: Collection[str], name: str, *given: Any) -> str | None:
    value, word = given[0] if given else True, _RENAMED.get(name, name).replace("_", "-")
    option = _SWITCHED_OFF.get(name, f"--no-{word}") if value is False else f"--{word}"
    if option not in options:
        return None
    if value is None or value == "auto":
        return f"no {option}"
    if isinstance(value, dict):
        value = [f"{column}={wanted}" for column, wanted in value.items()]
    values = [] if isinstance(value, bool) else value if isinstance(value, list) else [value]
    return " ".join([option, *map(repr, values)])
