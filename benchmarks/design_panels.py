"""`design_panel`: accuracy on held-out cells, beside its rivals, and its time and memory."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import anndata as ad
import harness
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, recall_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier

import genesieve as gs

SIZES = (20, 50, 150)
PANCREAS = "sc_pancreas_panc8"
HELD_OUT = ["celseq|smartseq2|fluidigm", "indrop[12]", "indrop[34]"]  # its batches, by fold
COLLECTIONS = {
    "Marrow, interneurons and pancreas": ["sc_marrow_paul", "sc_interneurons_tasic", PANCREAS],
    "Blood and brain": ["sc_pbmc_sorted_zheng", "sc_pbmc3k", "sc_brain_darmanis"],
}


def folds(name):
    """Yield training and test cells: thirds of the cells or, in the pancreas, whole batches."""
    adata = harness.load(name)
    types = adata.obs["cell_type"]
    adata = adata[types.map(types.value_counts()).to_numpy(dtype=int) >= 10].copy()
    adata.X = sparse.csr_matrix(adata.X)
    sc.pp.normalize_total(adata, target_sum=1e3 if name == PANCREAS else 1e4)
    sc.pp.log1p(adata)
    if name == PANCREAS:
        tests = [adata.obs["batch"].str.contains(batches).to_numpy() for batches in HELD_OUT]
    else:
        thirds = StratifiedKFold(3, shuffle=True, random_state=0)
        splits = thirds.split(adata.obs_names, adata.obs["cell_type"])
        tests = [np.isin(np.arange(adata.n_obs), rows) for _, rows in splits]
    for test in tests:
        seen = adata.X[~test].getnnz(axis=0) >= 3
        yield adata[~test][:, seen].copy(), adata[test][:, seen].copy()


def score(train, test, genes):
    """Macro-F1 of two classifiers that know nothing of the selection, and the worst recall."""
    x, new = (part[:, genes].X.toarray() for part in (train, test))
    y, truth = (part.obs["cell_type"].to_numpy(dtype=str) for part in (train, test))
    x, new = x - x.mean(axis=0), new - x.mean(axis=0)
    types, counts = np.unique(truth, return_counts=True)
    linear = LogisticRegression(C=0.3, class_weight="balanced", max_iter=150, tol=1e-3)
    models = {"linear": linear, "kNN": KNeighborsClassifier(10, weights="distance")}
    calls = {name: model.fit(x, y).predict(new) for name, model in models.items()}
    row = {name: f1_score(truth, calls[name], labels=types, average="macro") for name in calls}
    recalls = recall_score(truth, calls["linear"], labels=types[counts >= 5], average=None)
    return {**row, "worst recall": recalls.min()}


def designed(train, n_genes, **options):
    """The genes, and the CPU seconds on one thread."""
    start, batches = time.process_time(), "batch" if "batch" in train.obs else None
    gs.tl.design_panel(train, "cell_type", n_genes=n_genes, batch_key=batches, n_jobs=1, **options)
    return gs.get.panel(train), time.process_time() - start


def t_tests_in_turn(train, n_genes):
    sc.tl.rank_genes_groups(train, "cell_type", method="t-test", n_genes=n_genes)
    names = pd.DataFrame(train.uns["rank_genes_groups"]["names"])
    return pd.unique(names.to_numpy().ravel())[:n_genes]


def accuracy(_):
    methods = {
        "design_panel": lambda train, n: designed(train, n)[0],
        "with prefer_on_off": lambda train, n: designed(train, n, prefer_on_off=True)[0],
        "t-test genes in turn": t_tests_in_turn,
    }
    for title, names in COLLECTIONS.items():
        rows = [
            {"method": method, "genes": size, **score(train, test, genes[:size])}
            for name in names
            for train, test in folds(name)
            for method, choose in methods.items()
            for genes in [choose(train, max(SIZES))]
            for size in SIZES
        ]
        means = pd.DataFrame(rows).groupby(["method", "genes"], sort=False, as_index=False).mean()
        harness.table(title, means.to_dict("records"))


def run_rival(python, rival, train, n_genes):
    with tempfile.TemporaryDirectory() as folder:
        cells, out = Path(folder, "train.h5ad"), Path(folder, "found.json")
        train.write_h5ad(cells)
        script = Path(__file__).with_name("design_rivals.py")
        command = [python, script, rival, cells, str(n_genes), out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        found = json.loads(out.read_text())
    return found["genes"], found["seconds"]


def rivals(python):
    if python is None:
        print("\nThe rivals are skipped: name their Python with --rivals.")
        return
    train, test = next(folds(PANCREAS))
    found = {"COSG": run_rival(python, "COSG", train, 150), "design_panel": designed(train, 150)}
    rows = [
        {"method": method, "genes": size, **score(train, test, genes[:size])}
        for size in SIZES
        for method, (genes, _) in found.items()
    ]
    harness.table("Pancreas, from inDrop to the other technologies", rows)

    (train, test), rows = next(folds("sc_interneurons_tasic")), []
    for rival in ("NS-Forest", "Spapros"):
        found = {rival: run_rival(python, rival, train, 50)}
        found["design_panel"] = designed(train, len(found[rival][0]))
        rows += [
            {"method": method, "genes": len(genes), **score(train, test, genes), "seconds": seconds}
            for method, (genes, seconds) in found.items()
        ]
    harness.table("Interneurons, first fold", rows)


def taxonomy(n_cells, n_types, n_genes=20_000, reads=600):
    """Simulate cells whose types come in families of ten, and differ less within a family."""
    rng, blocks = np.random.default_rng(0), []
    base = rng.lognormal(0, 1.3, n_genes)
    types = np.sort(np.arange(n_cells) % n_types)
    for kind, n in enumerate(np.bincount(types)):
        if kind % 10 == 0:
            family = base + base.sum() / 400 * (rng.random(n_genes) < 40 / n_genes)
        rate = family + base.sum() / 600 * (rng.random(n_genes) < 15 / n_genes)
        genes = rng.choice(n_genes, n * reads, p=rate / rate.sum())
        parts = np.ones(n * reads, dtype=np.float32), genes, np.arange(n + 1) * reads
        blocks.append(sparse.csr_matrix(parts, (n, n_genes)))
        blocks[-1].sum_duplicates()
    order = rng.permutation(n_cells)
    adata = ad.AnnData((sparse.vstack(blocks, format="csr")[order] * (1e4 / reads)).log1p())
    adata.obs["cell_type"] = pd.Categorical([f"type {kind}" for kind in types[order]])
    return adata


def timed(path, n_genes):
    """CPU seconds on one thread, once the kernels are loaded."""
    designed(taxonomy(500, 5, 500), 5)
    return designed(ad.read_h5ad(path, backed="r"), n_genes)[1]


def speed(_):
    rows = []
    for n_cells, copies, n_types, n_genes in ((3000, 1, 50, 150), (100_000, 10, 300, 500)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "atlas.h5ad")
            ad.concat([taxonomy(n_cells, n_types)] * copies, index_unique="-").write_h5ad(path)
            seconds, peak = harness.in_fresh_process(timed, path, n_genes)
        shape = {"cells": f"{n_cells * copies:,}", "types": n_types, "genes": n_genes}
        rows.append({**shape, "seconds": seconds, "GiB": peak})
    harness.table("Backed, 20,000 genes to choose from", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, rivals, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    parser.add_argument("--rivals", help="a Python that can run design_rivals.py")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](arguments.rivals)
