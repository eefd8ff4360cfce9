"""Bring a stored result of an earlier format up to the current one, as it is read.

What is stored stays as it is. Each module has the `UPGRADES` of some tools: functions from a
record of format 1, its AnnData and its key to the fields that format 2 adds or changes.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from anndata import AnnData

from genesieve._anndata.migrations import markers, modules, panels, stability

Upgrade: TypeAlias = Callable[[Mapping[str, Any], AnnData, str], Mapping[str, Any]]

_UPGRADES: dict[str, Upgrade] = {
    **panels.UPGRADES,
    **stability.UPGRADES,
    **modules.UPGRADES,
    **markers.UPGRADES,
}


def from_format_1(record: Mapping[str, Any], adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the record as format 2 has it."""
    undeclared = dict.fromkeys(["sample_key", "batch_key", "covariates"])
    record = {**record, "params": {**undeclared, **record["params"]}}
    upgrade = _UPGRADES.get(record["tool"])
    return {**record, **(upgrade(record, adata, key) if upgrade else {})}
