from itertools import combinations
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, f_classif, f_regression
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, roc_auc_score
from sklearn.preprocessing import StandardScaler

import genesieve as gs
from genesieve._core.design import Design
from genesieve._core.matrix import Matrix, adjust, scan
from genesieve._core.stability import statistics
from genesieve._core.stability.univariate import Effects
from genesieve.cli import main


def run(adata, **options):
    defaults = {"sizes": (5, 10), "n_subsamples": 4, "n_bootstraps": 5, "n_jobs": 1}
    gs.tl.stability(adata, "label", **{**defaults, **options})
    return gs.get.stability_df(adata).set_index(["selector", "n_genes"])


def welch(x, y):
    return np.abs(stats.ttest_ind(x[y == 0], x[y == 1], equal_var=False).statistic)


def test_figures_match_a_loop_over_the_panel_and_its_stored_model(bulk):
    adata, seen = bulk(effect=0.8), []
    adata.X += np.linspace(0, 4, adata.n_vars, dtype=np.float32)
    x, y = adata.X.astype(float), adata.obs["label"].cat.codes.to_numpy()

    def spy(train, labels):
        seen.append(np.isin(adata.X[:, 0], train[:, 0]))
        return welch(train, labels)

    table = run(adata, selectors={"spy": spy, "t": "t_test"}, sizes=10, train_size=0.7)

    panels, rates, counts = [], [], 0
    for train in seen[:4]:
        assert np.bincount(y[train]).tolist() == [14, 28]
        panel = adata.var_names[np.argsort(-welch(x[train], y[train]))[:10]]
        old, new = adata[train].copy(), adata[~train].copy()
        gs.tl.ensemble_rfe(old, "label", n_genes=10, include=panel, n_bootstraps=1)
        gs.tl.predict(new, old)
        found, truth = gs.get.predictions_df(new), new.obs["label"]
        panels.append(set(panel))
        bcr = balanced_accuracy_score(truth, found["predicted"])
        rates.append([bcr, roc_auc_score(truth == "tumor", found["tumor"])])
        counts += confusion_matrix(truth, found["predicted"])
    indices = [(len(a & b) * 300 - 100) / (10 * 290) for a, b in combinations(panels, 2)]
    assert table.loc[("t", 10), "kuncheva"] == pytest.approx(np.mean(indices))
    assert table.loc[("t", 10), ["bcr", "auc"]].tolist() == pytest.approx(np.mean(rates, axis=0))
    pd.testing.assert_frame_equal(table.loc["spy"], table.loc["t"])

    chosen = "selector == 't'"
    recall = gs.get.stability_recall_df(adata).query(chosen)["recall"]
    assert recall.tolist() == pytest.approx(counts.diagonal() / counts.sum(axis=1))
    pairs = gs.get.stability_pairs_df(adata).query(chosen)
    assert pairs["kuncheva"].tolist() == pytest.approx(indices)
    for row in gs.get.stability_genes_df(adata).query(chosen).itertuples():
        assert row.frequency == np.mean([row.gene in panel for panel in panels])


def test_moderated_t_matches_limma():
    """The values are those of limma 3.54's eBayes(lmFit(x, model.matrix(~ class + batch)))."""
    limma = [-5.50613, -0.296874, -0.119945, 1.804403, -0.777537, -0.461325]
    limma += [1.383476, 0.621254, 0.15844, 0.421286, 1.597038, 2.819352]
    rng = np.random.default_rng(0)
    matrix = Matrix.of(rng.normal(size=(10, 12)) * np.exp(rng.normal(0, 0.7, 12)))
    design = Design(np.arange(10) % 2, batches=(np.arange(10) < 3).astype(np.intp))
    ours = Effects.of(*adjust(matrix, scan(matrix, design.classes), design), design).moderated_t()
    assert ours[1] / ours[1, 0] * limma[0] == pytest.approx(limma, abs=1e-6)


def test_pam_ranks_as_shrunken_centroids_do(bulk):
    from sklearn.neighbors import NearestCentroid

    def centroids(x, y):  # so little shrinkage only makes it store the scores
        return np.abs(NearestCentroid(shrink_threshold=1e-9).fit(x.astype(float), y).deviations_[0])

    if "deviations_" not in NearestCentroid.__doc__:
        pytest.skip("this scikit-learn does not keep PAM's scores")
    adata = bulk(effect=0.6)
    adata.X *= np.exp(np.random.default_rng(0).normal(0, 0.5, adata.n_vars)).astype(np.float32)
    table = run(adata, selectors={"oracle": centroids, "pam": "pam"})
    pd.testing.assert_frame_equal(table.loc["oracle"], table.loc["pam"])


def test_t_test_takes_each_class_in_turn(cells):
    def in_turn(x, y):
        x = x.toarray().astype(float)
        t = [stats.ttest_ind(x[y == k], x[y != k], equal_var=False).statistic for k in range(3)]
        turns = np.argsort(np.argsort(-np.array(t), axis=1), axis=1) * 3 + np.arange(3)[:, None]
        return -turns.min(axis=0)

    table = run(cells((150, 100, 80), p=60), selectors={"oracle": in_turn, "t": "t_test"})
    pd.testing.assert_frame_equal(table.loc["oracle"], table.loc["t"])


def test_noise_is_at_chance_and_its_stability_is_exposed_as_overlap(bulk):
    """Choosing 10 of 1,000 noise genes on all samples would give a BCR near 0.9."""
    selectors = ["t_test", "rfe", "ensemble_rfe", "ensemble_rfe_weighted"]
    tables = [
        run(bulk(effect=0, p=1000, seed=seed), selectors=selectors, sizes=10, n_subsamples=10)
        for seed in range(5)
    ]
    mean = sum(table.astype(float) for table in tables) / 5
    assert mean[["bcr", "auc", "bcr_shuffled"]].to_numpy() == pytest.approx(0.5, abs=0.13)
    assert mean["kuncheva"].min() > 0.15
    assert mean["kuncheva_shuffled"].to_numpy() == pytest.approx(mean["kuncheva"], abs=0.12)
    assert mean["kuncheva_halves"].max() < 0.05
    assert not mean["recommended"].any()


def tied(kind, effect=0.0, n=400):
    """Make g10 to g39 follow a column that is tied to the outcome, and g0 to g9 the outcome."""
    rng = np.random.default_rng(0)
    y, x = np.arange(n) % 2, rng.normal(size=(n, 80)) + np.linspace(5, 10, 80)
    if kind in ("batch", "sex"):
        z = np.where(rng.random(n) < 0.8, y, 1 - y)
    else:
        y = y if kind == "age" else rng.normal(size=n)
        z = y / y.std() + rng.normal(size=n)
    x[:, :10] += effect * np.outer(y / y.std(), np.resize([1, -1], 10))
    x[:, 10:40] += np.outer(z / z.std(), np.resize([1, -1], 30))
    adata = ad.AnnData(x, obs={"label": np.exp(-y) if kind == "survival" else y, "z": z})
    adata.var_names, adata.obs["event"] = [f"g{j}" for j in range(80)], rng.random(n) < 0.7
    options = {"batch_key" if kind == "batch" else "covariates": "z", "n_subsamples": 5}
    return adata, options | {"train_size": 0.8, "event": "event" if kind == "survival" else None}


@pytest.mark.parametrize("kind", ["batch", "sex", "age", "number", "survival"])
def test_a_column_tied_to_the_outcome_earns_nothing_but_real_genes_do(kind):
    measure = "concordance" if kind in ("number", "survival") else "bcr"
    selectors = {name: name for name in ("pam", "ensemble_rfe")}
    selectors |= {"own": f_regression, "tied": [f"g{j}" for j in range(10, 20)]}
    adata, options = tied(kind)
    table = run(adata, selectors=selectors, sizes=10, **options)
    assert table[[measure, f"{measure}_shuffled"]].to_numpy() == pytest.approx(0.5, abs=0.1)
    assert not table["recommended"].any()

    adata, options = tied(kind, effect=0.6)
    table = run(adata, selectors=selectors, sizes=10, **options)
    assert table["recommended"].tolist() == [True, True, True, False]
    usual = gs.get.stability_genes_df(adata).query("selector != 'tied' and frequency > 0.5")
    assert usual["gene"].isin(adata.var_names[:10]).mean() > 0.9


def test_a_rule_that_reads_only_the_batch_is_right_half_of_the_time():
    rng = np.random.default_rng(0)
    batches = rng.integers(5, size=300)
    design = Design((rng.random(300) < batches / 4).astype(np.intp), batches=batches)
    weights = statistics.overlap_weights(design, batches)
    assert balanced_accuracy_score(design.classes, batches > 1) > 0.75
    assert balanced_accuracy_score(
        design.classes, batches > 1, sample_weight=weights
    ) == pytest.approx(0.5)


def test_genes_that_differ_by_batch_do_not_transfer(bulk):
    adata = bulk(n=360, p=100, effect=0)
    adata.obs["site"], tumor = np.arange(360) // 120, (adata.obs["label"] == "tumor").to_numpy()
    for site in range(3):
        adata.X[tumor & (adata.obs["site"] == site), 5 * site : 5 * site + 5] += 4
    table = run(adata, selectors="pam", sizes=15, batch_key="site", n_subsamples=10)
    assert table.columns[0] == "bcr_new_batch"
    assert table["bcr_low"].item() > 0.5
    assert table["bcr_new_batch"].item() == pytest.approx(0.5, abs=0.1)
    assert not table["recommended"].item()
    batches = gs.get.stability_batches_df(adata)
    assert batches["batch"].tolist() == ["0", "1", "2"]
    assert batches["auc"].mean() == pytest.approx(table["auc_new_batch"].item())
    assert gs.pl.stability(adata, show=False)[0].get_title() == "In a new batch"


def test_nothing_transfers_between_studies_of_stem_cells(real_data):
    adata = ad.read_h5ad(real_data / "cohorts_stemcells.h5ad")
    options = {"groups": ["hESC", "hiPS"], "batch_key": "cohort", "sizes": (20, 100)}
    table = run(adata, selectors=["pam", "ensemble_rfe"], **options)
    assert table[["bcr_new_batch", "auc_new_batch"]].max(axis=None) < 0.55
    assert not table["recommended"].any()


def test_an_unlogged_sample_is_named_and_changes_nothing(bulk):
    adata = bulk()
    expected = run(adata[1:].copy(), selectors="t_test")
    adata.X[0] = 2 ** adata.X[0]
    with pytest.warns(UserWarning, match="Outlying.*'0'"):
        pd.testing.assert_frame_equal(run(adata, selectors="t_test"), expected)


def test_an_assay_and_a_list_are_judged_type_by_type(cells, reloaded):
    adata = cells((80, 80, 80, 60, 2), p=100)
    vendor = [f"g{j}" for j in range(10)]  # markers of t0 and t1 alone
    selectors = {"ours": "design_panel", "vendor": [*vendor, "absent"]}
    with pytest.warns(UserWarning, match="'absent'"), pytest.warns(UserWarning, match="'t4'"):
        table = run(adata, selectors=selectors, sizes=16, include="g99", n_subsamples=10)
    adata = reloaded(adata)
    assert table.index.tolist() == [("ours", 16), ("vendor", 11)]
    assert gs.get.stability_genes_df(adata).query("gene == 'g99'")["frequency"].tolist() == [1, 1]
    recall = gs.get.stability_recall_df(adata).set_index(["selector", "group"])["recall"]
    assert recall.drop([("vendor", "t2"), ("vendor", "t3")]).min() > 0.9
    assert recall["vendor"][["t2", "t3"]].mean() == pytest.approx(0.5, abs=0.12)
    pairs = gs.get.stability_confusion_df(adata).query("selector == 'vendor'")
    assert {*pairs["group"][:2]} == {*pairs["predicted"][:2]} == {"t2", "t3"}
    drawn = gs.pl.stability_confusion(adata, selector="vendor", show=False).images[0].get_array()
    assert drawn.diagonal().tolist() == pytest.approx(100 * recall["vendor"])
    assert drawn.sum(axis=1).tolist() == pytest.approx([100] * 4)
    assert len(gs.pl.stability(adata, kind="accuracy", show=False)) == 1


def test_a_type_in_too_few_donors_does_not_stop_an_assay(cells):
    adata = cells((60, 60, 6), p=60)
    adata.obs["donor"] = np.arange(126) % np.where(adata.obs["label"] == "t2", 2, 5)
    with pytest.warns(UserWarning, match="'t2'"):
        run(adata, selectors="design_panel", sample_key="donor")
    assert adata.uns["stability"]["too_small"].tolist() == ["t2"]


def test_an_assay_keeps_the_limits_of_the_stored_panel(cells):
    adata = cells((60, 60, 60), p=60)
    adata.X = adata.X.multiply(np.where(np.arange(60) % 5 == 0, 3, 1)).tocsr()
    gs.tl.design_panel(adata, "label", n_genes=10, max_expression=10)
    run(adata, selectors="design_panel", sizes=15)
    chosen = set(gs.get.stability_genes_df(adata)["gene"])
    assert chosen >= {"g1", "g6", "g11"}
    assert not chosen & {"g0", "g5", "g10"}


@pytest.mark.parametrize("form", [list, pd.Index, np.array, lambda genes: ["pam", genes]])
def test_a_list_needs_no_name(bulk, form):
    table = run(bulk(p=30), selectors=form(["g0", "g5", "g6"]), sizes=None, n_subsamples=2)
    assert table.loc["gene_list"].index.tolist() == [3]
    assert table.loc[("gene_list", 3), "auc"] > 0.8


def test_included_genes_are_on_every_panel_but_feign_no_stability(bulk):
    adata, include = bulk(), [f"g{j}" for j in range(100, 108)]
    selectors = {"own": f_classif} | {n: n for n in ("pam", "rfe", "ensemble_rfe", "random")}
    table = run(adata, selectors=selectors, sizes=10, include=include)
    genes = gs.get.stability_genes_df(adata)
    assert genes[genes["gene"].isin(include)]["frequency"].tolist() == [1] * 40
    assert abs(table.loc[("random", 10), "kuncheva"]) < 0.1
    pairs = gs.get.stability_pairs_df(adata).groupby("selector", sort=False)["kuncheva"].mean()
    assert pairs.tolist() == pytest.approx(table["kuncheva"].tolist())


def test_the_command_tests_a_list_from_a_file(cells, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    adata = cells((40, 40, 40), p=40)
    adata.obs["site"] = np.arange(120) % 2
    adata.write_h5ad("cells.h5ad")
    Path("vendor.csv").write_text("Ensembl ID,Gene\n" + "".join(f"E{j},g{j}\n" for j in range(15)))
    line = "stability cells.h5ad --groupby label --batch site --n-subsamples 2 --out out --panel"
    assert main([*line.split(), "vendor.csv", "g30,g31"]) == 0
    table = pd.read_csv("out/stability.csv", index_col="selector")
    assert table["n_genes"].to_dict() == {"gene_list": 2, "vendor": 15}
    assert table["recommended"].tolist() == [False, True]
    assert "gene_list: No size is shown to transfer" in capsys.readouterr().out
    assert len(pd.read_csv("out/stability_recall.csv")) == 6


def test_a_result_of_format_1_keeps_its_figures():
    adata = ad.read_h5ad(Path(__file__).parents[1] / "contract" / "format_1.h5ad")
    stored = adata.uns["stability"]["summary"].reset_index(drop=True)
    pd.testing.assert_frame_equal(gs.get.stability_df(adata), stored)
    pairs = gs.get.stability_pairs_df(adata).groupby(["selector", "n_genes"], sort=False)
    assert pairs["kuncheva"].mean().tolist() == pytest.approx(stored["kuncheva"].tolist())
    with pytest.raises(ValueError, match=r"no recall.*again"):
        gs.get.stability_recall_df(adata)


def test_signal_stands_out_from_the_controls(bulk):
    table = run(bulk(), selectors=["ensemble_rfe", "random"], sizes=(1, 10, 50), n_subsamples=10)
    ours = table.loc["ensemble_rfe", 10]
    assert ours["kuncheva"] > ours["kuncheva_shuffled"] + 0.3
    assert ours["kuncheva_halves"] > 0.8
    assert 0.8 < ours["bcr_low"] < ours["bcr"] == ours["bcr_high"] == 1
    assert table.loc["ensemble_rfe", "recommended"].tolist() == [False, True, False]
    assert table.loc["random", "kuncheva"].abs().max() < 0.05


def test_donor_effects_alone_are_at_chance(donors):
    def bcr(seed, sample_key):
        table = run(
            donors(seed=seed),
            sample_key=sample_key,
            sizes=20,
            train_size=0.75,
            selectors=["pam", "ensemble_rfe"],
        )
        return table["bcr"].to_numpy()

    assert bcr(0, False).min() > 0.9
    assert np.mean([bcr(seed, "donor") for seed in range(6)], 0) == pytest.approx(0.5, abs=0.13)


@pytest.mark.parametrize("within", [False, True])
def test_selectors_see_whole_donors(donors, within):
    adata, counts = donors(within=within), []
    adata.X[:, 0] = adata.obs["donor"].str[1:].astype(float)

    def spy(x, y):
        counts.extend(np.unique(x[:, 0], return_counts=True)[1])
        return welch(x, y)

    run(adata, selectors={"spy": spy}, sample_key="donor")
    assert set(counts) == {12}


def test_an_undeclared_donor_column_stops_the_run(donors):
    adata = donors()
    adata.obs = adata.obs.rename(columns={"donor": "projid"})
    with pytest.raises(ValueError, match=r"sample_key='projid'.*sample_key=False"):
        run(adata)


def test_scikit_learn_selectors(bulk):
    selectors = {
        "function": f_classif,
        "k best": SelectKBest(),
        "rfe": RFE(RidgeClassifier(), step=0.5),
        "from model": SelectFromModel(RidgeClassifier()),
        "ours": gs.estimators.EnsembleRFE(n_bootstraps=5),
        "built in": "ensemble_rfe",
        "no idea": lambda x, y: np.zeros(x.shape[1]),
    }
    table = run(bulk(p=100), selectors=selectors)
    pd.testing.assert_frame_equal(table.loc["function"], table.loc["k best"])
    assert table.xs(10, level=1)["kuncheva"].drop("no idea").min() > 0.4
    assert table.loc["no idea", "kuncheva"].max() < 0.1


def test_a_selector_cannot_change_the_data_or_the_others(bulk):
    def vandal(x, y):
        x[:], y[:] = 0, 0
        return np.arange(x.shape[1])

    adata = bulk()
    table = run(adata, selectors={"a": vandal, "w": "ensemble_rfe_weighted", "e": "ensemble_rfe"})
    assert np.array_equal(adata.X, bulk().X)
    pd.testing.assert_frame_equal(
        table.loc["e"], run(adata, selectors={"e": "ensemble_rfe"}).loc["e"]
    )


def test_smaller_ensembles_are_part_of_the_large_one(bulk):
    adata = bulk(effect=0.7)
    large = run(adata, selectors="ensemble_rfe", n_bootstraps=40, sizes=10, C=1)["kuncheva"].item()
    curve = gs.get.stability_bootstraps_df(adata).set_index("n_bootstraps")["kuncheva"]
    small = run(adata, selectors="ensemble_rfe", n_bootstraps=2, sizes=10, C=1)["kuncheva"].item()
    assert curve.index.tolist() == [1, 2, 5, 10, 20, 40]
    assert curve[[2, 40]].tolist() == pytest.approx([small, large])
    assert large > small + 0.1


def test_storage_and_threads_change_nothing(cells):
    adata = cells((200, 150, 12), p=80)
    dense = adata.copy()
    dense.X = adata.X.toarray()
    assert sparse.issparse(adata.X)
    expected = run(adata, n_subsamples=2)
    pd.testing.assert_frame_equal(run(dense, n_subsamples=2, n_jobs=2), expected, check_exact=True)


def test_an_atlas_is_thinned_but_keeps_its_rare_class(cells):
    seen = []

    def spy(x, y):
        seen.append(np.bincount(y).tolist())
        return x.getnnz(axis=0)

    run(cells((25_000, 50), p=12), selectors={"spy": spy}, n_subsamples=2, n_jobs=1)
    assert seen[0] == [2250, 45]  # 90% of half the 5,000 rows, and of all 50


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sizes": (5, 300)}, ValueError, "300 genes, but only 300.*Lower sizes"),
        ({"include": ["g1", "g2"], "sizes": 1}, ValueError, "2 genes.*Raise sizes"),
        ({"selectors": {"x": ["CD3E"]}}, ValueError, "1 of the 1 genes of 'x' are not in"),
        ({"covariates": "age"}, ValueError, "classes cannot be told from.*covariates"),
        ({"sizes": ()}, ValueError, "sizes is empty"),
        ({"n_subsamples": 1}, ValueError, "n_subsamples must be"),
        ({"train_size": 1}, ValueError, "train_size must be"),
        ({"sample_key": "site"}, ValueError, r"too few donors.*\(2 donors\)"),
        ({"selectors": ["ttest"]}, ValueError, "must be one of 't_test'"),
        ({"selectors": [SelectKBest()]}, TypeError, "Give your own selectors a name"),
        ({"selectors": {"x": SelectKBest}}, TypeError, "an instance"),
        ({"selectors": {"x": StandardScaler()}}, TypeError, "neither ranks genes"),
        ({"selectors": {"x": lambda x, y: y}}, ValueError, "each of the 300 columns"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(bulk, options, error, message):
    adata = bulk()
    adata.obs["site"] = np.arange(60) % 2
    adata.obs["age"] = 100 * adata.obs["label"].cat.codes + np.arange(60)
    with pytest.raises(error, match=message):
        run(adata, **options)
    assert not adata.uns


def test_intervals_cover_the_mean_of_independent_studies(bulk):
    studies = (bulk(n=45, p=100, effect=0.8, seed=seed) for seed in range(25))
    table = pd.concat(run(a, selectors="t_test", sizes=5, n_subsamples=10) for a in studies)
    for measure in ("kuncheva", "bcr", "auc"):
        truth, low, high = table[measure].mean(), table[f"{measure}_low"], table[f"{measure}_high"]
        assert np.mean((low <= truth) & (truth <= high)) > 0.85
        assert np.mean(high - low) < 8 * table[measure].std()
