"""Whether `tl.stability` is honest, what it says of the rival selectors, and how long it takes.

python benchmarks/stability.py [leaks intervals rivals speed]
"""

import sys
import time
import warnings

import anndata as ad
import harness
import numpy as np
import pandas as pd

import genesieve as gs

RIVALS = ["t_test", "moderated_t", "pam", "ensemble_rfe"]


def assess(adata, groupby="label", **options):
    gs.tl.stability(adata, groupby, n_jobs=1, **options)
    return gs.get.stability_df(adata)


def leaks(n_studies=60, n=100):
    """Tie the outcome to a column that moves half of the genes. No gene follows the outcome."""
    rows = []
    for kind in ("batch", "sex", "age", "number", "survival"):
        found = {"declared": [], "ignored": []}
        for seed in range(n_studies):
            rng = np.random.default_rng(seed)
            y = rng.normal(size=n) if kind in ("number", "survival") else np.arange(n) % 2
            z = y / y.std() + rng.normal(size=n)
            if kind in ("batch", "sex"):
                z = np.where(rng.random(n) < 0.8, y, 1 - y)
            x = rng.normal(size=(n, 200)) + rng.normal(8, 2, 200)
            x[:, :100] += np.outer(z / z.std(), rng.normal(size=100))
            obs = {"label": np.exp(-y) if kind == "survival" else y, "z": z}
            adata = ad.AnnData(x, obs=obs | {"event": rng.random(n) < 0.7})
            options = {"selectors": "pam", "sizes": 10, "n_subsamples": 10, "sample_key": False}
            options |= {"event": "event" if kind == "survival" else None}
            options |= {"batch_key": False, "covariates": False}
            if seed < 10:
                found["ignored"].append(assess(adata, **options))
            options["batch_key" if kind == "batch" else "covariates"] = "z"
            found["declared"].append(assess(adata, **options))
        declared, ignored = map(pd.concat, found.values())
        measure = "bcr" if "bcr" in declared else "concordance"
        rows.append(
            {"tied to": kind, "ignored": ignored[measure].mean()}
            | {"declared": declared[measure].mean(), "standard error": declared[measure].sem()}
            | {"recommended": declared["recommended"].mean()}
        )
    harness.table("Accuracy without any real effect", rows)


def intervals(n_studies=100):
    """Simulate independent studies, and count how often the 95% intervals hold their mean."""
    rows = []
    for n, effect, count in ((40, 0.0, 50), (40, 1.0, 50), (100, 0.6, 50), (1500, 0.2, 10)):
        tables = []
        for seed in range(n_studies):
            rng = np.random.default_rng(seed)
            y, x = np.arange(n) % 2, rng.normal(size=(n, 300)) + np.linspace(5, 10, 300)
            x[:, ::30] += effect * y[:, None]
            options = {"selectors": "t_test", "sizes": 10, "n_subsamples": count, "rng": seed}
            tables.append(assess(ad.AnnData(x, obs={"label": y}), **options))
        table, row = pd.concat(tables), {"samples": n, "effect": effect}
        for measure in ("kuncheva", "bcr", "auc"):
            truth = table[measure].mean()
            holds = (table[f"{measure}_low"] <= truth) & (truth <= table[f"{measure}_high"])
            row |= {measure: truth, f"{measure} covered": holds.mean()}
        rows.append(row | {"recommended": table["recommended"].mean()})
    harness.table("Coverage of the intervals", rows)


def rivals():
    """Compare panels of 20 genes within cohorts and, where there are several, in a new one."""
    across = {"batch_key": "cohort", "covariates": False}
    studies = {
        "colon_alon": {},
        "leukemia_golub": {},
        "lymphoma_shipp": {},
        "cohorts_tb": across,
        "cohorts_breast": across,
        "cohorts_glioma": across,
        "cohorts_stemcells": across | {"groups": ["hESC", "hiPS"]},
    }
    rows = []
    for name, design in studies.items():
        adata = harness.load(name) if design else harness.load_logged(name)
        table = assess(adata, selectors=RIVALS, sizes=20, n_subsamples=30, **design)
        for measure in ("bcr_new_batch", "auc_new_batch", "bcr", "kuncheva"):
            if measure in table:
                values = table.set_index("selector")[measure].round(2)
                rows.append({"set": name, "measure": measure, **values})
    harness.table("Selectors at 20 genes", rows)


def speed():
    """Time the defaults in CPU seconds, and give the ensemble's figures at 20 genes."""
    sets = {"colon_alon": "label", "sc_pbmc3k": "cell_type", "sc_marrow_paul": "cell_type"}
    rows = []
    for name, groupby in sets.items():
        adata = harness.load_logged(name)
        assess(adata[:, :300].copy(), groupby, n_subsamples=2, n_bootstraps=2)  # loads the kernels
        start = time.process_time()
        table = assess(adata, groupby).query("selector == 'ensemble_rfe' and n_genes == 20")
        row = {"set": name, "seconds": time.process_time() - start}
        row["subsamples"] = adata.uns["stability"]["params"]["n_subsamples"]
        rows.append(row | table.filter(regex="^(kuncheva|bcr)(_low|_high)?$").iloc[0].to_dict())
    harness.table("Stability with its defaults, one thread", rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Outlying samples|.*have a missing")
    for part in (leaks, intervals, rivals, speed):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
