"""Results survive saving, rerunning and subsetting."""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from workflows import FIRST_RELEASE, WORKFLOWS, assert_same, example

import genesieve as gs

every_workflow = pytest.mark.parametrize("workflow", WORKFLOWS.values(), ids=WORKFLOWS)


def assert_plots_draw(workflow, adata):
    for plot in workflow.plots:
        axes = np.ravel(getattr(gs.pl, plot)(adata, show=False))
        assert axes[0].has_data()
        axes[0].figure.canvas.draw()


@every_workflow
def test_round_trip(workflow, reloaded):
    adata = example()
    workflow.run(adata)
    again = reloaded(reloaded(adata))
    assert_same(workflow.results(again), workflow.results(adata))
    assert_plots_draw(workflow, again)


@pytest.mark.parametrize("workflow", FIRST_RELEASE.values(), ids=FIRST_RELEASE)
def test_a_file_of_format_1_opens(workflow):
    """The file holds every workflow's result on `example()`. It must never be written again."""
    adata = ad.read_h5ad(Path(__file__).with_name("format_1.h5ad"))
    for table in workflow.results(adata).values():
        assert len(table)
    assert_plots_draw(workflow, adata)


@every_workflow
def test_a_file_of_format_2_opens(workflow):
    """The file holds the workflows' results on `example()`. It must never be written again."""
    adata = ad.read_h5ad(Path(__file__).with_name("format_2.h5ad"))
    other = "ensemble_rfe" if workflow is WORKFLOWS["assay"] else "design_panel"
    del adata.uns[other]
    for table in workflow.results(adata).values():
        assert len(table)
    assert_plots_draw(workflow, adata)


def test_proportions_of_format_2_open():
    adata = ad.read_h5ad(Path(__file__).with_name("format_2.h5ad"))
    np.testing.assert_allclose(gs.get.proportions_df(adata).sum(axis=1), 1)
    assert len(gs.get.proportion_intervals_df(adata))


@pytest.mark.parametrize("release", [1, 2])
@pytest.mark.parametrize("key", ["ensemble_rfe", "gene_modules"])
@pytest.mark.filterwarnings("ignore:The genes are centred")
def test_stored_models_still_score_samples(release, key):
    trained, new = ad.read_h5ad(Path(__file__).with_name(f"format_{release}.h5ad")), example()
    gs.tl.predict(new, trained, key=key)
    if key == "gene_modules":
        found, stored = (gs.get.module_scores_df(adata) for adata in (new, trained))
        np.testing.assert_allclose(found, stored, atol=1e-6)
    else:
        assert np.mean(gs.get.predictions_df(new)["predicted"] == new.obs["label"]) > 0.8


@every_workflow
def test_a_second_run_leaves_nothing_stale(workflow):
    twice, once = example(1), example()
    workflow.run(twice)
    twice.X = once.X.copy()
    for adata in (twice, once):
        workflow.run(adata)
    assert_same(workflow.results(twice), workflow.results(once))
    assert repr(twice) == repr(once)


@every_workflow
def test_changing_a_table_leaves_the_stored_result(workflow):
    adata = example()
    workflow.run(adata)
    before = {name: table.copy() for name, table in workflow.results(adata).items()}
    for table in workflow.results(adata).values():
        table.iloc[0] = table.iloc[-1]
    assert_same(workflow.results(adata), before)


@every_workflow
@pytest.mark.parametrize(
    "subset", [np.s_[::2, :], np.s_[:, 3:], np.s_[::-1, ::-1]], ids=["samples", "genes", "reversed"]
)
def test_after_subsetting_a_table_is_right_or_refused(workflow, subset):
    adata = example()
    workflow.run(adata)
    part = adata[subset].copy()
    for name, whole in workflow.results(adata).items():
        try:
            found = getattr(gs.get, name)(part)
        except ValueError as error:
            assert "subsetting" in str(error)
        else:
            by_sample = whole.index.equals(adata.obs_names)
            assert_same({name: found}, {name: whole.loc[part.obs_names] if by_sample else whole})
