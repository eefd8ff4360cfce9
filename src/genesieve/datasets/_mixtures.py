"""Bulk tissue with known or measured cell fractions, and what marks its cell types."""

import zipfile
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _arguments
from genesieve.datasets._upstream import (
    assemble,
    fetch,
    read_r,
    read_table,
    renamed,
    text,
)

_PUBLISHED = {
    "panglao": "PanglaoDB_markers_27_Mar_2020.tsv",
    "sctype": "ScTypeDB_full.xlsx",
    "besca": "CellNames_scseqCMs6_sigs.gmt",
    "garnett": "hsPBMC_markers.txt",
    "mcpcounter": "mcpcounter_genes.txt",
    "maca": "human_pbmc_oetjen_markers.csv",
    "seurat": "control_all_markers.csv",
    "multiome": "marker_genes_pbmc_unsorted_3k.json",
    "hallmark": "h.all.v7.0.symbols.gmt",
    "blood_modules": "BTM_for_GSEA_20131008.gmt",
}


def rosmap() -> AnnData:
    """Bulk RNA-seq of human cortex (Mostafavi et al. 2018), in the subset of Qiu et al. (2021).

    Returns
    -------
    100 samples by 3,757 genes, normalised, on a linear scale, with ``var["ensembl"]``.
    """
    table = read_r("gene_expr.RData")["dat"].T
    ensembl = {symbol: gene for gene, symbol in reversed(_brain_symbols().items())}
    return assemble(
        table,
        samples=table.index,
        genes=table.columns,
        var={"ensembl": renamed(table.columns, ensembl)},
        scale="linear",
        source="Mostafavi et al. 2018, Nature Neuroscience",
    )


def brain_markers(
    kind: Literal["published", "range", "refined"] = "published",
) -> dict[str, list[str]]:
    """Markers of five brain cell types, as compiled by Qiu et al. (2021).

    Parameters
    ----------
    kind
        ``"published"`` for the lists to refine; ``"range"`` for the wider lists, of about 1,000
        genes each, within which that study searched; ``"refined"`` for its result.

    Returns
    -------
    Cell type to gene symbols, best first, spelled as in :func:`rosmap`.
    """
    files = {
        "published": "published_markers",
        "range": "markers_range",
        "refined": "refined_markers",
    }
    (lists,) = read_r(f"{files[_arguments.choice('kind', kind, files)]}.RData").values()
    symbols = _brain_symbols()
    return {
        str(cell_type): list(dict.fromkeys(renamed(genes, symbols)))
        for cell_type, genes in lists.items()
    }


def marker_file(name: str) -> Path:
    """Download a published file of marker lists or gene sets, for `gs.read_markers`.

    Parameters
    ----------
    name
        Markers: ``"panglao"``, ``"sctype"``, ``"besca"``, ``"garnett"``, ``"mcpcounter"``,
        ``"maca"``, ``"seurat"`` or ``"multiome"``. Gene sets: ``"hallmark"`` or
        ``"blood_modules"``.

    Returns
    -------
    The path of the file, as its authors saved it.
    """
    return fetch(_PUBLISHED[_arguments.choice("name", name, _PUBLISHED)])


def blood_sdy420() -> AnnData:
    """Bulk blood with cell fractions measured by CyTOF (ImmPort SDY420; Whiting et al. 2015).

    Returns
    -------
    104 samples by 12,027 genes in log2. `obs` has 24 nested fractions, among them
    ``frac_B-cells``, ``frac_NK cells``, ``frac_Monocytes`` and ``frac_T cells``.
    """
    study = read_r("sdy420.rds")
    return _mixed(study["expr"].T, study["fcs"].T, "Whiting et al. 2015, PLoS One")


def pbmc_newman() -> AnnData:
    """Blood mononuclear cells with fractions measured by flow cytometry (Newman et al. 2015).

    Returns
    -------
    20 samples by 34,694 genes in log2, with ``frac_B``, ``frac_T``, ``frac_CD4``, ``frac_CD8``,
    ``frac_NK`` and ``frac_Mono`` in `obs`.
    """
    with zipfile.ZipFile(fetch("Mysort.zip")) as archive:
        table, flow = (
            pd.read_csv(archive.open(f"Mysort/{name}.csv"), index_col=0)
            for name in ("mix", "labels")
        )
    types = {"B": "B cells", "T": "T cells", "CD4": "CD4", "CD8": "CD8", "NK": "NK", "Mono": "Mono"}
    fractions = {name: flow.filter(like=part).sum(axis=1) / 100 for name, part in types.items()}
    return _mixed(
        table.T.pipe(np.log2), pd.DataFrame(fractions), "Newman et al. 2015, Nature Methods"
    )


def blood_kidney() -> AnnData:
    """Whole blood of kidney transplant recipients, with blood counts (Shen-Orr et al. 2010).

    Returns
    -------
    24 samples by 12,593 genes in log2. `obs` has five fractions, such as ``frac_Neut``, and the
    `diagnosis`: Stable, or ACR for acute rejection.
    """
    counts = read_table("cellCounts.rda").set_axis(["Neut", "Lymph", "Mono", "Eos", "Baso"], axis=1)
    adata = _mixed(
        read_table("GSE20300.rda").T, counts / 100, "Shen-Orr et al. 2010, Nature Methods"
    )
    adata.obs["diagnosis"] = pd.Categorical(text(read_r("GSE20300.grp.rda")["GSE20300.grp"]))
    return adata


def retina_guo() -> AnnData:
    """Bulk RNA-seq of human retina, with fractions from matched nuclei (Guo et al. 2024).

    Returns
    -------
    20 samples by the 9,900 genes that average over 5 reads, as log2(CPM + 1). `obs` has seven
    fractions, such as ``frac_Rod``.
    """
    counts = read_table("retina_benchmark_bulk_batch2.rda").T
    counts = counts.loc[:, (counts.mean() > 5).to_numpy()]
    table = np.log2(counts.div(counts.sum(axis=1), axis=0) * 1e6 + 1)
    return _mixed(table, read_table("retina_benchmark_ground_truth.rda").T, "Guo et al. 2024")


def retina_reference() -> pd.DataFrame:
    """Mean profiles of ten retinal cell types (Guo et al. 2024), a reference for `retina_guo`.

    Returns
    -------
    9,993 genes by cell types, on a linear scale.
    """
    return read_table("retina_consensus_reference.rda")


def mix_shenorr() -> AnnData:
    """Rat liver, brain and lung, mixed in known fractions (Shen-Orr et al. 2010; GSE19830).

    Returns
    -------
    42 samples by 13,841 genes in log2. `obs` has ``frac_Liver``, ``frac_Brain`` and ``frac_Lung``,
    and says which samples are `pure`.
    """
    table, shares = (
        read_table(f"{part}LiverBrainLung.RData").T for part in ("dataset", "proportions")
    )
    adata = _mixed(table, shares, "Shen-Orr et al. 2010, Nature Methods")
    adata.obs["pure"] = adata.obs.max(axis=1) == 1
    return adata


def _mixed(table: pd.DataFrame, fractions: pd.DataFrame, source: str) -> AnnData:
    obs = {f"frac_{name}": column for name, column in fractions.loc[table.index].items()}
    return assemble(
        table, samples=table.index, genes=table.columns, obs=obs, scale="log2", source=source
    )


def _brain_symbols() -> dict[str, str]:
    mapping = read_r("gene_mapping.RData")["gene_mapping"]
    return dict(zip(text(mapping["ensembl"]), text(mapping["name"]), strict=True))
