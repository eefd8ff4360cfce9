"""AnnData files, read whole or left on disk."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import anndata as ad
import h5py
import zarr

from genesieve._core import memory
from genesieve._messages import alternatives, arg, in_python
from genesieve.io._text import HDF5, File


def is_anndata(file: File) -> bool:
    """Whether a file is meant as AnnData."""
    return file.suffix in (".h5ad", ".zarr")


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    """Yield what h5py or zarr can open, and word their errors."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Variable names are not unique")  # we name them
            plain = file.path.is_dir() or file.begins(HDF5)
            yield file.path if plain else io.BytesIO(file.content())
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise file.error(f"this cannot be read as AnnData ({error}). Copy it again.") from error


def _store(file: File, source: Any) -> Any:
    return zarr.open_group(source, mode="r") if file.path.is_dir() else h5py.File(source)


def _size(node: Any) -> int:
    if hasattr(node, "dtype"):
        return math.prod(node.shape or ()) * node.dtype.itemsize
    return sum(_size(node[name]) for name in node)


def unpacked_size(file: File) -> int:
    """Count the bytes that the file's arrays would take in memory."""
    with _opened(file) as source:
        return _size(_store(file, source))


def read_whole(file: File) -> ad.AnnData:
    """Read the file into memory."""
    with _opened(file) as source:
        remedy = in_python("Open it with anndata.read_h5ad(path, backed='r'), or with Dask.")
        memory.require(_size(_store(file, source)), f"Reading {file}", remedy)
        return (ad.read_zarr if file.path.is_dir() else ad.read_h5ad)(source)


def open_on_disk(file: File, layer: str | None, files: ExitStack) -> tuple[ad.AnnData, Any]:
    """Give `obs` and `var`, and the values unread. Backed mode would load every layer."""
    with _opened(file) as source:
        store = _store(file, source)
        if isinstance(store, h5py.File):
            files.enter_context(store)
        adata = ad.AnnData(**{part: ad.io.read_elem(store[part]) for part in ("obs", "var")})
    if (where := "X" if layer is None else f"layers/{layer}") not in store:
        hint = alternatives(layer, store.get("layers", ()))
        raise file.error(f"there is no {where}.", f"Name the values with {arg('layer')}. {hint}")
    values = store[where]
    return adata, values if hasattr(values, "dtype") else ad.io.sparse_dataset(values)
