import anndata as ad
import numpy as np
import pandas as pd
import pytest

from genesieve import _anndata


@pytest.fixture
def adata():
    out = ad.AnnData(np.random.default_rng(0).normal(size=(30, 6)).astype(np.float32))
    out.var_names = list("abcdef")
    return out


def write(adata, key="tool", tool="tool", **fields):
    return _anndata.Slots(adata, key, tool).write(**{"params": {}, **fields})


@pytest.mark.parametrize(
    ("column", "names", "codes"),
    [
        ([10, 2, 10], ["2", "10"], [1, 0, 1]),
        ([True, False, True], ["False", "True"], [1, 0, 1]),
        (
            pd.Categorical(["γδ T", "NK/T", "NK/T"], ["x", "γδ T", "NK/T"]),
            ["NK/T", "γδ T"],
            [1, 0, 0],
        ),
    ],
)
def test_labels_are_sorted_by_value(column, names, codes):
    labels = _anndata.read_labels(ad.AnnData(obs=pd.DataFrame({"y": column}, list("abc"))), "y")
    assert (labels.names, labels.codes.tolist()) == (names, codes)


@pytest.mark.parametrize("column", [[1, np.nan, 2], ["1", None, "2"], ["1", " ", "2"]])
def test_missing_labels_warn_at_the_callers_line(column):
    adata = ad.AnnData(obs=pd.DataFrame({"y": column}, list("abc")))
    with pytest.warns(UserWarning, match="1 of 3 samples") as caught:
        labels = _anndata.read_labels(adata, "y")
    assert (labels.names, labels.codes.tolist()) == (["1", "2"], [0, -1, 1])
    assert [w.filename for w in caught] == [__file__]


def test_bad_columns_name_the_cause(adata):
    adata.obs["age"] = np.linspace(20, 80, 30)
    with pytest.raises(ValueError, match=r"continuous.*qcut"):
        _anndata.read_labels(adata, "age")
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        _anndata.read_labels(adata, "Age")
    with pytest.raises(ValueError, match="True or False for each of the 6"):
        _anndata.read_mask(adata, "var", ["a", "b"])


def test_constant_and_masked_genes_are_not_usable(adata):
    adata.X[:, 1], adata.X[0, 2] = 0.1, np.nan
    expression = _anndata.read_values(adata, mask_var=adata.var_names != "c")
    assert expression.names.tolist() == list("adef")
    assert expression.per_gene([1, 2, 3, 4], 0).tolist() == [1, 0, 0, 2, 3, 4]
    with pytest.raises(ValueError, match=r"NaN or infinite.*'c'"):
        _anndata.read_values(adata)


def test_only_ambiguous_symbols_are_refused(adata):
    adata.var["symbol"] = ["A", "A", None, "D", "E", "F"]
    expression = _anndata.read_values(adata, gene_symbols="symbol")
    assert expression.result_names(np.array([2, 3])).tolist() == ["c", "D"]
    with pytest.raises(ValueError, match="ambiguous: 'A'"):
        expression.result_names(np.array([0]))


def test_a_new_result_removes_the_old_one_and_what_came_of_it(adata):
    write(adata, var={"old": np.arange(6)})
    write(adata, "child", "child", obs={"score": np.arange(30)}, derived_from="tool")
    write(adata, var={"new": np.arange(6)})
    assert (list(adata.var), list(adata.obs), list(adata.uns)) == (["new"], [], ["tool"])


def test_a_key_in_other_use_is_not_overwritten(adata):
    adata.uns["notes"] = "mine"
    with pytest.raises(ValueError, match="would be lost"):
        write(adata, "notes")


@pytest.mark.parametrize("part", ["obs", "var", "obsm", "varm", "uns"])
def test_the_users_own_slot_of_a_default_name_is_not_overwritten(adata, part):
    own = np.ones({"obs": 30, "var": 6, "varm": (6, 2)}.get(part, (30, 2)))
    getattr(adata, part)["tool"] = own
    with pytest.raises(ValueError, match=rf"{part}\['tool'\].*would be lost.*key_added"):
        write(adata, **{part: {"tool": 0 * own}})
    np.testing.assert_array_equal(getattr(adata, part)["tool"], own)


def test_scores_of_separate_runs_are_not_labelled_as_one(adata):
    first, second = adata[:15].copy(), adata[15:].copy()
    for half in (first, second):
        write(half, obsm={"scores": half.X[:, :2].copy()})
    joined = ad.concat([first, second], uns_merge="first")
    with pytest.raises(ValueError, match=r"15 samples do not come from the run"):
        _anndata.read_result(joined, "tool", "tool")
    with pytest.raises(ValueError, match="concatenating"):
        _anndata.read_result(joined[15:], "tool", "tool")
    shuffled = ad.concat([first[8:], first[:8]], uns_merge="first")
    shuffled.obs_names = [f"renamed{i}" for i in range(15)]
    assert _anndata.read_result(shuffled, "tool", "tool")["tool"] == "tool"


def test_writing_to_a_view_leaves_its_parent(adata):
    write(adata, var={"old": np.arange(6)})
    view = adata[:10]
    with pytest.warns(ad.ImplicitModificationWarning):
        write(view, var={"new": np.arange(6)})
    assert (list(adata.var), list(view.var)) == (["old"], ["new"])
    assert adata.uns["tool"]["shape"].tolist() == [30, 6]


def test_awkward_settings_survive_saving(adata, reloaded):
    params = {"a": None, "b": (1, 2), "c": ["NK/T"], "d": 2**100, "e": np.random.default_rng()}
    write(adata, params=params, uns={"table": pd.DataFrame({"label": ["NK/T"], "n": [1]})})
    record = _anndata.read_result(reloaded(adata), "tool", "tool")
    assert record["params"]["a"] is None
    assert int(record["params"]["d"]) == 2**100
    assert list(record["params"]["c"]) == list(record["table"]["label"]) == ["NK/T"]


def test_reading_refuses_what_it_cannot_get_right(adata):
    with pytest.raises(ValueError, match=r"Run gs\.tl\.tool first"):
        _anndata.read_result(adata, "tool", "tool")
    write(adata)
    with pytest.raises(ValueError, match="on 6 genes, but there are now 3"):
        _anndata.read_result(adata[:, :3], "tool", "tool", all_genes=True)
    adata.uns["tool"]["format"] = 99
    with pytest.raises(ValueError, match="Upgrade genesieve"):
        _anndata.read_result(adata, "tool", "tool")
