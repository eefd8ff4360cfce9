"""Annotations with the types that their values have, and sample sheets joined by name."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve._messages import InputError, alternatives, arg, listing, warn
from genesieve.io._formats import geo_samples, is_series_matrix
from genesieve.io._numbers import decimal_mark, is_missing, to_number
from genesieve.io._table import are_row_numbers, find_table, read_rows
from genesieve.io._text import File, PathLike
from genesieve.io._vocabulary import GENE_COLUMN, ID_COLUMN, UNIT, called, key, repeated, tidy

_CODE = re.compile(r"0\d.*|\+.*|\d{16,}")  # as a number it would lose something
_NO_ANSWER = re.compile(  # as TCGA, the GDC, SAS, Excel and people write it
    r"\[(not .+|unknown|discrepancy|pending|completed)\]|'?--|[.?]|n\.a\.?|#(value|ref|div/0)!"
    r"|not[ _](available|applicable|reported|evaluated|collected|provided)",
    re.IGNORECASE,
)
_FILE_ENDING = re.compile(
    r"([._]?Aligned.*|([._](sorted|sort|markdup|dedup|sortedByCoord|out))*)\.(bam|sam|cel)(\.gz)?$",
    re.IGNORECASE,
)


def annotate(names: Sequence[str], columns: Iterable[tuple[str, Any]]) -> pd.DataFrame:
    """Build a frame with a row for each of `names`, from columns of text or of numbers."""
    data = {title: _typed(title, cells) for title, cells in storable(columns).items()}
    return pd.DataFrame(data, index=pd.Index(list(names)))


def storable(columns: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """Title the columns as h5ad and zarr need: all different, with no slash, and not `_index`."""
    titled: dict[str, Any] = {}
    for given, cells in columns:
        plain = re.sub("^_index$", "index", str(given).replace("/", "_").strip(".")) or "unnamed"
        spellings = (f"{plain}_{k}" if k > 1 else plain for k in range(1, len(titled) + 2))
        titled[next(title for title in spellings if title not in titled)] = cells
    return titled


def _typed(title: str, cells: Any) -> Any:
    if isinstance(cells, np.ndarray):
        return cells.astype(np.int64) if np.all(np.nan_to_num(cells) // 1 == cells) else cells
    counts = Counter(cells)
    present = {cell for cell in counts if not (is_missing(cell) or _NO_ANSWER.fullmatch(cell))}
    if called(GENE_COLUMN, title):
        # NA and nan are gene symbols, but one that repeats stands for a missing name.
        present |= {cell for cell in counts if cell and counts[cell] == 1}
    elif not called(ID_COLUMN, title):
        if {cell.lower() for cell in counts} <= {"true", "false"}:
            return np.array([cell.lower() == "true" for cell in cells])
        decimal = decimal_mark(cells)
        numbers = {cell: to_number(cell, decimal) for cell in present}
        if None not in numbers.values() and not any(map(_CODE.fullmatch, present)):
            whole = all(re.fullmatch(r"-?\d+", cell) for cell in counts)
            return np.array(list(map(numbers.get, cells)), float).astype(int if whole else float)
    return pd.Categorical([cell if cell in present else None for cell in cells])


def look_alikes(column: pd.Series) -> list[str]:
    """List the labels that differ from another only in letter case or a final full stop."""
    labels = pd.Index(sorted(map(str, column.dropna().unique())), dtype=object)
    plain = labels.str.normalize("NFKC").str.casefold().str.rstrip(".")
    return labels[plain.duplicated(keep=False)].tolist()


def _stem(name: str) -> str:
    """Turn ``bam/S1.sorted.bam``, as featureCounts names a sample, into ``S1``."""
    return tidy(
        re.split(r"[/\\]", name[: end.start()])[-1] if (end := _FILE_ENDING.search(name)) else name
    )


def _loose(name: str) -> str:
    """Also ignore letter case, a unit, and what R does to names: ``1-a`` becomes ``X1.a``."""
    return re.sub(
        r"[\s._-]", ".", re.sub(r"^X(?=\d)", "", UNIT.sub("", _stem(name)).strip("_. "))
    ).casefold()


@dataclass(frozen=True, eq=False)
class Sheet:
    """A sample sheet."""

    source: str
    text: Mapping[str, Sequence[str]]
    ids: list[str]
    """The columns that could hold the sample names."""
    frame: pd.DataFrame | None
    """The columns with their own types, if the sheet came as a data frame."""

    @classmethod
    def read(cls, samples: Any, column: str | None, names: Iterable[str]) -> "Sheet":
        """Read a sheet. `names` includes the samples' names, which tell a row from a header."""
        if isinstance(samples, pd.DataFrame | pd.Series):
            frame = pd.DataFrame(
                {samples.name or "group": samples} if samples.ndim == 1 else samples
            )
            numbered = pd.api.types.is_integer_dtype(frame.index) and frame.index.name is None
            frame = frame.reset_index(drop=numbered or frame.index.name in set(frame.columns))
            source, frame = "samples", pd.DataFrame(storable(frame.items()))
            text = frame.astype(str).where(frame.notna(), "").to_dict("list")
        else:
            source, frame, text = str(File.at(samples)), None, _read_columns(samples, names)
        if not (ids := [title for title in text if column is None or key(title) == key(column)]):
            hint = alternatives(column, text)
            raise InputError(f"{source}: {arg('sample_column', column)} is not a column. {hint}")
        return cls(source, text, ids, frame)

    def _pairings(self, names: Sequence[str]) -> dict[str, dict[str, str]]:
        """Pair names with each column's IDs. A looser spelling must fit one name and one ID."""
        pairings: dict[str, dict[str, str]] = {column: {} for column in self.ids}
        for spell in (str, _stem, _loose):
            ours = _spelled(set(names), spell)
            for column, pairs in pairings.items():
                theirs = _spelled(set(self.text[column]) - {"", *pairs.values()}, spell)
                pairs |= {
                    ours[text]: theirs[text]
                    for text in ours.keys() & theirs.keys()
                    if ours[text] not in pairs
                }
            if any(len(pairs) == len(names) for pairs in pairings.values()):
                break
        return pairings

    def listed(self, names: Sequence[str]) -> set[str]:
        """Return those of `names` that the best-fitting column holds."""
        return max(map(set, self._pairings(names).values()), key=len)

    def join(self, adata: AnnData, only_listed: bool) -> AnnData:
        """Add the sheet's columns to `obs`."""
        if twice := repeated(names := adata.obs_names.tolist()):
            raise self._error(f"the data repeat the samples {listing(twice)}. Make them unique.")
        column, pairs = self._best_column(names)
        ids, used = self.text[column], set(pairs.values())
        if twice := repeated(name for name in ids if name in used):
            raise self._error(f"column {column!r} repeats the samples {listing(twice)}. Keep one.")
        absent = [name for name in ids if name and name not in used]
        if (unlisted := [name for name in names if name not in pairs]) and not only_listed:
            raise self._error(
                f"column {column!r} is missing {len(unlisted):,} of the data's samples: "
                f"{listing(unlisted, 10)}.",
                f"The sheet has unmatched rows for {listing(absent)}." if absent else "",
                f"Correct the sheet, or leave them out with {arg('only_listed', True)}.",
            )
        if absent:
            warn(f"{self.source}: ignored, as they are not in the data: {listing(absent, 10)}.")
        adata = adata[adata.obs_names.isin(pairs)].copy() if unlisted else adata

        # These rows alone decide the types, which a row of units would upset.
        row_of = {name: i for i, name in enumerate(ids)}
        rows = [row_of[pairs[name]] for name in adata.obs_names]
        columns = ((title, [cells[i] for i in rows]) for title, cells in self.text.items())
        added = annotate(adata.obs_names, columns) if self.frame is None else self.frame.iloc[rows]
        for name, values in added.set_axis(adata.obs_names).items():
            if name != column or any(ours != theirs for ours, theirs in pairs.items()):
                self._report(name, values, adata.obs.get(name, values))
                adata.obs[name] = values
        return adata

    def _error(self, problem: str, *remedies: str) -> InputError:
        return InputError(f"{self.source}: {problem}", *remedies)

    def _report(self, name: str, values: pd.Series, replaced: pd.Series) -> None:
        """Warn about lost values, and labels that would form classes of their own by accident."""
        column = f"{self.source}: column {name!r}"
        if list(map(str, replaced)) != list(map(str, values)):
            warn(f"{column} replaces a different one in the data.")
        labels = values.cat.categories.astype(str) if values.dtype == "category" else []
        words = [label for label in labels if to_number(label, decimal_mark([label])) is None]
        if len(labels) and (twins := look_alikes(values)):
            warn(f"{column} has labels that look alike but count as different: {listing(twins)}.")
        elif 0 < len(words) < len(labels) / 4 and not called(ID_COLUMN, name):
            warn(f"{column} is read as labels because of {listing(words)}. Write a number, or NA.")

    def _best_column(self, names: list[str]) -> tuple[str, dict[str, str]]:
        pairs = self._pairings(names)
        if not (most := max(map(len, pairs.values()))):
            likely = max(self.ids, key=lambda title: called(ID_COLUMN, title))
            raise self._error(
                f"no column holds the data's sample names, {listing(names, 3)}. Column {likely!r} "
                f"has {listing(self.text[likely], 3)}. Spell the names alike."
            )
        best = [column for column in pairs if len(pairs[column]) == most]
        best = [name for name in best if called("sample(id|name)?s?|id|unnamed", name)] or best
        if len({tuple(map(_loose, self.text[column])) for column in best}) > 1:
            problem = f"the sample names could be in any of the columns {listing(best)}."
            raise self._error(problem, f"Choose one with {arg('sample_column')}.")
        return best[0], pairs[best[0]]


def _spelled(names: Iterable[str], spell: Any) -> dict[str, str]:
    spelled = {name: spell(name) for name in names}
    counts = Counter(spelled.values())
    return {text: name for name, text in spelled.items() if text and counts[text] == 1}


def _read_columns(path: PathLike, names: Iterable[str]) -> dict[str, Sequence[str]]:
    file, known = File.at(path), set(map(_loose, names)) - {""}
    rows = read_rows(file, file.content())
    if is_series_matrix(rows):
        return storable(geo_samples(rows))

    def is_data(cells: list[str]) -> bool:
        return _loose(cells[0]) in known and not called(ID_COLUMN, cells[0])

    def is_header(cells: list[str]) -> bool:
        # "case" and "patient" are also labels, in rows that hold a sample's name.
        others = [cell for cell in cells if not called(ID_COLUMN, cell)]
        return len(others) < len(cells) and known.isdisjoint(map(_loose, others))

    columns = find_table(rows, is_header, is_data).without_long_rows().named_columns()
    # Joining on the row numbers that R and pandas add would be joining by position.
    numbered = not columns[0][0] and are_row_numbers(columns[0][1])
    return storable(columns[numbered and any(called(ID_COLUMN, title) for title, _ in columns) :])
