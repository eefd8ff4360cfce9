"""What the benchmarks share: real data, timing, peak memory and tables."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from fetch_data import SETS
from scipy import sparse
from threadpoolctl import threadpool_limits

DATA = Path(os.environ.get("GENESIEVE_REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))


def load(name):
    """Read a real set as published: from the folder `DATA`, or else through `gs.datasets`."""
    path = DATA / f"{name}.h5ad"
    if path.exists():
        return ad.read_h5ad(path)
    if name not in SETS:
        raise SystemExit(f"{path} is missing. Set GENESIEVE_REAL_DATA to the folder that has it.")
    return SETS[name]()


def load_logged(name):
    """Read a real set on a log scale."""
    import scanpy as sc

    adata = load(name)
    scale = adata.uns["scale"]
    if scale.startswith("counts"):
        sc.pp.normalize_total(adata, target_sum=1e4 if sparse.issparse(adata.X) else 1e6)
        sc.pp.log1p(adata)
    elif name == "bulk_rosmap_markerpen":
        adata.X = np.log2(adata.X + 1)
    elif scale.startswith("linear"):
        adata.X = np.log2(np.maximum(adata.X, 10))
    return adata


def atlas(n_cells, n_genes=20_000, n_types=20, per_cell=500, seed=0):
    """Simulate log-normalised sparse cells. Each type, rare or common, raises its own 30 genes."""
    rng = np.random.default_rng(seed)
    share = 0.85 ** np.arange(n_types)
    types = rng.choice(n_types, n_cells, p=share / share.sum())
    base = np.random.default_rng(0).lognormal(0, 1.3, n_genes)
    blocks, order = [], np.argsort(types, kind="stable")
    for t in range(n_types):
        rate = base.copy()
        rate[30 * t : 30 * (t + 1)] += base.sum() / 400
        n, reads = np.count_nonzero(types == t), int(per_cell * 1.13)
        genes = rng.choice(n_genes, n * reads, p=rate / rate.sum()).astype(np.int32)
        indptr = np.arange(n + 1, dtype=np.int32) * reads
        block = sparse.csr_matrix((np.ones(n * reads, "f4"), genes, indptr), (n, n_genes))
        block.sum_duplicates()
        block.data = np.log1p(block.data * np.float32(1e4 / reads))
        blocks.append(block)
    blocks = sparse.vstack(blocks, format="csr")
    adata = ad.AnnData(blocks[np.argsort(order)])
    adata.obs["cell_type"] = pd.Categorical([f"type {t}" for t in types])
    adata.var_names = [f"gene{j}" for j in range(n_genes)]
    return adata


def seconds(call, repeat=3, threads=1):
    """Best wall time of `call()`, with BLAS held to `threads`. Repeats absorb the warm-up."""
    times = []
    with threadpool_limits(threads):
        for _ in range(repeat):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return min(times)


@cache
def eigh_seconds(size):
    """The unit of work: one `numpy.linalg.eigh` of a dense symmetric matrix, on one thread."""
    a = np.random.default_rng(0).normal(size=(size, size))
    a += a.T
    return seconds(lambda: np.linalg.eigh(a), repeat=3 if size <= 2000 else 1)


def peak_gib():
    """The most memory that this process has held (Linux)."""
    line = next(x for x in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in x)
    return int(line.split()[1]) / 2**20


def _with_peak(func, *args):
    return func(*args), peak_gib()


def in_fresh_process(func, *args):
    """Run a module-level function in a new process; return its result and the peak GiB."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, func, *args).result()


def table(title, rows):
    """Print a list of dicts as a Markdown table."""

    def cell(value):
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    columns = list(dict.fromkeys(name for row in rows for name in row))
    body = ([cell(row.get(name, "")) for name in columns] for row in rows)
    print(f"\n### {title}\n")
    for line in (columns, ["---"] * len(columns), *body):
        print("| " + " | ".join(line) + " |", flush=True)
