"""Every tool is right by default about donors, batches and mishaps, or stops and says why."""

import anndata as ad
import numpy as np
import pytest
from storage import stored_as
from workflows import MARKERS, WORKFLOWS, assert_same, example

import genesieve as gs

every_workflow = pytest.mark.parametrize("workflow", WORKFLOWS.values(), ids=WORKFLOWS)


def with_sites(shift):
    """The example, in which a site that goes with the label shifts genes 40 to 79."""
    adata, row = example(), np.arange(90)
    site = np.where(row % 5 == 0, 1 - row % 2, row % 2)
    adata.obs["site"], adata.obs["age"] = np.array(["a", "b"])[site], np.cos(row)
    adata.X[:, 40:80] += shift * site[:, None]
    return adata


@every_workflow
def test_a_declared_design_gives_the_same_on_sparse_dask_input(workflow, tmp_path):
    dense, other = with_sites(500), stored_as("lazy_csr", with_sites(500), tmp_path)
    for adata in (dense, other):
        workflow.run(adata, batch_key="site", covariates=["age"])
    assert_same(workflow.results(other), workflow.results(dense))


@pytest.mark.parametrize("name", ["panel", "assay", "sparse_pca", "programmes", "markers"])
def test_no_tool_names_the_genes_of_a_declared_batch(name):
    adata = with_sites(500)
    WORKFLOWS[name].run(adata, batch_key="site")
    table = next(iter(WORKFLOWS[name].results(adata).values()))
    named = (
        table["gene"][table["status"].isin(["kept", "added"])]
        if "status" in table
        else table["gene"]
    )
    assert named.isin(adata.var_names[:30]).mean() > 0.8


@pytest.mark.parametrize("name", ["panel", "assay", "stability"])
def test_an_undeclared_batch_stops_each_selection(name):
    adata = with_sites(900)
    before = repr(adata)
    with pytest.raises(ValueError, match="batch_key='site'"):
        WORKFLOWS[name].run(adata)
    assert repr(adata) == before


@pytest.fixture
def cells():
    """Eight donors, each with its own levels and its own strength of two modules. No effect."""
    rng = np.random.default_rng(0)
    donor = np.repeat(np.arange(8), 50)
    x = rng.normal(size=(400, 150)) + 0.5 * rng.normal(size=(8, 150))[donor]
    for start in (0, 20):
        x[:, start : start + 20] += (rng.uniform(0.5, 2.5, 8)[donor] * rng.normal(size=400))[
            :, None
        ]
    adata = ad.AnnData(x)
    adata.obs["SUBJID"], adata.obs["arm"] = donor + 101, np.array(["a", "b"])[donor % 2]
    gs.tl.sparse_pca(adata, 2)
    gs.tl.gene_modules(adata)
    return adata


@pytest.mark.parametrize(
    "tool", ["ensemble_rfe", "design_panel", "stability", "compare_modules", "associate"]
)
def test_undeclared_donors_stop_each_tool_with_an_outcome(cells, tool):
    with pytest.raises(ValueError, match="sample_key='SUBJID'"):
        getattr(gs.tl, tool)(cells, "arm")


def test_declared_donors_leave_nothing_to_find(cells):
    gs.tl.compare_modules(cells, "arm", sample_key="SUBJID")
    assert gs.get.module_comparison_df(cells)["p_adjusted"].min() > 0.05
    gs.tl.stability(cells, "arm", sample_key="SUBJID", selectors=["t_test"], sizes=[5, 20])
    table = gs.get.stability_df(cells)
    assert (table["bcr_low"] < 0.5).all()
    assert not table["recommended"].any()


@every_workflow
def test_the_users_own_slots_are_never_replaced(workflow):
    done = example()
    workflow.run(done)
    for part in ("obs", "var", "obsm", "varm", "uns"):
        for name in set(getattr(done, part)) - {"label"}:
            adata = example()
            own = np.ones({"obs": 90, "var": 120, "varm": (120, 2)}.get(part, (90, 2)))
            getattr(adata, part)[name] = own
            with pytest.raises(ValueError, match="would be lost"):
                workflow.run(adata)
            np.testing.assert_array_equal(getattr(adata, part)[name], own)


def test_scores_of_concatenated_runs_are_not_mislabelled():
    first, second = example(), example(1)
    gs.tl.abundance(first, MARKERS)
    gs.tl.abundance(second, dict(reversed(MARKERS.items())))
    with pytest.raises(ValueError, match="concatenating"):
        gs.get.abundance_df(ad.concat([first, second], uns_merge="first", index_unique="-"))


def test_a_file_that_is_read_lazily_gives_the_same_panel(tmp_path):
    pytest.importorskip("xarray")
    adata = example()
    adata.write_zarr(tmp_path / "data.zarr")
    lazy = ad.experimental.read_lazy(tmp_path / "data.zarr")
    for each in (adata, lazy):
        WORKFLOWS["panel"].run(each)
    assert gs.get.panel(lazy) == gs.get.panel(adata)
