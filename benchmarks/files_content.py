"""Write tables from every real set, add what is no expression, and count how they are read."""

import tempfile
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, load, table
from scipy import stats

import genesieve as gs

WORDS = [
    "Naive",
    "Memory",
    "Liver",
    "Brain",
    "Lung",
    "Blood",
    "Kidney",
    "Spleen",
    "Heart",
    "Colon",
    "Skin",
    "Bone",
]
UNLUCKY = ["GC", "SD", "CV", "FC", "Total", "Max", "Start", "End", "Pos", "B", "Score", "Rank"]
SCALES = [("HAMD", 0, 40), ("BDI", 0, 50), ("GCS", 3, 16)]
OUTCOMES = ("right", "stops, naming an extra", "stops, naming a real one", "extra kept", "lost")


def cases(frame, rng):
    """Yield the kind, the true table of samples x genes, and the extra samples or genes.

    Genes run across the columns unless the extra genes are `{}`.
    """
    few = frame[: rng.choice([4, 6, 12])]
    (n, p), m, values = few.shape, len(frame), few.to_numpy()
    yield "As published", few, {}, {}
    yield "Samples named by words", few.set_axis(WORDS[:n]), {}, {}
    names = [*rng.choice(UNLUCKY, n // 2, replace=False).tolist(), *WORDS[: n // 2]]
    yield "Half of them named GC, SD, Total, ...", few.set_axis(names), {}, {}
    flies = ["run", "y", "rin", "os", *(f"CG{1000 + j}" for j in range(p - 4))]
    yield "Fly genes run, y, rin, os", frame.set_axis(flies, axis=1), {}, {}

    few = few.set_axis([f"A{i}" for i in range(n)])
    t, p_value = np.nan_to_num(stats.ttest_ind(values[::2], values[1::2]), posinf=0, neginf=0)
    mean, change = values.mean(0), values[::2].mean(0) - values[1::2].mean(0)
    limma = {"logFC": change, "AveExpr": mean, "t": t, "P.Value": p_value, "B": 2 * abs(t) - 6}
    yield "limma's statistics", few, limma, {}
    sums = {"Mean": mean, "SD": values.std(0), "Max": values.max(0), "Total": values.sum(0)}
    yield "Mean, SD, Max, Total", few, sums, {}
    unknown = {"Mittelwert": mean, "Wald": t, "mappability": rng.beta(8, 1, p)}
    yield "Statistics with unknown names", few, unknown, {}
    groups = {"Control": values[::2].mean(0), "Treated": values[1::2].mean(0)}
    yield "Means of groups, beside samples named by words", few.set_axis(WORDS[:n]), groups, {}
    seurat = {"seurat_clusters": rng.integers(0, 8, m), "UMAP_1": rng.normal(0, 5, m)}
    yield "Seurat's clusters and UMAP", frame, {}, seurat
    whole = "counts" if np.all(values == np.rint(values)) else "other values"
    score = {str(rng.choice(["PANSS", "HAMD", "FEV1", "NIHSS"])): rng.integers(1, 60, m)}
    yield f"A score with an unknown name, among {whole}", frame, {}, score
    for _ in range(5 * (whole == "counts")):
        shuffled = frame.iloc[:, rng.permutation(p)]
        name, low, high = SCALES[rng.integers(len(SCALES))]
        yield "Unsorted counts and a score", shuffled, {}, {name: rng.integers(low, high, m)}
        yield "Unsorted counts, genes across", shuffled, {}, None


def outcome(path, truth, samples, genes):
    across = genes != {}
    extra_samples = pd.DataFrame(samples, truth.columns).T
    written = pd.DataFrame(genes, truth.index).join(pd.concat([extra_samples, truth]), how="right")
    (written if across else written.T).rename_axis("id").round(4).to_csv(path)
    try:
        adata = gs.read_expression(path, genes="columns" if across else "rows")
    except ValueError as error:
        real = any(repr(name) in str(error) for name in (*truth.index, *truth.columns))
        return OUTCOMES[2 if real else 1]
    if not (truth.index.isin(adata.obs_names).all() and truth.columns.isin(adata.var_names).all()):
        return "lost"
    return "right" if adata.shape == truth.shape else "extra kept"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng, counts = np.random.default_rng(202), defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for file in sorted(DATA.glob("*.h5ad")):
            adata = load(file.stem)
            for n_genes in (150, 2000):
                rows = rng.permutation(adata.n_obs)[:24]
                columns = np.sort(rng.permutation(adata.n_vars)[:n_genes])
                for kind, *case in cases(adata[rows, columns].to_df().astype(float), rng):
                    counts[kind][outcome(Path(folder, "table.csv"), *case)] += 1
    rows = [{"table": kind} | {name: n[name] for name in OUTCOMES} for kind, n in counts.items()]
    table("Tables from real sets", rows)
