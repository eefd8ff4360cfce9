"""Opening the user's data, in memory or on disk."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import zarr
from scipy import sparse

from genesieve import _anndata
from genesieve._core.matrix import Block, Matrix
from genesieve._messages import alternatives, listing
from genesieve.cli._reading import Reading
from genesieve.io import read_expression
from genesieve.io._annotations import look_alikes
from genesieve.io._sheet import Sheet
from genesieve.io._text import File
from genesieve.io._vocabulary import key

_LARGE_BYTES = 2**30


def open_data(paths: list[Path], reading: Reading, files: ExitStack) -> tuple[ad.AnnData, Matrix]:
    """Return the annotations and the values. Those of a large AnnData file stay on disk."""
    (path,) = paths
    file = File.at(path)
    if file.suffix in (".h5ad", ".zarr"):
        size = sum(part.stat().st_size for part in (file.path, *file.path.rglob("*")))
        if reading.on_disk or size > _LARGE_BYTES:
            return _open_on_disk(file, reading, files)
    adata = read_expression(
        path,
        samples=reading.samples,
        genes=reading.genes,
        sample_column=reading.sample_column,
        only_listed=reading.only_listed,
        annotations=reading.annotations,
        decimal=reading.decimal,
    )
    return adata, _anndata.read_matrix(adata, reading.layer)


def _open_on_disk(file: File, reading: Reading, files: ExitStack) -> tuple[ad.AnnData, Matrix]:
    """Read only `obs` and `var`. AnnData's backed mode would load every layer, and no zarr."""
    store: Any
    if file.suffix == ".zarr":
        store = zarr.open_group(file.path, mode="r")
    else:
        store = files.enter_context(h5py.File(file.path))
    if not all(part in store for part in ("obs", "var")):
        raise file.error("this cannot be read as AnnData. Copy it again.")
    obs, var = (ad.io.read_elem(store[part]) for part in ("obs", "var"))
    where = "X" if reading.layer is None else f"layers/{reading.layer}"
    if where not in store:
        hint = alternatives(reading.layer, store.get("layers", ()))
        raise file.error(f"there is no {where}. Name the values with --layer. {hint}")
    values = store[where]
    matrix = Matrix.of(values if hasattr(values, "dtype") else ad.io.sparse_dataset(values))
    adata = ad.AnnData(obs=obs, var=var)
    if reading.samples is not None:
        sheet = Sheet.read(reading.samples, reading.sample_column, adata.obs_names)
        adata = sheet.join(adata, reading.only_listed)
    return adata, matrix.select(rows=obs.index.isin(adata.obs_names))


def find_column(table: pd.DataFrame, name: str, noun: str) -> str:
    """Find the column that an option names, in any letter case."""
    fitting = [column for column in table.columns if key(column) == key(name)]
    if name in table.columns or len(fitting) == 1:
        return name if name in table.columns else fitting[0]
    hint = alternatives(name, table.columns)
    if noun == "samples" and table.columns.empty:
        hint = "Pass a sample sheet with --samples."
    raise ValueError(f"The {noun} have no column {name!r}. {hint}")


def find_labels(obs: pd.DataFrame, name: str) -> str:
    """Find a column of classes or donors, none of which a slip in typing has split."""
    column = find_column(obs, name, "samples")
    if twins := look_alikes(obs[column]):
        raise ValueError(
            f"Column {column!r} has labels that look alike: {listing(twins)}. Spell them the same "
            "if they are one group, or plainly differently if they are not."
        )
    return column


def spill(adata: ad.AnnData, blocks: Iterable[Block], path: Path) -> ad.AnnData:
    """Write the annotations and the blocks to an .h5ad file, and open that without loading it."""
    adata.write_h5ad(path)
    with h5py.File(path, "r+") as store:
        for block in blocks:
            if "X" not in store and sparse.issparse(block):
                options = {"indptr_dtype": np.int64}  # the whole may pass 2**31 values
                ad.io.write_elem(store, "X", block, dataset_kwargs=options)
            elif "X" not in store:
                options = {"maxshape": adata.shape}
                ad.io.write_elem(store, "X", block, dataset_kwargs=options)
            elif sparse.issparse(block):
                ad.io.sparse_dataset(store["X"]).append(block)
            else:
                store["X"].resize(len(store["X"]) + len(block), axis=0)
                store["X"][-len(block) :] = block
    return ad.read_h5ad(path, backed="r+")
