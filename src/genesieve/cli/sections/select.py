"""The work of ``genesieve select``, and its section of the report."""

from typing import Any

from anndata import AnnData

from genesieve import get, pl, tl
from genesieve._messages import listing
from genesieve.cli._job import Job, Outputs
from genesieve.cli._report import Plot, Section, Table, first, params_of

OUTPUTS = Outputs("Gene panel", ("panel.csv", "panel.png"))


def add(job: Job, adata: AnnData, groupby: str, **options: Any) -> None:
    """Choose a panel."""
    job.step("Selecting genes")
    tl.ensemble_rfe(adata, groupby, rng=job.running.seed, **job.shared, **options)
    panel = get.panel_df(adata)
    classes = listing(adata.uns["ensemble_rfe"]["params"]["groups"], 12)
    findings = [
        f"{len(panel)} genes were chosen to tell apart {classes} ({groupby}).",
        *(
            f"Highest in {group}: {first(rows['gene'], 20)}"
            for group, rows in panel.groupby("group", observed=True)
        ),
    ]
    advice = (
        "A panel is found even where the classes do not differ. Before you spend money on it, run "
        "'genesieve stability' with the same options and another --out: it measures on "
        "held-out samples how well such panels classify, and how much of them a second study "
        "would confirm."
    )
    plot = Plot.of(
        pl.panel(adata, show=False),
        "panel.png",
        "How often each gene was chosen",
        "Genes were ranked on many resamples of the data. One with a high frequency was chosen "
        "whichever samples were drawn; one with a low frequency could be swapped for another. "
        "The colour is the class in which the gene is highest.",
    )
    table = Table(
        panel,
        "panel.csv",
        "Rank 1 is best. Frequency is the share of resamples that chose the gene, group the class "
        "in which it is highest, and weight the classifier's weight for its z-score.",
    )
    job.add(
        Section("The panel", findings, advice, [plot], [table], params_of(adata, "ensemble_rfe"))
    )
