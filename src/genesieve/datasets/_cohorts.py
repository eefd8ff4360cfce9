"""Several studies of one question, each on its own scale and not harmonised."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve.datasets._upstream import (
    assemble,
    read_r,
    read_table,
    renamed,
    text,
)

_TB_PLATFORMS = {
    **dict.fromkeys(["GSE101705", "GSE107991", "GSE107992"], "rnaseq"),
    **dict.fromkeys(["GSE34608", "GSE42825", "GSE56153"], "array"),
}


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
        (sheet,) = read_r(f"{cohort}_column_data.rda").values()
        table = read_table(f"{cohort}_assay_curated.rda").T
        status = pd.Series(sheet.listData["TBStatus"], text(sheet.rownames))[text(table.index)]
        kept = status.isin(["PTB", "LTBI", "Control"]).to_numpy()
        # One study also sampled its patients during and after treatment.
        kept = kept & ~np.isin(text(sheet.listData["MeasurementTime"]), ["8 weeks", "28 weeks"])
        if cohort == "GSE101705":  # counts
            table = np.log2(table.div(table.sum(axis=1), axis=0) * 1e6 + 1)
        tables[cohort] = table[kept]
        labels += ["TB" if each == "PTB" else "not_TB" for each in status[kept]]
    adata = _joined(tables, {"label": labels}, "curatedTBData (Wang et al.)")
    adata.obs["platform"] = pd.Categorical(renamed(adata.obs["cohort"], _TB_PLATFORMS))
    return adata


def cohorts_breast() -> AnnData:
    """Breast tumours of expO, van de Vijver et al. (2002; NKI) and Wang et al. (2005; VDX).

    Returns
    -------
    653 samples by the 254 genes that the source keeps for all three, as logs. `obs` has `cohort`,
    `label` (ER_pos or ER_neg), `grade`, `age`, `size` and, for NKI and VDX, the time to a distant
    metastasis: `dmfs_days` and `dmfs_event`.
    """
    columns = {"grade": "grade", "age": "age", "size": "size", "label": "er"}
    columns |= {"dmfs_days": "t.dmfs", "dmfs_event": "e.dmfs"}
    tables, sheets = {}, []
    for cohort in ("EXPO", "NKI", "VDX"):
        name = f"{cohort.lower()}s"
        study = read_r(f"{name}.rda")
        symbols = study[f"annot.{name}"]["NCBI.gene.symbol"].to_numpy()
        tables[cohort] = study[f"data.{name}"].to_pandas().set_axis(symbols, axis=1)
        sheets.append(study[f"demo.{name}"].reindex(columns=columns.values()).astype(float))
    obs = dict(zip(columns, np.vstack(sheets).T, strict=True))
    adata = _joined(tables, obs, "expO; van de Vijver et al. 2002; Wang et al. 2005")
    adata.obs["label"] = pd.Categorical(adata.obs["label"].map({0: "ER_neg", 1: "ER_pos"}))
    return adata


def cohorts_glioma() -> AnnData:
    """Anaplastic astrocytomas and glioblastomas in five studies, as gathered for MetaQC.

    Returns
    -------
    518 samples by the 266 genes that the source keeps for all five, as logs. ``obs["label"]`` is
    AA or GBM, and ``obs["cohort"]`` the study's first author.
    """
    studies = read_r("brain.rda")["brain"]
    names = ("Petalidis", "Freije", "Phillips", "Sun", "Gravendeel")
    tables = {name: studies[name].to_pandas().T for name in names}
    labels = renamed(np.concatenate([t.index for t in tables.values()]), {"1": "AA", "2": "GBM"})
    source = "Petalidis 2008; Freije 2004; Phillips 2006; Sun 2006; Gravendeel 2009"
    return _joined(tables, {"label": labels}, source)


def cohorts_stemcells() -> AnnData:
    """Fibroblasts, embryonic and induced stem cells in four studies (Rohart et al. 2017).

    Returns
    -------
    125 samples by 400 genes, transformed to run from 0 to 1. ``obs["label"]`` is Fibroblast, hESC
    or hiPS, and ``obs["cohort"]`` the study.
    """
    study = read_r("stemcells.rda")["stemcells"]
    studies, labels = np.array(text(study["study"])), np.array(text(study["celltype"]))
    tables = {f"study{name}": table for name, table in study["gene"].to_pandas().groupby(studies)}
    return _joined(
        tables, {"label": labels[np.argsort(studies, stable=True)]}, "Rohart et al. 2017"
    )


def _joined(tables: dict[str, pd.DataFrame], obs: dict[str, Any], source: str) -> AnnData:
    """Stack samples x genes on the genes that all have, each by its most variable probe.

    The few missing values become their probe's median.
    """
    unique = {}
    for cohort, table in tables.items():
        table = table.loc[:, table.columns.notna()]
        table = table.where(table.notna(), np.broadcast_to(table.median(), table.shape))
        table = table.iloc[:, np.argsort(-table.var().to_numpy(), kind="stable")]
        unique[cohort] = table.loc[:, ~table.columns.duplicated()].reset_index(drop=True)
    joined = pd.concat(unique, join="inner").sort_index(axis=1)
    return assemble(
        joined,
        samples=[f"{cohort}_{number}" for cohort, number in joined.index],
        genes=joined.columns,
        obs={**obs, "cohort": joined.index.get_level_values(0)},
        scale="log",
        source=source,
    )
