import html

import numpy as np
import pandas as pd
import pytest

import genesieve as gs
from genesieve.cli import main


@pytest.fixture
def select(bulk, tmp_path, monkeypatch):
    """Run the command on two sites; give the panel and the text of the report."""
    monkeypatch.chdir(tmp_path)
    adata = bulk(p=60)
    adata.obs["label"] = adata.obs["label"].cat.rename_categories(["not_TB", "TB"])
    days = np.where(adata.obs["label"] == "TB", 100, 400) + np.arange(60)
    adata.obs = adata.obs.assign(site=np.arange(60) // 30, days=days, died=np.arange(60) % 5 > 0)
    adata.write_h5ad("study.h5ad")

    def run(line):
        assert main(f"select study.h5ad {line} --n-genes 3 --out out --quiet".split()) == 0
        report = html.unescape((tmp_path / "out" / "report.html").read_text(encoding="utf-8"))
        return adata, pd.read_csv("out/panel.csv"), report

    return run


def test_the_report_has_counts_signs_methods_and_a_model_that_works(select):
    adata, panel, report = select("--groupby label --batch site --n-bootstraps 7")
    assert set(panel["positive"]) == {"TB"}
    for text in (
        "40 TB, 20 not_TB",
        "positive class is TB",
        "7 bootstrap",
        "Effects of batch",
        "Abeel",
    ):
        assert text in report
    assert pd.read_csv("out/sample_counts.csv")["n_samples"].tolist() == [20, 10, 20, 10]
    gs.tl.predict(adata, "out/model.json")
    assert (
        np.mean(gs.get.predictions_df(adata)["predicted"].astype(str) == adata.obs["label"]) > 0.85
    )


def test_survival(select):
    _, panel, report = select("--groupby days --event died --no-batch --no-covariates")
    rises = panel["gene"].str[1:].astype(int) < 5
    assert ((panel["group"] == "high risk") == rises).all()
    assert "martingale" in report
    assert "log hazard ratio" in report
