"""Single cells with their types or conditions."""

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from genesieve.datasets._upstream import (
    assemble,
    fetch,
    from_dgc,
    read_r,
    renamed,
    text,
)


def pbmc3k() -> AnnData:
    """Blood cells of one donor (10x Genomics 2016), with the labels of Seurat's tutorial.

    Returns
    -------
    Sparse counts of 2,638 cells by 32,738 genes. ``obs["cell_type"]`` has nine types, which were
    found by clustering these same cells.
    """
    counts, cells, genes = from_dgc(read_r("pbmc3k.rda")["pbmc3k"])
    labels = read_r("pbmc_meta.rda")["pbmc_meta"]["classified"]
    labelled = [f"{barcode}-1" for barcode in labels.index]
    return assemble(
        counts[pd.Index(cells).get_indexer(pd.Index(labelled))],
        samples=labelled,
        genes=genes,
        obs={"cell_type": labels},
        scale="counts",
        source="10x Genomics 2016",
    )


def pbmc_sorted_zheng() -> AnnData:
    """Ten populations of blood cells, sorted before sequencing (Zheng et al. 2017).

    Returns
    -------
    Sparse counts of 3,774 cells by 16,791 genes, with ``obs["cell_type"]``, the five coarser
    classes ``obs["lineage"]``, and ``var["ensembl"]``.
    """
    study = read_r("pbmc_facs.RData")["pbmc_facs"]
    counts, cells, _ = from_dgc(study["counts"])
    return assemble(
        counts,
        samples=cells,
        genes=study["genes"]["symbol"],
        obs={"cell_type": study["samples"]["celltype"], "lineage": study["samples"]["subpop"]},
        var={"ensembl": study["genes"]["ensembl"]},
        scale="counts",
        source="Zheng et al. 2017, Nature Communications",
    )


def kang_ifnb() -> AnnData:
    """Blood cells with and without interferon beta (Kang et al. 2018).

    Returns
    -------
    Sparse counts of 2,000 cells by 9,015 genes. ``obs["condition"]`` is ctrl or stim.
    """
    objects = read_r("pbmc_stim.RData")
    control, control_cells, genes = from_dgc(objects["pbmc.ctrl"])
    treated, treated_cells, _ = from_dgc(objects["pbmc.stim"])
    return assemble(
        sparse.vstack([control, treated], format="csr"),
        samples=control_cells + treated_cells,
        genes=genes,
        obs={"condition": ["ctrl"] * len(control_cells) + ["stim"] * len(treated_cells)},
        scale="counts",
        source="Kang et al. 2018, Nature Biotechnology",
    )


def brain_darmanis() -> AnnData:
    """Single cells of the adult human cortex (Darmanis et al. 2015).

    Returns
    -------
    Sparse counts of 267 cells by 22,085 genes. ``obs["cell_type"]`` has the five types of
    :func:`brain_markers`.
    """
    objects = read_r("GSE67835.RData")
    table = objects["Darmanis"].to_pandas().rename(index=str.strip).T
    table = table.drop(columns=["no_feature", "ambiguous", "alignment_not_unique"])
    types = {
        "astro": "astrocytes",
        "endo": "endothelial",
        "microglia": "microglia",
        "neuro": "neurons",
        "oligo": "oligodendrocytes",
    }
    return assemble(
        sparse.csr_matrix(table.to_numpy()),
        samples=table.index,
        genes=table.columns,
        obs={"cell_type": renamed(objects["DarmanisCells"], types)},
        scale="counts",
        source="Darmanis et al. 2015, PNAS",
    )


def marrow_paul() -> AnnData:
    """Myeloid progenitors of mouse bone marrow (Paul et al. 2015).

    Returns
    -------
    Sparse counts of 2,730 cells by 3,451 genes. ``obs["cell_type"]`` has the study's 19 clusters.
    """
    with h5py.File(fetch("paul15_cluster.h5ad")) as file:  # in a layout that anndata has given up
        cells, genes, values = (file[part][()] for part in ("obs", "var", "X"))
        types = file["uns/paul15_clusters_categories"][()].astype(str)
    return assemble(
        sparse.csr_matrix(values),
        samples=cells["index"].astype(str),
        genes=genes["index"].astype(str),
        obs={"cell_type": types[cells["paul15_clusters"]]},
        scale="counts",
        source="Paul et al. 2015, Cell",
    )


def interneurons_tasic() -> AnnData:
    """Interneurons of the mouse visual cortex (Tasic et al. 2016).

    Returns
    -------
    Sparse values of 761 cells by 3,157 genes, normalised, on a linear scale. ``obs["cell_type"]``
    has 23 types.
    """
    study = read_r("MetaNeighbor_US_data.Rdata")
    own = np.array(text(study["pheno"]["Study_ID"])) == "GSE71585"
    table = study["data"].to_pandas().T[own]
    return assemble(
        sparse.csr_matrix(table.to_numpy()),
        samples=table.index,
        genes=table.columns,
        obs={"cell_type": study["pheno"]["Celltype"][own]},
        scale="linear",
        source="Tasic et al. 2016, Nature Neuroscience",
    )


def pancreas_panc8() -> AnnData:
    """Human pancreatic islet cells by five technologies: a small part of SeuratData's panc8.

    Returns
    -------
    Sparse counts, some estimated, of 1,000 cells by the first 1,000 genes of the alphabet, with
    ``obs["cell_type"]``, ``obs["batch"]`` and ``obs["tech"]``.
    """
    study = read_r("sample_seurat.rda")["sample_seurat"]
    (counts, cells, genes), sheet = from_dgc(study.assays["RNA"].counts), vars(study)["meta.data"]
    return assemble(
        counts,
        samples=cells,
        genes=genes,
        obs={"cell_type": sheet["celltype"], "batch": sheet["dataset"], "tech": sheet["tech"]},
        scale="counts",
        source="SeuratData's panc8",
    )
