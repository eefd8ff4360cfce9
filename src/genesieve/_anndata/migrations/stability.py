"""Assessments of stability of format 1."""

from collections.abc import Callable, Mapping
from typing import Any

UPGRADES: dict[str, Callable[..., Mapping[str, Any]]] = {}
