import anndata as ad
import numpy as np
import pandas as pd
import pytest

import genesieve as gs
from genesieve.cli import main

DESIGN = "design atlas.h5ad --groupby cell_type --normalize --n-genes"


@pytest.fixture
def run(cell_counts, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    atlas = cell_counts.copy()
    atlas.var["gene_ids"] = [f"ID:{name}" for name in atlas.var_names]
    atlas.obs["cell_type"] = ["=rare", *atlas.obs["cell_type"][1:]]
    atlas.write_h5ad("atlas.h5ad")

    def command(line):
        return main([*line.split(), "--out", "out", "--quiet"]), capsys.readouterr().err

    return command


def test_from_a_reference_to_a_classified_assay(run, cell_counts, tmp_path):
    status, errors = run(f"{DESIGN} 12 --n-subsamples 3 --weights A=2 --max-total 2000")
    assert status == 0, errors
    sheet = pd.read_csv("out/order_sheet.csv")
    assert sheet["gene"].tolist() == gs.get.panel(ad.read_h5ad("out/results.h5ad"))
    assert (sheet["gene_id"] == "ID:" + sheet["gene"]).all()
    assert (sheet["cell_type"] == sheet["gene"].str[0]).all()
    types = pd.read_csv("out/cell_types.csv", index_col="group")
    assert types.loc["A", "weight"] == 2
    assert types.loc["'=rare", "n_cells"] == 1
    assert pd.read_csv("out/stability.csv").set_index("n_genes").loc[12, "bcr"] > 0.95
    assert "too few cells: =rare" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    assay = cell_counts[:, sheet["gene"]].copy()
    gs.tl.predict(assay, "out/model.json")
    assert np.mean(gs.get.predictions_df(assay)["predicted"] == assay.obs["cell_type"]) > 0.95


def test_the_held_out_test_has_the_types_of_the_design(run):
    assert run(f"{DESIGN} 8 --n-subsamples 2 --min-cells 60")[0] == 0  # A has 59
    assert set(pd.read_csv("out/stability_recall.csv")["group"]) == set("BCDEF")


def test_lists_of_genes_shape_the_order(run, tmp_path):
    offered = [f"{name}_{i}" for name in "ABCDEF" for i in (1, 2)]
    (tmp_path / "catalogue.txt").write_text("\n".join([*offered, "UNKNOWN"]))
    (tmp_path / "base.txt").write_text("other1\nother2\n")
    lists = "--candidates catalogue.txt --include base.txt --exclude A_1 B_2"
    status, errors = run(f"{DESIGN} 8 --n-subsamples 0 {lists}")
    assert status == 0, errors
    assert "'UNKNOWN'" in errors
    genes = pd.read_csv("out/order_sheet.csv")["gene"].tolist()
    assert genes[:2] == ["other1", "other2"]
    assert set(genes[2:]) <= set(offered) - {"A_1", "B_2"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--weights A", "TYPE=NUMBER"),
        ("--weights G=2", "--weights names 'G'"),
        ("--max-total 1", "fit within --max-total 1.0. Raise the limit, or lower --n-genes"),
        ("--include A_0 --exclude A_0", "both included and excluded"),
        ("--exclude A_9", "'A_9'"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(run, tmp_path, options, message):
    status, errors = run(f"{DESIGN} 8 {options}")
    assert status == 1
    assert message in errors
    assert not (tmp_path / "out").exists()
