"""Assessments of stability of format 1."""

from collections.abc import Callable, Mapping
from typing import Any


def _upgrade(record: Mapping[str, Any], *_: Any) -> Mapping[str, Any]:
    """They had classes only, with no batches and no included genes."""
    params = {"include": None, "event": None, **record["params"]}
    return {"chance": 1 / record["n_classes"], "params": params}


UPGRADES: dict[str, Callable[..., Mapping[str, Any]]] = {"stability": _upgrade}
