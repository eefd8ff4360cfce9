"""Compare panels of 20 genes with their peers' by stability, held-out accuracy and time.

python benchmarks/panels_quality.py [part ...]

The parts are cohorts, survival, numbers, two_classes, linear, class_pairs, many_classes and peers.
Within a cohort, splits, classifier and scores come from scikit-learn.
COSG joins in if it is installed.
"""

import sys
import time
import warnings
from importlib.util import find_spec
from itertools import combinations, permutations, product

import anndata as ad
import harness
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse, stats
from sklearn.feature_selection import RFE, RFECV
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import genesieve as gs
from genesieve._anndata import read_design
from genesieve._core.matrix import Matrix, adjust, scan
from genesieve._core.stability.univariate import Effects

SIZE = 20
LINEAR = ["colon_alon", "leukemia_golub", "lymphoma_shipp", "prostate_singh_12600"]
ARRAYS = sorted([*LINEAR, "lymphoma_alizadeh", "prostate_singh_6033"])
CELLS = ["sc_pbmc3k", "sc_pbmc_sorted_zheng"]
COHORTS = [  # the set, the column, the case and the control
    ("cohorts_tb", "label", "TB", "not_TB"),
    ("cohorts_breast", "label", "ER_pos", "ER_neg"),
    ("cohorts_breast", "grade", 3, 1),
    ("cohorts_glioma", "label", "GBM", "AA"),
]
STATISTICS = {"PAM": Effects.pam_score, "moderated t": Effects.moderated_t}


def dense(x):
    return x.toarray() if sparse.issparse(x) else np.asarray(x)


def labelled(adata, most_variable=None):
    """Keep the labelled samples and the genes that vary; call the label column "label"."""
    column = next(c for c in ("label", "cell_type", "condition", "subtype") if c in adata.obs)
    adata = adata[adata.obs[column].notna()]
    variance = StandardScaler(with_mean=False).fit(adata.X).var_
    genes = np.argsort(-variance)[: np.count_nonzero(variance > 1e-10)][:most_variable]
    labels = pd.Categorical(adata.obs[column].astype(str))
    return ad.AnnData(adata[:, np.sort(genes)].X.copy(), obs={"label": labels})


def in_turn(names):
    """Take each class's best genes in turn."""
    return list(dict.fromkeys(gene for row in names.tolist() for gene in row))[:SIZE]


def ours(**options):
    def select(train):
        gs.tl.ensemble_rfe(train, "label", n_genes=SIZE, n_jobs=1, check_counts=False, **options)
        return gs.get.panel(train)

    return select


def t_test(train):
    if len(train.obs["label"].cat.categories) > 2:
        return scanpy("t-test")(train)
    x, second = dense(train.X).astype(float), train.obs["label"].cat.codes.to_numpy() == 1
    t = stats.ttest_ind(x[second], x[~second], equal_var=False).statistic
    return train.var_names[np.argsort(-np.abs(t))[:SIZE]].tolist()


def by_statistic(statistic, size=SIZE, groupby="label", **arguments):
    """Choose as the built-in selectors of `tl.stability` do, within batches if there are any."""

    def select(train):
        design, matrix = read_design(train, groupby, numbers=True, **arguments), Matrix.of(train.X)
        scores = statistic(
            Effects.of(*adjust(matrix, scan(matrix, design.classes), design), design)
        )
        if len(scores) > 2:
            return in_turn(np.array(train.var_names)[np.argsort(-scores)[:, :size].T])
        return train.var_names[np.argsort(-np.abs(scores[-1]))[:size]].tolist()

    return select


def scanpy(method):
    def select(train):
        sc.tl.rank_genes_groups(train, "label", method=method, n_genes=SIZE)
        return in_turn(train.uns["rank_genes_groups"]["names"])

    return select


def cosg(train):
    import cosg

    cosg.cosg(train, groupby="label", n_genes_user=SIZE, key_added="cosg")
    return in_turn(train.uns["cosg"]["names"])


def scikit_learn(selector):
    def select(train):
        x = StandardScaler(with_mean=not sparse.issparse(train.X)).fit_transform(train.X)
        return train.var_names[selector.fit(x, train.obs["label"]).get_support()].tolist()

    return select


def assess(adata, select, n_splits):
    """Return the Kuncheva index, the BCR of each split, the seconds and the size of a panel."""
    y, panels, rates, seconds = adata.obs["label"].to_numpy(), [], [], []
    for train, test in StratifiedShuffleSplit(n_splits, test_size=0.2, random_state=0).split(y, y):
        seen, start = adata[train].copy(), time.process_time()
        with warnings.catch_warnings(action="ignore"):  # the peers' own
            panel = select(seen)
        seconds.append(time.process_time() - start)
        x = dense(adata[:, panel].X)
        svm = SVC(kernel="linear", C=0.1, class_weight="balanced")
        model = make_pipeline(StandardScaler(), svm).fit(x[train], y[train])
        rates.append(balanced_accuracy_score(y[test], model.predict(x[test])))
        panels.append(set(panel))
    shared, n = np.mean([len(a & b) for a, b in combinations(panels, 2)]), adata.n_vars
    same_size = all(len(panel) == SIZE for panel in panels)
    index = (shared * n - SIZE**2) / (SIZE * (n - SIZE)) if same_size else np.nan
    return index, np.mean(rates), np.median(seconds), np.mean([len(panel) for panel in panels])


def compare(title, sets, selectors, n_splits):
    """Print Kuncheva / BCR for each set and selector. Large sets get at most 10 splits."""
    results = {}
    for name, adata in sets:
        count = n_splits if adata.n_obs < 500 else min(n_splits, 10)
        results[name] = np.array([assess(adata, select, count) for select in selectors.values()])
    results["**mean**"] = mean = np.mean(list(results.values()), axis=0)
    rows = [
        {"set": name}
        | {s: f"{k:.3f} / {b:.3f}" for s, (k, b, *_) in zip(selectors, r, strict=True)}
        for name, r in results.items()
    ]
    for name, column in (("seconds", 2), ("genes", 3)):
        rows.append({"set": name} | dict(zip(selectors, mean[:, column].tolist(), strict=True)))
    harness.table(f"{title}: Kuncheva / BCR", rows)


RIVALS = {
    "defaults": ours(),
    **{name: by_statistic(statistic) for name, statistic in STATISTICS.items()},
    "t-test": t_test,
    "plain SVM-RFE": ours(n_bootstraps=0, C=1, class_weight=None),
    "published ensemble": ours(C=1, class_weight=None),
}
MAIN_RIVALS = {name: RIVALS[name] for name in ("defaults", "PAM", "moderated t", "t-test")}


def logged(names, most_variable=None):
    return ((name, labelled(harness.load_logged(name), most_variable)) for name in names)


def two_classes():
    compare("Two classes, logs", logged([*ARRAYS, "sc_kang_ifnb"], 6000), RIVALS, 60)


def linear():
    sets = ((name, labelled(harness.load(name))) for name in LINEAR)
    compare("Two classes, linear values, all genes", sets, MAIN_RIVALS, 50)

    # Against the defaults' grain: whether a gene is informative has nothing to do with its size.
    rng, y = np.random.default_rng(1), np.arange(60) % 2
    x = rng.normal(size=(60, 3000)) + np.outer(y, np.arange(3000) < 20)
    adata = ad.AnnData(x * rng.lognormal(0, 2, 3000), obs={"label": pd.Categorical(y)})
    compare("Simulated genes in unrelated units", [("simulated", adata)], MAIN_RIVALS, 50)


def class_pairs():
    """Every pair of classes in the sets that have several: a test on other kinds of data."""
    rows = []
    for name, adata in logged(["bulk_tcga_gbm", "sc_brain_darmanis", "srbct_khan", *CELLS], 6000):
        adata = adata[adata.obs.groupby("label", observed=True).cumcount() < 60]
        pairs = list(combinations(adata.obs["label"].cat.categories, 2))
        pairs = pairs[:: -(-len(pairs) // 10)]
        subsets = (labelled(adata[adata.obs["label"].isin(pair)]) for pair in pairs)
        scores = np.array([[assess(a, s, 12)[:2] for s in MAIN_RIVALS.values()] for a in subsets])
        means = (f"{k:.3f} / {b:.3f}" for k, b in scores.mean(axis=0))
        wins = np.count_nonzero(scores[:, 0, 0] > scores[:, 1, 0])
        columns = dict(zip(MAIN_RIVALS, means, strict=True))
        rows.append({"set": name, **columns, "more stable than PAM": f"{wins} of {len(pairs)}"})
    harness.table("Pairs of classes, at most 60 samples each: Kuncheva / BCR", rows)


def many_classes():
    selectors = MAIN_RIVALS | ({"COSG": cosg} if find_spec("cosg") else {})
    names = [*CELLS, "sc_brain_darmanis", "bulk_tcga_gbm", "srbct_khan"]
    compare("Many classes", logged(names), selectors, 40)


def peers():
    svc, fast = SVC(kernel="linear"), LinearSVC(class_weight="balanced")
    common = {"defaults": ours(), "scanpy t-test": scanpy("t-test"), "Wilcoxon": scanpy("wilcoxon")}
    selectors = {
        "RFE": scikit_learn(RFE(svc, n_features_to_select=SIZE, step=0.05)),
        "RFECV": scikit_learn(RFECV(svc, min_features_to_select=SIZE, step=0.05, cv=3)),
    }
    compare("Peers, two classes", logged(ARRAYS, 6000), common | selectors, 100)
    selectors = {"RFE": scikit_learn(RFE(fast, n_features_to_select=SIZE, step=0.2))}
    compare("Peers, many classes", logged(CELLS, 3000), common | selectors, 10)


def transfer(train, tests, groupby, size, **design):
    """Yield each selector's name, and each of `tests` with its scores.

    Every selector's genes get the same model, as they are passed to `include`.
    """
    options = {"n_genes": size, "n_jobs": 1, "covariates": False, "batch_key": False, **design}
    panels = {"defaults": None}
    for name, statistic in STATISTICS.items():
        panels[name] = by_statistic(statistic, size, groupby, **design)(train)
    if design.get("batch_key"):
        gs.tl.ensemble_rfe(train, groupby, **options | {"batch_key": False})
        panels["cohorts ignored"] = gs.get.panel(train)
    for name, genes in panels.items():
        gs.tl.ensemble_rfe(train, groupby, include=genes, **options)
        for test in tests:
            gs.tl.predict(test, train)
            yield name, test, gs.get.predictions_df(test)


def cohorts():
    """Choose 5, 10 and 20 genes on all cohorts but one, and score that one."""
    rows = []
    for name, column, case, control in COHORTS:
        adata = harness.load(name)
        adata = adata[adata.obs[column].isin([case, control])].copy()
        adata.obs = adata.obs[["cohort"]].assign(label=np.where(adata.obs[column] == case, 1, 0))
        sizes = pd.crosstab(adata.obs["cohort"], adata.obs["label"]).min(axis=1)
        adata = adata[adata.obs["cohort"].isin(sizes.index[sizes >= 3])]
        for cohort, size in product(adata.obs["cohort"].unique(), (5, 10, 20)):
            own = (adata.obs["cohort"] == cohort).to_numpy()
            parts = adata[~own].copy(), [adata[own].copy()]
            for selector, test, table in transfer(*parts, "label", size, batch_key="cohort"):
                auc = roc_auc_score(test.obs["label"], table.iloc[:, -1])
                rows.append({"task": f"{name}, {case} or {control}", "by": selector, "value": auc})
    summarise("AUC in a cohort that was left out", rows)


def survival():
    """Choose genes for metastasis in one of two cohorts, and rank the patients of the other."""
    adata, rows = harness.load("cohorts_breast"), []
    adata = adata[adata.obs[["dmfs_days", "dmfs_event"]].notna().all(axis=1)]
    for (seen, unseen), size in product(permutations(["NKI", "VDX"]), (5, 10, 20)):
        train, new = (adata[adata.obs["cohort"] == cohort].copy() for cohort in (seen, unseen))
        for selector, test, table in transfer(train, [new], "dmfs_days", size, event="dmfs_event"):
            days, risk = test.obs["dmfs_days"].to_numpy(), table["score"].to_numpy()
            earlier = (days[:, None] < days) & (test.obs["dmfs_event"].to_numpy() == 1)[:, None]
            value = (np.sign(risk[:, None] - risk)[earlier].mean() + 1) / 2
            rows.append(
                {"task": f"{size:2} genes, {seen} to {unseen}", "by": selector, "value": value}
            )
    summarise("Concordance", rows)


def numbers():
    """Choose ten genes for the share of a blood cell type on 60% of the samples; test the rest."""
    adata, rows = harness.load("bulk_blood_sdy420"), []
    for cells, seed in product(["B-cells", "T cells", "NK cells", "Monocytes"], range(5)):
        column, seen = f"frac_{cells}", np.random.default_rng(seed).random(adata.n_obs) < 0.6
        parts = adata[seen].copy(), [adata[~seen].copy()]
        for selector, test, table in transfer(*parts, column, 10):
            value = stats.spearmanr(test.obs[column], table["score"], nan_policy="omit").statistic
            rows.append({"task": cells, "by": selector, "value": value})
    summarise("Spearman's correlation in held-out samples", rows)


def summarise(title, rows):
    means = pd.DataFrame(rows).pivot_table("value", "task", "by", sort=False).sort_index()
    means.loc["**mean**"] = means.mean()
    harness.table(title, means.map("{:.3f}".format).reset_index().to_dict("records"))


if __name__ == "__main__":
    parts = (cohorts, survival, numbers, two_classes, linear, class_pairs, many_classes, peers)
    warnings.filterwarnings("ignore", "Outlying samples|The genes are not in|The reference genes")
    for part in parts:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
