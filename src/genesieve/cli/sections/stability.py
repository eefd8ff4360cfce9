"""The work of ``genesieve stability``, and its section of the report."""

from typing import Any

from anndata import AnnData

from genesieve import get, pl, tl
from genesieve.cli._job import Job, Outputs
from genesieve.cli._report import Plot, Section, Table, params_of

OUTPUTS = Outputs(
    "Stability of gene panels", ("stability.csv", "stability.png", "stability_pairs.png")
)


def add(job: Job, adata: AnnData, groupby: str, **options: Any) -> None:
    """Compare selectors on held-out samples."""
    job.step("Testing panels on subsamples")
    tl.stability(adata, groupby, rng=job.running.seed, **job.shared, **options)
    summary = get.stability_df(adata)
    findings = [
        f"{row['selector']}, {row['n_genes']} genes: balanced accuracy {row['bcr']:.2f} "
        f"({row['bcr_low']:.2f} to {row['bcr_high']:.2f}), stability {row['kuncheva']:.2f}; "
        f"with shuffled labels {row['bcr_shuffled']:.2f} and {row['kuncheva_shuffled']:.2f}"
        for row in summary[summary["recommended"]].to_dict("records")
    ]
    advice = (
        "Each method is shown at its smallest size that classifies about as well as its best. "
        "Trust a panel only if its accuracy is clearly above that with shuffled labels. The "
        "subsamples overlap, so shuffled labels give some stability too: only the excess is signal."
    )
    plots = [
        Plot.of(
            pl.stability(adata, show=False),
            "stability.png",
            "Stability and accuracy against the size of the panel",
            "Left: the Kuncheva index, the overlap between panels chosen on different subsamples "
            "(0 by chance, 1 if identical). Right: the balanced accuracy on samples that neither "
            "selection nor training saw. Bands are 95% intervals.",
        ),
        Plot.of(
            pl.stability(adata, kind="distribution", show=False),
            "stability_pairs.png",
            "The overlap of every two panels",
            "A wide spread means that the panel depends on a few samples.",
        ),
    ]
    table = Table(
        summary,
        "stability.csv",
        "kuncheva is the stability, bcr the balanced accuracy and auc the area under the ROC "
        "curve; _low and _high bound their 95% intervals. kuncheva_halves is the overlap between "
        "panels from disjoint halves: what a second study of half the size would confirm.",
    )
    title = "Stability and accuracy"
    job.add(Section(title, findings, advice, plots, [table], params_of(adata, "stability")))
