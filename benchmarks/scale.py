"""How time and memory grow with the cells: in memory, then from a file of a million."""

import resource
import tempfile
import warnings
from pathlib import Path

import anndata as ad
import h5py
import harness
import pandas as pd
from sweep import priors

import genesieve as gs

CAP_GIB = 4
TOOLS = {
    "ensemble_rfe": lambda adata: gs.tl.ensemble_rfe(adata, "cell_type", n_genes=100),
    "sparse_pca": gs.tl.sparse_pca,
    "markerpen": lambda adata: gs.tl.markerpen(adata, priors(adata)),
}


def write_atlas(path, n_cells, at_a_time=100_000):
    """Write the file piece by piece, with the 64-bit row pointers that appending needs."""
    labels = []
    with h5py.File(path, "w") as file:
        for seed in range(-(-n_cells // at_a_time)):
            piece = harness.atlas(min(n_cells, at_a_time), seed=seed)
            labels.append(piece.obs)
            if seed:
                ad.io.sparse_dataset(file["X"]).append(piece.X)
            else:
                ad.io.write_elem(file, "/", ad.AnnData(obs=piece.obs, var=piece.var))
                ad.io.write_elem(file, "X", piece.X, dataset_kwargs={"indptr_dtype": "int64"})
        obs = pd.concat(labels, ignore_index=True)
        ad.io.write_elem(file, "obs", obs.rename(index=str))


def timed(tool, path, storage):
    """Seconds and the genes found. The kernel fails any allocation beyond the cap."""
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_GIB << 30, CAP_GIB << 30))
    TOOLS[tool](harness.atlas(5000, 2000))  # loads the kernels
    adata = ad.read_h5ad(path, backed=None if storage == "memory" else "r")
    if storage == "Dask":
        lazy = ad.experimental.read_elem_lazy(adata.file["X"])
        adata = ad.AnnData(lazy, obs=adata.obs, var=adata.var)
    seconds = harness.seconds(lambda: TOOLS[tool](adata), 1, threads=None)
    table = {"ensemble_rfe": "panel_df", "sparse_pca": "loadings_df", "markerpen": "markers_df"}
    return seconds, getattr(gs.get, table[tool])(adata)["gene"].tolist()


def main():
    plan = {
        100_000: ["memory", "backed", "Dask"],
        1_000_000: ["backed"],
    }
    rows = []
    for n_cells, storages in plan.items():
        with tempfile.TemporaryDirectory() as folder:
            path, found = Path(folder) / "atlas.h5ad", {}
            write_atlas(path, n_cells)
            for storage in storages:
                row, same = {"cells": f"{n_cells:,}", "storage": storage}, True
                for tool in TOOLS:
                    (seconds, genes), peak = harness.in_fresh_process(timed, tool, path, storage)
                    row[tool] = f"{seconds:.1f} s, {peak:.1f} GiB"
                    same &= found.setdefault(tool, genes) == genes
                rows.append(
                    {**row, "genes as in the row above": same if storage != storages[0] else ""}
                )
    harness.table(f"20,000 genes, 500 nonzeros a cell, under a {CAP_GIB} GiB cap", rows)


if __name__ == "__main__":
    main()
