"""Opening the user's data, in memory or on disk."""

import io
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from genesieve import _anndata
from genesieve._core.matrix import Block, Matrix
from genesieve._messages import InputError, alternatives, arg, listing
from genesieve.cli._reading import Reading
from genesieve.io import _stored, read_expression
from genesieve.io._sheet import Sheet, look_alikes, storable
from genesieve.io._text import File
from genesieve.io._vocabulary import key

_LARGE_BYTES = 2**30


def open_data(paths: list[Path], reading: Reading, files: ExitStack) -> tuple[ad.AnnData, Matrix]:
    """Return the annotations and the values. Those of a large AnnData file stay on disk.

    While `files` is open, the annotations can be written again.
    """
    file = File.at(paths[0])
    stored = len(paths) == 1 and _stored.is_anndata(file)
    if stored and (reading.on_disk or _stored.unpacked_size(file) > _LARGE_BYTES):
        adata, values = _stored.open_on_disk(file, reading.layer, files)
        names = adata.obs_names
        if reading.samples is not None:
            sheet = Sheet.read(reading.samples, reading.sample_column, names)
            adata = sheet.join(adata, reading.only_listed)
        matrix = Matrix.of(values).select(rows=names.isin(adata.obs_names))
    else:
        adata = read_expression(
            paths[0] if len(paths) == 1 else paths,
            samples=reading.samples,
            genes=reading.genes,
            sample_column=reading.sample_column,
            only_listed=reading.only_listed,
            annotations=reading.annotations,
            keep=reading.keep,
            measure=reading.measure,
            decimal=reading.decimal,
        )
        matrix = _anndata.read_matrix(adata, reading.layer)
    files.enter_context(ad.settings.override(allow_write_nullable_strings=True))  # of pandas 3
    if stored:
        _make_writable(file, adata)
    return adata, matrix


def _make_writable(file: File, adata: ad.AnnData) -> None:
    """Mend what AnnData reads but will not write, and stop before the work if more remains."""
    frames = [adata.obs, adata.var, *([adata.raw.var] if adata.raw else [])]
    for frame in frames:
        frame.columns = list(storable(frame.items()))  # SeuratDisk has a column "_index"
        if frame.index.name in frame.columns:
            frame.index.name = None
    try:
        with h5py.File(io.BytesIO(), "w") as trial:
            parts = {str(k): frame[:100] for k, frame in enumerate(frames)} | {
                "uns": dict(adata.uns)
            }
            ad.io.write_elem(trial, "trial", parts)
    except Exception as error:  # its registry of writers has a private kind of its own
        problem = f"its annotations cannot be saved with the results ({error})."
        raise file.error(problem, "Remove that part from the file.") from error


def find_column(table: pd.DataFrame, name: str, noun: str) -> str:
    """Find the column that an option names, in any letter case."""
    fitting = [column for column in table.columns if key(column) == key(name)]
    if name in table.columns or len(fitting) == 1:
        return name if name in table.columns else fitting[0]
    hint = alternatives(name, table.columns)
    if noun == "samples" and table.columns.empty:
        hint = f"Pass a sample sheet with {arg('samples')}."
    raise InputError(f"The {noun} have no column {name!r}.", hint)


def find_labels(obs: pd.DataFrame, name: str) -> str:
    """Find a column of classes or donors, none of which a slip in typing has split."""
    column = find_column(obs, name, "samples")
    if twins := look_alikes(obs[column]):
        raise InputError(
            f"Column {column!r} has labels that look alike: {listing(twins)}.",
            "Spell them the same if they are one group, or plainly differently if they are not.",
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
