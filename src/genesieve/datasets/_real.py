"""Real data sets, downloaded on demand.

Each is samples x genes in float32, with the values as its source publishes them. ``uns["scale"]``
says what they are, and ``uns["source"]`` names the study.
"""

from typing import Any, Literal

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from genesieve import _arguments
from genesieve.datasets._upstream import assemble, fetch, from_dgc, read_r, text

_TB_PLATFORMS = {
    **dict.fromkeys(["GSE101705", "GSE107991", "GSE107992"], "rnaseq"),
    **dict.fromkeys(["GSE34608", "GSE42825", "GSE56153"], "array"),
}


def colon_alon() -> AnnData:
    """Colon tumours and normal tissue on oligonucleotide arrays (Alon et al. 1999).

    Returns
    -------
    62 samples by 2,000 genes on a linear scale. ``obs["label"]`` is tumor or normal.
    """
    study = read_r("alon.RData")["alon"]
    return assemble(
        study["x"],
        genes=read_r("Colon.rda")["Colon"]["gene.names"],
        obs={"label": _renamed(study["y"], {"t": "tumor", "n": "normal"})},
        scale="linear",
        source="Alon et al. 1999, PNAS",
    )


def leukemia_golub() -> AnnData:
    """Acute lymphoblastic and myeloid leukemias on oligonucleotide arrays (Golub et al. 1999).

    Returns
    -------
    72 samples by 7,129 probes on a linear scale, some values negative. ``obs["label"]`` is ALL or
    AML, and ``obs["split"]`` the study's two cohorts, train and test.
    """
    objects = read_r("golub.RData")
    study = objects["golub"]
    samples, training = text(study["x"].dim_0), text(objects["golub_train"]["x"].dim_0)
    return assemble(
        study["x"],
        samples=[f"S{name}" for name in samples],
        genes=study["x"].dim_1,
        obs={"label": study["y"], "split": np.where(np.isin(samples, training), "train", "test")},
        scale="linear",
        source="Golub et al. 1999, Science",
    )


def lymphoma_alizadeh() -> AnnData:
    """Two types of diffuse large B-cell lymphoma on cDNA arrays (Alizadeh et al. 2000).

    Returns
    -------
    45 samples by 4,026 unnamed genes, as log ratios scaled to run from 0 to 1 in each gene.
    ``obs["label"]`` is DLBCL_0 or DLBCL_1.
    """
    table = pd.read_csv(fetch("lymphoma.csv.gz"), header=None, index_col=0)
    return assemble(
        table,
        obs={"label": [f"DLBCL_{code}" for code in table.index]},
        scale="log-ratio-minmax",
        source="Alizadeh et al. 2000, Nature",
    )


def lymphoma_shipp() -> AnnData:
    """Diffuse large B-cell and follicular lymphomas on oligonucleotide arrays (Shipp et al. 2002).

    Returns
    -------
    77 samples by 7,129 unnamed genes on a linear scale, some values negative. ``obs["label"]`` is
    DLBCL or FL.
    """
    study = read_r("shipp.RData")["shipp"]
    source = "Shipp et al. 2002, Nature Medicine"
    return assemble(study["x"], obs={"label": study["y"]}, scale="linear", source=source)


def prostate_singh(n_genes: Literal[12600, 6033] = 12600) -> AnnData:
    """Prostate tumours and normal tissue on oligonucleotide arrays (Singh et al. 2002).

    Parameters
    ----------
    n_genes
        12600 for all probes on a linear scale, some values negative; 6033 for the version of
        Dettling (2004), which is filtered, logged and standardised within each sample.

    Returns
    -------
    102 samples by `n_genes` unnamed genes. ``obs["label"]`` is Tumor or Normal, in lower case in
    the smaller version.
    """
    source = "Singh et al. 2002, Cancer Cell"
    if n_genes == 12600:
        study = read_r("singh.RData")["singh"]
        return assemble(study["x"], obs={"label": study["y"]}, scale="linear", source=source)
    if n_genes != 6033:
        raise ValueError(f"n_genes must be 12600 or 6033, not {n_genes!r}.")
    study = read_r("prostate.RData")["prostate"]
    label = np.where(study["y"] == 1, "tumor", "normal")
    return assemble(study["x"], obs={"label": label}, scale="log-standardised", source=source)


def srbct_khan() -> AnnData:
    """Four small round blue cell tumours of childhood on cDNA arrays (Khan et al. 2001).

    Returns
    -------
    63 samples by 2,308 numbered genes, as natural logs of ratios. ``obs["label"]`` is EWS, RMS,
    NB or BL; ``var["image_id"]`` and ``var["description"]`` identify each clone.
    """
    study = read_r("khan.RData")["khan"]
    clones = read_r("SRBCT.rda")["SRBCT"]["gene.names"]
    image_ids = ["" if pd.isna(number) else int(number) for number in clones["Image.Id."]]
    return assemble(
        study["x"],
        genes=study["x"].dim_1,
        obs={"label": study["y"]},
        var={"image_id": image_ids, "description": clones["Gene.Description"]},
        scale="ln",
        source="Khan et al. 2001, Nature Medicine",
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
        obs={"cell_type": _renamed(objects["DarmanisCells"], types)},
        scale="counts",
        source="Darmanis et al. 2015, PNAS",
    )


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
        var={"ensembl": _renamed(table.columns, ensembl)},
        scale="linear",
        source="Mostafavi et al. 2018, Nature Neuroscience",
    )


def brain_markers(kind: Literal["published", "range"] = "published") -> dict[str, list[str]]:
    """Markers of five brain cell types, as compiled by Qiu et al. (2021).

    Parameters
    ----------
    kind
        ``"published"`` for the lists to refine; ``"range"`` for the wider lists, of about 1,000
        genes each, within which that study searched.

    Returns
    -------
    Cell type to gene symbols, best first, spelled as in :func:`rosmap`.
    """
    if _arguments.choice("kind", kind, ("published", "range")) == "published":
        lists = read_r("published_markers.RData")["pub_markers"]
    else:
        lists = read_r("markers_range.RData")["markers_range"]
    symbols = _brain_symbols()
    return {
        str(cell_type): list(dict.fromkeys(_renamed(genes, symbols)))
        for cell_type, genes in lists.items()
    }


def blood_sdy420() -> AnnData:
    """Bulk blood with cell fractions measured by CyTOF (ImmPort SDY420; Whiting et al. 2015).

    Returns
    -------
    104 samples by 12,027 genes in log2. `obs` has 24 nested fractions, among them
    ``frac_B-cells``, ``frac_NK cells``, ``frac_Monocytes`` and ``frac_T cells``.
    """
    study = read_r("sdy420.rds")
    table = study["expr"].T
    fractions = study["fcs"].T.loc[table.index]
    return assemble(
        table,
        samples=table.index,
        genes=table.columns,
        obs={f"frac_{name}": column for name, column in fractions.items()},
        scale="log2",
        source="Whiting et al. 2015, PLoS One",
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


def cohorts_tb() -> AnnData:
    """Blood of people with and without active tuberculosis, in six studies of curatedTBData.

    Returns
    -------
    238 samples by the 8,713 genes that all studies measure, as logs on each study's own scale.
    ``obs["label"]`` is TB or not_TB (healthy or latent), ``obs["cohort"]`` is the study's GEO
    number, and ``obs["platform"]`` is rnaseq or array.
    """
    tables, labels = {}, []
    for cohort in _TB_PLATFORMS:
        (table,) = read_r(f"{cohort}_assay_curated.rda").values()
        (sheet,) = read_r(f"{cohort}_column_data.rda").values()
        table = pd.DataFrame(table.to_pandas() if hasattr(table, "to_pandas") else table).T
        status = pd.Series(sheet.listData["TBStatus"], text(sheet.rownames))[text(table.index)]
        kept = status.isin(["PTB", "LTBI", "Control"]).to_numpy()
        # One study also sampled its patients during and after treatment.
        kept = kept & ~np.isin(text(sheet.listData["MeasurementTime"]), ["8 weeks", "28 weeks"])
        if cohort == "GSE101705":  # counts
            table = np.log2(table.div(table.sum(axis=1), axis=0) * 1e6 + 1)
        tables[cohort] = table[kept]
        labels += ["TB" if each == "PTB" else "not_TB" for each in status[kept]]
    joined = pd.concat(tables, join="inner").dropna(axis=1).sort_index(axis=1)
    cohorts = joined.index.get_level_values(0)
    return assemble(
        joined,
        samples=joined.index.get_level_values(1),
        genes=joined.columns,
        obs={"label": labels, "cohort": cohorts, "platform": cohorts.map(_TB_PLATFORMS)},
        scale="log",
        source="curatedTBData (Wang et al.)",
    )


def _renamed(names: Any, new: dict[str, str]) -> list[str]:
    return [new[name] for name in text(names)]


def _brain_symbols() -> dict[str, str]:
    mapping = read_r("gene_mapping.RData")["gene_mapping"]
    return dict(zip(text(mapping["ensembl"]), text(mapping["name"]), strict=True))
