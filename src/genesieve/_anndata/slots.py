"""Store a tool's result in an AnnData, and find it again.

Beside the tool's own fields, such as its `model`, ``uns[key]`` records the `format`, the `tool`,
its `params`, the `design`, the `outliers` left out, the `shape` of the data, the other `slots`
that belong to the result, `checksums` of their rows, and the result that it was `derived_from`.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData, ImplicitModificationWarning
from numpy.typing import NDArray

from genesieve._anndata.design import NamedDesign
from genesieve._anndata.migrations import from_format_1
from genesieve._messages import InputError, arg, either, in_python, listing, warn

FORMAT = 2

_ALIGNED = ("obs", "var", "obsm", "varm")


@dataclass(frozen=True, eq=False)
class Slots:
    """The place for a result. Create it before the work, which checks that it can be written.

    Name the slots that are known by then, so that a clash with the user's own is found at once.
    """

    adata: AnnData
    key: str
    tool: str
    copy: bool = False
    obs: Collection[str] = ()
    var: Collection[str] = ()
    obsm: Collection[str] = ()
    varm: Collection[str] = ()

    def __post_init__(self) -> None:
        adata, key = self.adata, self.key
        require_anndata(adata)
        if not isinstance(key, str) or key in ("", ".", "..") or "/" in key:
            raise InputError(
                f"{arg('key_added')} must be a name without '/' to be saved, not {key!r}."
            )
        if key in adata.uns and _tool_of(adata.uns[key]) != self.tool:
            raise self._clash("uns", key)
        self._require_free({part: getattr(self, part) for part in _ALIGNED})
        if adata.isbacked and self.copy:
            raise InputError(
                "A backed AnnData cannot be copied.", "Use copy=False, or adata.to_memory()."
            )
        if adata.isbacked and adata.is_view:
            raise InputError(
                "Results cannot be stored in a view of a backed AnnData.",
                "Pass the whole object with a mask, or load the view with adata.to_memory().",
            )

    def write(
        self,
        *,
        params: Mapping[str, Any],
        design: NamedDesign | None = None,
        uns: Mapping[str, Any] | None = None,
        derived_from: str = "",
        **aligned: Mapping[str, Any],
    ) -> AnnData | None:
        """Replace the earlier result, and all that was derived from it; return the copy if asked.

        `aligned` takes ``obs``, ``var``, ``obsm`` and ``varm``, each from full slot names to
        values. In `uns`, keep labels in the cells of long tables, never in keys or column names.
        The arguments of the `design` join the `params`.
        """
        self._require_free(aligned)
        record = dict(uns or {})
        if design is not None:
            params = {**design.params, **params}
            record |= {"design": design.table(), "outliers": _storable(design.outliers)}
        if scores := aligned.get("obsm"):
            record["checksums"] = _checksums(list(scores.values()))
        record |= {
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
        for key in list(_with_derived(adata, self.key)):
            for part, name in _slots_of(adata.uns.pop(key)):
                if name in getattr(adata, part):
                    del getattr(adata, part)[name]
        for part, slots in aligned.items():
            if part in ("obs", "var") and len(slots) > 20:  # pandas dislikes many insertions
                table = getattr(adata, part)
                setattr(adata, part, pd.concat([table, pd.DataFrame(slots, table.index)], axis=1))
            else:
                for name, values in slots.items():
                    getattr(adata, part)[name] = values
        adata.uns[self.key] = record
        return adata if self.copy else None

    def _require_free(self, wanted: Mapping[str, Collection[str]]) -> None:
        adata = self.adata
        ours = [
            slot for key in _with_derived(adata, self.key) for slot in _slots_of(adata.uns[key])
        ]
        for part, names in wanted.items():
            for name in names:
                if name in getattr(adata, part) and [part, name] not in ours:
                    raise self._clash(part, name)

    def _clash(self, part: str, name: str) -> InputError:
        return InputError(
            f"{either('adata.', 'In the data, ')}{part}[{name!r}] holds something other than this "
            f"result of tl.{self.tool}, which would be lost.",
            "Rename or delete it.",
            f"Or choose another {arg('key_added')}.",
        )


def find_key(adata: AnnData, key: str | None, *tools: str) -> str:
    """Return `key` or, if it is `None`, that of the only stored result of any of `tools`.

    Among several, a lone one under its tool's own name is meant.
    """
    require_anndata(adata)
    if key is not None:
        return key
    stored = _keys_of(adata, tools)
    meant = stored if len(stored) < 2 else [name for name in stored if name in tools]
    if stored and len(meant) != 1:
        raise InputError(
            f"There are several results: {listing(stored)}.", f"Name one with {arg('key')}."
        )
    return meant[0] if meant else tools[0]


def read_result(
    adata: AnnData, key: str, *tools: str, all_genes: bool = False, all_samples: bool = False
) -> Mapping[str, Any]:
    """Return ``uns[key]``, in the current format, if it is a whole result of one of `tools`.

    Ask for `all_genes` or `all_samples` where a subset of them would make the answer wrong.
    """
    require_anndata(adata)
    record = adata.uns.get(key)
    if (tool := _tool_of(record)) not in tools:
        others = _keys_of(adata, tools)
        raise InputError(
            f"{either('adata.uns', 'The file')} has no result under {key!r}.",
            in_python(f"Run gs.tl.{tools[0]} first."),
            f"Or pass one of these as {arg('key')}: {listing(others)}." if others else "",
        )
    if record["format"] > FORMAT:
        raise InputError(
            f"The result {key!r} has format {record['format']}, but this version of genesieve "
            f"reads formats up to {FORMAT}.",
            "Upgrade genesieve.",
        )
    again = in_python(f"Run gs.tl.{tool} again.")
    checks = zip((all_samples, all_genes), record["shape"], adata.shape, strict=True)
    for (needed, then, now), noun in zip(checks, ("samples", "genes"), strict=True):
        if needed and then != now:
            raise InputError(
                f"The result {key!r} was computed on {then:,} {noun}, but there are now {now:,}.",
                "Use the object from before subsetting.",
                in_python(f"Or run gs.tl.{tool} again."),
            )
    for part, name in _slots_of(record):
        if name not in getattr(adata, part):
            raise InputError(f"{either('adata.', '')}{part}[{name!r}] is missing.", again)
    if foreign := _count_foreign(adata, record):
        raise InputError(
            f"The scores of {foreign:,} samples do not come from the run that {key!r} describes, "
            "as after concatenating objects that were analysed apart, so they cannot be labelled.",
            again,
            in_python("Or score the other samples with gs.tl.predict."),
        )
    return from_format_1(record, adata, key) if record["format"] == 1 else record


def require_anndata(adata: object) -> None:
    """Raise `TypeError` for anything else. Load the annotations of one that was read lazily."""
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"Expected an AnnData of samples x genes, not a {type(adata).__name__}. "
            "Wrap a table with anndata.AnnData(table), or read a file with gs.read_expression."
        )
    for axis in ("obs", "var"):
        if not isinstance(table := getattr(adata, axis), pd.DataFrame):
            setattr(adata, axis, table.to_memory())


def _tool_of(record: object) -> str | None:
    return record.get("tool") if isinstance(record, Mapping) and "slots" in record else None


def _keys_of(adata: AnnData, tools: Collection[str]) -> list[str]:
    return [name for name, value in adata.uns.items() if _tool_of(value) in tools]


def _slots_of(record: Mapping[str, Any]) -> list[list[str]]:
    return [str(slot).split(":", 1) for slot in record["slots"]]


def _with_derived(adata: AnnData, key: str) -> Iterator[str]:
    """Yield `key`, if it holds a result, and the keys of all that was derived from it."""
    if _tool_of(adata.uns.get(key)):
        yield key
    for name, other in adata.uns.items():
        if _tool_of(other) and other["derived_from"] == key != name:
            yield from _with_derived(adata, name)


def _checksums(scores: list[Any]) -> NDArray[np.uint32]:
    """Hash each sample's leading scores. Unlike its name or place, they go wherever it goes."""
    total = np.zeros(len(scores[0]), dtype=np.uint32)
    for table in scores:
        for column in np.asarray(table)[:, :8].T:
            bits = np.nan_to_num(column.astype(np.float32) + np.float32(0)).view(np.uint32)
            total = total * np.uint32(2654435761) + bits
    return total


def _count_foreign(adata: AnnData, record: Mapping[str, Any]) -> int:
    """Count the samples whose scores this result did not write."""
    scores = [adata.obsm[name] for part, name in _slots_of(record) if part == "obsm"]
    if not scores:
        return 0
    if "checksums" not in record:
        return max(adata.n_obs - int(record["shape"][0]), 0)
    found, stored = _checksums(scores), record["checksums"]
    return 0 if np.array_equal(found, stored) else int(np.sum(~np.isin(found, stored)))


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
