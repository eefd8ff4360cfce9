"""The pinned upstream files: find or download them, and parse R's formats."""

import importlib
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy import sparse

REGISTRY = Path(__file__).with_suffix(".txt")


def _extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ImportError(
            f"The real data sets need {name}, which is in genesieve's 'datasets' extra. "
            "Install it: pip install pooch rdata"
        ) from None


def fetch(name: str) -> Path:
    """Return the path of a pinned file, downloading it into the cache if it is not there."""
    pooch = _extra("pooch")
    cache = pooch.create(pooch.os_cache("genesieve"), base_url="", env="GENESIEVE_DATA_DIR")
    cache.load_registry(REGISTRY)
    path, url = cache.abspath / name, cache.get_url(name)
    if path.exists():
        # pooch would overwrite a file that differs, and it may be the user's own.
        if pooch.file_hash(path) != cache.registry[name]:
            raise OSError(f"{path} has the wrong checksum. Move it away, or replace it by {url}")
        return path
    try:
        cache.fetch(name)
    except (OSError, ValueError) as error:  # ValueError: the download has the wrong checksum
        raise OSError(
            f"{name} could not be downloaded ({type(error).__name__}). Get {url} another way and "
            f"put it at {path}, or set GENESIEVE_DATA_DIR to a folder that has it."
        ) from error
    return path


def read_r(name: str) -> Any:
    """Read the object in an .rds file, or the named objects in an .RData or .rda file."""
    rdata = _extra("rdata")
    read = rdata.read_rds if name.endswith(".rds") else rdata.read_rda
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor for R class")
        return read(fetch(name), default_encoding="utf-8")


def read_table(name: str) -> pd.DataFrame:
    """Read the only object of an .RData or .rda file, which is a matrix with names."""
    (matrix,) = read_r(name).values()
    return pd.DataFrame(matrix.to_numpy(), text(matrix.dim_0), text(matrix.dim_1))


def from_dgc(matrix: Any) -> tuple[sparse.csr_matrix, list[str], list[str]]:
    """Turn R's sparse genes x cells into cells x genes, and give the names of both."""
    values = sparse.csr_matrix((matrix.x, matrix.i, matrix.p), shape=tuple(matrix.Dim[::-1]))
    genes, cells = matrix.Dimnames
    return values, cells.tolist(), genes.tolist()


def assemble(
    values: Any,
    *,
    scale: str,
    source: str,
    samples: Any = None,
    genes: Any = None,
    obs: dict[str, Any] | None = None,
    var: dict[str, Any] | None = None,
) -> AnnData:
    """Build a data set. Samples and genes that the source leaves unnamed are numbered."""
    if sparse.issparse(values):
        matrix = values.astype(np.float32)
    else:
        matrix = np.ascontiguousarray(values, dtype=np.float32)
    samples = [f"S{i + 1}" for i in range(matrix.shape[0])] if samples is None else samples
    genes = [f"V{j + 1}" for j in range(matrix.shape[1])] if genes is None else genes
    adata = AnnData(
        matrix,
        obs=pd.DataFrame(index=make_index_unique(pd.Index(text(samples)))),
        var=pd.DataFrame(index=make_index_unique(pd.Index(text(genes)))),
        uns={"scale": scale, "source": source},
    )
    for name, column in (obs or {}).items():
        numeric = np.asarray(column).dtype.kind == "f"
        adata.obs[name] = np.asarray(column) if numeric else pd.Categorical(text(column))
    for name, column in (var or {}).items():
        adata.var[name] = text(column)
    return adata


def text(names: Any) -> list[str]:
    """Turn R's strings into Python's own, without padding."""
    return [str(name).strip() for name in np.asarray(names)]


def renamed(names: Any, new: dict[str, str]) -> list[str]:
    """Translate R's strings."""
    return [new[name] for name in text(names)]
