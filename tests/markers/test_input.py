"""Names, bad input and storage."""

import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from storage import KINDS, stored_as

import genesieve as gs


def test_names_match_loosely_and_come_back_as_the_data_spell_them(mixture):
    adata, priors, _ = mixture()
    expected = gs.get.markers(gs.tl.markerpen(adata, priors, copy=True))
    sloppy = {
        t: [f" {g.lower()}" for g in genes] + [genes[0], np.nan, ""] for t, genes in priors.items()
    }
    sloppy["B"] += ["Xist", "XIST "]
    gs.tl.markerpen(adata, sloppy)
    assert gs.get.markers(adata) == expected
    table = gs.get.markers_df(adata).set_index("gene")
    assert table.loc["G0", "prior_name"] == " g0"
    assert table.index[table["status"] == "not measured"].tolist() == ["Xist"]


def test_lists_may_use_ids_or_symbols(mixture):
    adata, priors, _ = mixture()
    expected = gs.get.markers(gs.tl.markerpen(adata, priors, copy=True))
    adata.var["symbol"] = adata.var_names
    adata.var_names = [f"ENSG{j:011}.3" for j in range(adata.n_vars)]
    with pytest.raises(ValueError, match=r"0 of the 48.*'G0'.*'ENSG0+\.3'.*gene_symbols='symbol'"):
        gs.tl.markerpen(adata, priors)
    priors["B"] = [f"ENSG{int(gene[1:]):011}" for gene in priors["B"]]
    gs.tl.markerpen(adata, priors, gene_symbols="symbol")
    assert gs.get.markers(adata) == expected


def test_markers_may_be_a_path(mixture, tmp_path):
    adata, priors, _ = mixture()
    (tmp_path / "markers.json").write_text(json.dumps(priors))
    from_file = gs.tl.markerpen(adata, tmp_path / "markers.json", copy=True)
    assert gs.get.markers(from_file) == gs.get.markers(gs.tl.markerpen(adata, priors, copy=True))


@pytest.mark.parametrize("penalty", ["auto", 0.3])
def test_a_type_with_too_few_genes_is_skipped(mixture, penalty):
    adata, priors, _ = mixture()
    adata.X[:, 300] = np.float32(0.1)
    lists = {"rare": ["G300", "missing"], "empty": [], **priors}
    with pytest.warns(UserWarning, match=r"Skipped.*'rare' \(0 of 2\), 'empty' \(0 of 0\)"):
        gs.tl.markerpen(adata, lists, penalty=penalty)
    assert list(gs.get.markers(adata)) == list(priors)
    reasons = gs.get.markers_df(adata).query("cell_type == 'rare'")["reason"]
    assert reasons.tolist() == ["constant", "not in the data"]


@pytest.mark.parametrize("form", ["cells", "logged cells", "table", "table file", "cells file"])
def test_a_reference_gives_specific_priors(mixture, tmp_path, form):
    adata, _, truth = mixture()
    levels = pd.DataFrame(20.0, adata.var_names, list(truth))
    for name, genes in truth.items():
        levels.loc[genes, name] = 200
    levels.iloc[100:150, :2] = 900  # far above the rest, but not above the next type
    cells = ad.AnnData(np.random.default_rng(0).poisson(levels.T.to_numpy().repeat(30, axis=0)))
    cells.var_names, cells.obs["type"] = adata.var_names, np.repeat(list(truth), 30)
    if form == "logged cells":
        cells.X = np.log2(cells.X + 1)
    reference = levels if "table" in form else cells
    if form == "table file":
        levels.to_csv(reference := tmp_path / "levels.csv")
    elif form == "cells file":
        cells.write_h5ad(reference := tmp_path / "cells.h5ad")
    gs.tl.markerpen(adata, reference, groupby=None if "table" in form else "type")
    priors = gs.get.markers_df(adata).query("status != 'added'").groupby("cell_type")["gene"]
    assert priors.agg(set).to_dict() == {name: set(genes) for name, genes in truth.items()}


def test_long_tables_are_priors_and_a_whole_differential_test_is_cut(mixture):
    adata, priors, truth = mixture()
    net = pd.DataFrame([(t, g, 1.0) for t in priors for g in priors[t]])
    gs.tl.markerpen(adata, net.set_axis(["source", "target", "weight"], axis=1))
    assert gs.get.markers(adata) == gs.get.markers(gs.tl.markerpen(adata, priors, copy=True))

    rows = [
        (t, gene, 9 - i / 30, 5 - i / 60, 1e-9)
        for t in truth
        for i, gene in enumerate([*truth[t], *np.roll(adata.var_names[60:], 100 * len(t))])
    ]
    columns = ["group", "names", "scores", "logfoldchanges", "pvals_adj"]
    gs.tl.markerpen(adata, pd.DataFrame(rows, columns=columns))
    assert (gs.get.markers_df(adata)["status"] != "added").sum() == 300
    assert max(map(len, gs.get.markers(adata).values())) <= 22


@pytest.mark.parametrize("form", ["dict", "table", "file"])
def test_lists_of_another_species_are_noticed_and_translated(mixture, tmp_path, form):
    adata, priors, _ = mixture()
    expected = gs.get.markers(gs.tl.markerpen(adata, priors, copy=True))
    mouse = {gene: f"Ly6{j}" if j % 3 else gene.lower() for j, gene in enumerate(adata.var_names)}
    lists = {name: [mouse[gene] for gene in genes] for name, genes in priors.items()}
    with pytest.warns(UserWarning, match="Many genes are not in the data.*orthologues"):
        gs.tl.markerpen(adata, lists)
    pairs = pd.DataFrame({"human": list(mouse), "mouse": list(mouse.values())})
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    forms = {"dict": {m: h for h, m in mouse.items()}, "table": pairs}
    gs.tl.markerpen(adata, lists, orthologues=forms.get(form, tmp_path / "pairs.csv"))
    assert gs.get.markers(adata) == expected
    assert gs.get.markers_df(adata).set_index("gene").loc["G1", "prior_name"] == "Ly61"


def test_masked_genes_are_not_used(mixture):
    adata, priors, truth = mixture()
    gs.tl.markerpen(adata, priors, mask_var=~adata.var_names.isin(truth["B"][10:]))
    assert set(gs.get.markers(adata)["B"]) & set(truth["B"]) == set(truth["B"][:10])
    assert gs.get.markers_df(adata).set_index("gene").loc["G51", "reason"] == "outside the mask"


def test_samples_with_a_missing_covariate_are_left_out(mixture):
    adata, priors, _ = mixture()
    adata.obs["site"] = pd.Categorical([None, *"ab" * 39, "a"], categories=["unused", "b", "a"])
    adata.obs["age"] = pd.array([1, None, *range(78)], dtype="Int64")
    rest = gs.tl.markerpen(adata[2:].copy(), priors, covariates=["site", "age"], copy=True)
    with pytest.warns(UserWarning, match="1 of 80 samples have a missing"):
        gs.tl.markerpen(adata, priors, covariates=["site", "age"])
    pd.testing.assert_frame_equal(gs.get.markers_df(adata), gs.get.markers_df(rest))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"markers": ["G0", "G1"]}, "must be a dict"),
        ({"markers": {}}, "markers is empty"),
        ({"markers": {"B": "G0"}}, "lists of gene names"),
        ({"markers": {"B": []}}, "are empty"),
        ({"groupby": "type"}, "is for a reference"),
        ({"markers": ad.AnnData(np.ones((2, 2)))}, "groupby must name"),
        ({"orthologues": {"x": "y"}}, "orthologues needs a column"),
        ({"markers": {1: ["G0", "G1"], "1": ["G2", "G3"]}}, "two lists named '1'"),
        ({"markers": {"B": ["G0", "G1", *(f"x{j}" for j in range(50))]}}, "Only 2 of the 52"),
        ({"penalty": -1}, "penalty must be"),
        ({"penalty": "best"}, "penalty must be"),
        ({"prior_weight": 0.5}, "prior_weight must be"),
        ({"n_bootstraps": -1}, "n_bootstraps must be"),
        ({"tol": 0}, "tol must be"),
        ({"candidates": {"b": ["G0"]}}, "Did you mean 'B'"),
        ({"candidates": ["x", "y"]}, "0 of the 2 genes in candidates"),
        ({"covariates": "sex"}, "not a column"),
        ({"covariates": "id"}, "too few independent samples"),
    ],
)
def test_bad_arguments_are_named_and_change_nothing(mixture, settings, message):
    adata, priors, _ = mixture()
    adata.obs["id"] = adata.obs_names
    with pytest.raises((ValueError, TypeError), match=message):
        gs.tl.markerpen(adata, **{"markers": priors, **settings})
    assert not adata.uns


def test_raw_counts_are_refused(mixture):
    adata, priors, _ = mixture()
    rng = np.random.default_rng(0)
    adata.X = rng.poisson(2**adata.X * rng.uniform(0.3, 3, (adata.n_obs, 1)))
    for tool in (gs.tl.markerpen, gs.tl.abundance):
        with pytest.raises(ValueError, match="raw counts"):
            tool(adata, priors)


@pytest.mark.parametrize("kind", KINDS)
def test_storage_does_not_change_the_result(mixture, tmp_path, kind):
    n = 1100  # too many to hold, so each product is a pass
    adata, priors, _ = mixture(n, p=200)
    adata.X[:, 60:] *= np.random.default_rng(0).random((n, 140)) < 0.02
    adata.X[:, :60] *= adata.X[:, :60] > np.quantile(adata.X[:, :60], 0.6)
    adata.obs["batch"] = np.arange(n) % 2
    other = stored_as(kind, adata, tmp_path)
    for settings in ({"covariates": "batch", "n_bootstraps": 2}, {"penalty": 0.25}):
        for data, n_jobs in ((adata, 1), (other, 2)):
            gs.tl.markerpen(data, priors, n_jobs=n_jobs, **settings)
            gs.tl.abundance(data, n_jobs=n_jobs)
        for table in (gs.get.markers_df, gs.get.abundance_df):
            pd.testing.assert_frame_equal(table(other), table(adata), atol=1e-7)
    if other.isbacked:
        other.file.close()


@pytest.mark.parametrize("n", [80, 1100])
def test_large_means_do_not_cancel(mixture, n):
    adata, priors, _ = mixture(n)
    expected = gs.get.markers(gs.tl.markerpen(adata, priors, copy=True))
    adata.X += 2.0**26
    assert gs.get.markers(gs.tl.markerpen(adata, priors, copy=True)) == expected
