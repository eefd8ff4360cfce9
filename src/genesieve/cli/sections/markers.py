"""The work of ``genesieve markers``, and its section of the report."""

from typing import Any

from anndata import AnnData

from genesieve import get, pl, tl
from genesieve.cli._job import Job, Outputs
from genesieve.cli._report import Plot, Section, Table, first, params_of, with_samples

OUTPUTS = Outputs(
    "Refined markers", ("markers.csv", "abundance.csv", "markers.png", "marker_changes.png")
)


def add(job: Job, adata: AnnData, priors: dict[str, list[str]], **options: Any) -> None:
    """Refine marker lists, and score the samples with them."""
    job.step("Refining the markers")
    tl.markerpen(adata, priors, rng=job.running.seed, **job.shared, **options)
    tl.abundance(adata, **job.shared)
    genes, refined, findings = get.markers_df(adata), get.markers(adata), []
    for cell_type, rows in genes.groupby("cell_type", sort=False, observed=True):
        counts = rows["status"].value_counts()
        changes = ", ".join(f"{n} {status}" for status, n in counts[counts > 0].items())
        findings.append(f"{cell_type} ({changes}): {first(refined.get(str(cell_type), []), 6)}")
    advice = (
        "A cell type's markers rise and fall together as its share of the samples changes; that "
        "is all the evidence used. Check the added genes against what you know, or against "
        "single-cell data, before you rely on them."
    )
    plots = [
        Plot.of(
            pl.marker_changes(adata, show=False),
            "marker_changes.png",
            "What was kept, added and dropped",
            "The bars right of the line make up the refined list.",
        ),
        Plot.of(
            pl.markerpen(adata, show=False),
            "markers.png",
            "Correlations between the markers, before and after",
            "Good lists make red blocks on the diagonal and little red elsewhere. The genes were "
            "chosen for their correlations in these samples, so tighter blocks alone do not prove "
            "a list better.",
        ),
    ]
    tables = [
        Table(
            genes,
            "markers.csv",
            "Every prior gene and every added gene, most specific first. The refined list is the "
            "genes that are kept or added.",
        ),
        Table(
            with_samples(get.abundance_df(adata)),
            "abundance.csv",
            "The mean z-score of each type's markers. It is not a proportion: compare samples "
            "within a column, never one column with another.",
        ),
    ]
    job.add(Section("Marker lists", findings, advice, plots, tables, params_of(adata, "markerpen")))
