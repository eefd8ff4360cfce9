"""The model of a panel in cohorts, on assays and on cell types that training never saw.

python benchmarks/prediction.py [cohorts] [survival] [assay] [unseen] [speed]
"""

import sys
import warnings

import anndata as ad
import numpy as np
import pandas as pd
from harness import atlas, load, load_logged, seconds, table
from scipy.stats import rankdata
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import genesieve as gs

TASKS = {  # set, column, cases, controls
    "chose the constants": [
        ("cohorts_tb", "label", ["TB"], ["not_TB"]),
        ("cohorts_breast", "label", ["ER_pos"], ["ER_neg"]),
        ("cohorts_breast", "grade", [3], [1]),
        ("cohorts_glioma", "label", ["GBM"], ["AA"]),
    ],
    "chose no constant": [
        ("cohorts_stemcells", "label", ["Fibroblast"], ["hESC", "hiPS"]),
        ("cohorts_breast", "grade", [3], [2]),
    ],
}
LINEAGES = {
    "sc_marrow_paul": ["Lymph", "Ery|MEP", "Mk", "DC", "Baso|Eos"],
    "sc_pbmc3k": ["^B$", "Mono", "NK", "Platelet", "T$"],
    "sc_interneurons_tasic": ["Pvalb", "Sst", "Vip"],
}


def study(name, column, cases, controls):
    """Keep the cohorts that have at least three samples of each class."""
    adata = load(name)
    adata = adata[adata.obs[column].isin(cases + controls).to_numpy()]
    obs = pd.DataFrame(
        {"case": adata.obs[column].isin(cases), "cohort": adata.obs["cohort"].astype(str)}
    )
    fewest = obs.groupby("cohort")["case"].transform(lambda y: min(y.sum(), (~y).sum()))
    return ad.AnnData(np.array(adata.X, float), obs, adata.var)[fewest.to_numpy() >= 3].copy()


def judged(truth, scores, sure=np.nan):
    """Scores are positive for a case."""
    return {
        "BCR": balanced_accuracy_score(truth, scores > 0),
        "AUC": roc_auc_score(truth, scores),
        "claimed": pd.Series(sure, truth.index).groupby(truth).mean().mean(),
        "one class": float(len(set(scores > 0)) == 1),
        "refused": 0.0,
    }


def ours(new, trained, **options):
    """A cohort that is refused counts as chance."""
    try:
        said = gs.get.predictions_df(gs.tl.predict(new, trained, copy=True, **options))[True]
    except ValueError:
        return {"BCR": 0.5, "AUC": 0.5, "one class": 0.0, "refused": 1.0}
    return judged(new.obs["case"], said - 0.5, np.maximum(said, 1 - said))


def rivals(trained):
    """Give an SVM on the values, and the signed sum of ranks among all genes, as in singscore."""
    panel, case = gs.get.panel_df(trained), trained.obs["case"].to_numpy()
    genes = trained.var_names.get_indexer(panel["gene"])
    svm = make_pipeline(StandardScaler(), SVC(kernel="linear", C=0.1, class_weight="balanced"))
    svm.fit(trained.X[:, genes], case)

    def rank_sum(x):
        return rankdata(x, axis=1)[:, genes] @ np.sign(panel["effect"].to_numpy())

    cut = (
        pd.Series(rank_sum(trained.X))
        .groupby([case, trained.obs["cohort"].to_numpy()])
        .mean()
        .mean()
    )
    return {
        "SVM on values": lambda x: svm.decision_function(x[:, genes]),
        "ranks among all genes": lambda x: rank_sum(x) - cut,
    }


def cohorts():
    """Panels of 5, 10 and 20 genes, from all other cohorts or from one. Tasks weigh equally."""
    for title, tasks in TASKS.items():
        rows = []
        for number, task in enumerate(tasks):
            adata = study(*task)
            parts = {name: adata[own] for name, own in adata.obs.groupby("cohort").groups.items()}
            for name in parts:
                others = [part for other, part in parts.items() if other != name]
                plans = {
                    "all others": (ad.concat(others), [parts[name]]),
                    "one": (parts[name].copy(), others),
                }
                for plan, (trained, tests) in plans.items():
                    for size in (5, 10, 20):
                        gs.tl.ensemble_rfe(trained, "case", n_genes=size, batch_key="cohort")
                        models = rivals(trained)
                        for new in tests:
                            found = {
                                "default": ours(new, trained),
                                "rescale": ours(new, trained, rescale=True),
                                "panel alone": ours(new[:, gs.get.panel(trained)], trained),
                            }
                            found |= {
                                k: judged(new.obs["case"], f(new.X)) for k, f in models.items()
                            }
                            rows += [
                                {"trained on": plan, "model": k, "task": number, **v}
                                for k, v in found.items()
                            ]
        means = pd.DataFrame(rows).groupby(["trained on", "model", "task"], sort=False).mean()
        means = means.groupby(["trained on", "model"], sort=False).mean()
        table(f"Cohorts that {title}", means.reset_index().to_dict("records"))


def survival():
    """Distant metastasis, from one breast cancer cohort to the other, with 10 genes."""
    adata, rows = load("cohorts_breast"), []
    adata = adata[adata.obs["dmfs_days"].notna().to_numpy()]
    for names in (("NKI", "VDX"), ("VDX", "NKI")):
        trained, new = (adata[adata.obs["cohort"] == name].copy() for name in names)
        trained.obs = trained.obs[["dmfs_days", "dmfs_event"]]
        gs.tl.ensemble_rfe(trained, "dmfs_days", event="dmfs_event", n_genes=10)
        for rescale in (False, True):
            gs.tl.validate(new, trained, "dmfs_days", rescale=rescale)
            found = gs.get.validation_df(new).filter(like="concordance").iloc[0]
            rows.append({"from, to": ", ".join(names), "rescale": rescale, **found})
    table("Survival", rows)


def cells(name):
    """Return the types with ten cells or more, with their counts, and the third to test."""
    adata = load_logged(name) if name != "sc_interneurons_tasic" else load(name)
    adata.layers["counts"] = load(name).X
    if name == "sc_interneurons_tasic":
        adata.X = np.log1p(adata.X)
    adata.obs = adata.obs[["cell_type"]]
    large = adata.obs.groupby("cell_type", observed=True).transform("size").to_numpy() >= 10
    adata = adata[large, np.ravel((adata.X > 0).sum(axis=0)) >= 10].copy()
    return adata, np.random.default_rng(0).random(adata.n_obs) < 1 / 3


def assay():
    """Balanced accuracy on the whole transcriptome, and on the counts of the panel alone."""
    rows = []
    for name in ("sc_marrow_paul", "sc_pbmc3k"):
        adata, test = cells(name)
        for tool in (gs.tl.design_panel, gs.tl.ensemble_rfe):
            for size in (12, 20, 50):
                trained = tool(adata[~test], "cell_type", n_genes=size, copy=True)
                whole, panel = adata[test].copy(), adata[test, gs.get.panel(trained)].copy()
                row = {"set": name, "tool": tool.__name__, "genes": size}
                for label, new, layer in (("whole", whole, None), ("assay", panel, "counts")):
                    gs.tl.validate(new, trained, "cell_type", layer=layer)
                    row[label] = gs.get.validation_df(new)["recall"].mean()
                sure = gs.get.predictions_df(whole).iloc[:, 2:].max(axis=1)
                row["claimed"] = sure.groupby(whole.obs["cell_type"], observed=True).mean().mean()
                svm = make_pipeline(
                    StandardScaler(), SVC(kernel="linear", C=0.1, class_weight="balanced")
                )
                svm.fit(trained[:, panel.var_names].to_df(), trained.obs["cell_type"])
                row["SVM, whole"] = balanced_accuracy_score(
                    panel.obs["cell_type"], svm.predict(panel.to_df())
                )
                rows.append(row)
    table("On an assay", rows)


def unseen():
    """How well a low confidence finds a lineage that was left out of a 50-gene design."""
    rows = []
    for name, lineages in LINEAGES.items():
        adata, test = cells(name)
        for lineage in lineages:
            absent = adata.obs["cell_type"].str.contains(lineage).to_numpy()
            trained = gs.tl.design_panel(adata[~test & ~absent], "cell_type", copy=True)
            said = gs.get.predictions_df(gs.tl.predict(adata[test | absent], trained, copy=True))
            by = {"confidence": said["confidence"], "probability": said.iloc[:, 2:].max(axis=1)}
            found = {k: roc_auc_score(~absent[test | absent], v.fillna(0)) for k, v in by.items()}
            rows.append({"set": name, "left out": lineage.replace("|", ", ").strip("^$"), **found})
    table("Unseen lineages, AUC", rows)


def speed():
    """Seconds on one thread, beside scikit-learn's linear SVM on the same genes."""
    rows = []
    trained = gs.tl.design_panel(atlas(5000), "cell_type", n_genes=150, copy=True)
    genes = gs.get.panel(trained)
    svm = SVC(kernel="linear", C=0.1).fit(trained[:, genes].X.toarray(), trained.obs["cell_type"])
    for n in (1, 3000, 30_000):
        new = atlas(max(n, 1000), seed=1)[:n].copy()
        own = seconds(lambda new=new: gs.tl.predict(new, trained, n_jobs=1))
        theirs = seconds(lambda new=new: svm.decision_function(new[:, genes].X.toarray()), repeat=1)
        rows.append({"cells": n, "tl.predict": own, "SVC": theirs, "ratio": theirs / own})
    table("20 types, 150 of 20,000 genes", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for part in sys.argv[1:] or ("cohorts", "survival", "assay", "unseen", "speed"):
        globals()[part]()
