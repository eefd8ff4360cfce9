"""Store a tool's result in an AnnData, and find it again.

Beside the tool's own fields, ``uns[key]`` records the `format`, the `tool`, its `params`, the
`shape` of the data, the other `slots` that belong to the result and the result that it was
`derived_from`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData, ImplicitModificationWarning

from genesieve._messages import listing, warn

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Slots:
    """The place for a result. Create it before the work, which checks that it can be written."""

    adata: AnnData
    key: str
    tool: str
    copy: bool = False

    def __post_init__(self) -> None:
        adata, key = self.adata, self.key
        _require_anndata(adata)
        if not isinstance(key, str) or key in ("", ".", "..") or "/" in key:
            raise ValueError(f"key_added must be a name without '/' to be saved, not {key!r}.")
        if key in adata.uns and _tool_of(adata.uns[key]) != self.tool and key != self.tool:
            raise ValueError(
                f"adata.uns[{key!r}] holds something other than a result of tl.{self.tool}, "
                "which would be lost. Choose another key_added, or delete it."
            )
        if adata.isbacked and self.copy:
            raise ValueError(
                "A backed AnnData cannot be copied. Use copy=False, or adata.to_memory()."
            )
        if adata.isbacked and adata.is_view:
            raise ValueError(
                "Results cannot be stored in a view of a backed AnnData. Pass the whole object "
                "with a mask, or load the view with adata.to_memory()."
            )

    def write(
        self,
        *,
        params: Mapping[str, Any],
        uns: Mapping[str, Any] | None = None,
        derived_from: str = "",
        **aligned: Mapping[str, Any],
    ) -> AnnData | None:
        """Replace the earlier result, and all that was derived from it; return the copy if asked.

        `aligned` takes ``obs``, ``var``, ``obsm`` and ``varm``, each from full slot names to
        values. In `uns`, keep labels in the cells of long tables, never in keys or column names.
        """
        record = {
            **(uns or {}),
            "format": FORMAT,
            "tool": self.tool,
            "params": {name: _storable(value) for name, value in params.items()},
            "shape": np.array(self.adata.shape),
            "slots": _storable([f"{part}:{name}" for part in aligned for name in aligned[part]]),
            "derived_from": derived_from,
        }
        adata = self.adata.copy() if self.copy else self.adata
        if adata.is_view:
            warn(
                "adata is a view. It becomes a copy that holds the result; its parent does not.",
                category=ImplicitModificationWarning,
            )
            adata.obs = adata.obs.copy()  # detaches it
        _discard(adata, self.key)
        for part, slots in aligned.items():
            for name, values in slots.items():
                getattr(adata, part)[name] = values
        adata.uns[self.key] = record
        return adata if self.copy else None


def read_result(
    adata: AnnData, key: str, tool: str, *, all_genes: bool = False, all_samples: bool = False
) -> Mapping[str, Any]:
    """Return ``uns[key]`` if it is a whole result of `tool`.

    Ask for `all_genes` or `all_samples` where a subset of them would make the answer wrong.
    """
    _require_anndata(adata)
    record = adata.uns.get(key)
    if _tool_of(record) != tool:
        others = [name for name, value in adata.uns.items() if _tool_of(value) == tool]
        hint = f", or pass one of these keys: {listing(others)}" if others else ""
        raise ValueError(f"adata.uns has no result under {key!r}. Run gs.tl.{tool} first{hint}.")
    if record["format"] > FORMAT:
        raise ValueError(
            f"The result {key!r} has format {record['format']}, but this version of genesieve "
            f"reads formats up to {FORMAT}. Upgrade genesieve."
        )
    checks = zip((all_samples, all_genes), record["shape"], adata.shape, strict=True)
    for (needed, then, now), noun in zip(checks, ("samples", "genes"), strict=True):
        if needed and then != now:
            raise ValueError(
                f"The result {key!r} was computed on {then:,} {noun}, but adata now has {now:,}. "
                f"Use the object from before subsetting, or run gs.tl.{tool} again."
            )
    for part, name in _slots_of(record):
        if name not in getattr(adata, part):
            raise ValueError(f"adata.{part}[{name!r}] is missing. Run gs.tl.{tool} again.")
    return record


def _require_anndata(adata: object) -> None:
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"Expected an AnnData of samples x genes, not a {type(adata).__name__}. "
            "Wrap a table with anndata.AnnData(table), or read a file with gs.read_expression."
        )


def _tool_of(record: object) -> str | None:
    return record.get("tool") if isinstance(record, Mapping) and "slots" in record else None


def _slots_of(record: Mapping[str, Any]) -> list[list[str]]:
    return [str(slot).split(":", 1) for slot in record["slots"]]


def _discard(adata: AnnData, key: str) -> None:
    record = adata.uns.pop(key, None)
    if _tool_of(record):
        for part, name in _slots_of(record):
            if name in getattr(adata, part):
                del getattr(adata, part)[name]
    for name, other in list(adata.uns.items()):
        if _tool_of(other) and other["derived_from"] == key:
            _discard(adata, name)


def _storable(value: Any) -> Any:
    """Turn a setting into something that both h5ad and zarr can hold."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int) and abs(value) >= 2**63:
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index):
        array = np.array(value)
        return array if array.dtype.kind in "biuf" else array.astype(str).astype(object)
    return type(value).__name__
