"""Prior marker lists for the marker benchmarks: published, from single cells, and corrupted."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import scanpy as sc
from harness import DATA, load, load_logged

import genesieve as gs

FILES = {
    "PanglaoDB": "marker_lists/PanglaoDB_markers_27_Mar_2020.tsv.gz",
    "besca": "marker_lists/besca_CellNames_scseqCMs6_sigs.gmt",
    "MCP-counter": "marker_lists/mcpcounter_genes.txt",
    "Garnett": "marker_lists/garnett_hsPBMC_markers.txt",
    "Seurat": "marker_lists/seurat_control_all_markers.csv",
    "ScType": "marker_lists/sctype_ScTypeDB_full.xlsx",
    "MACA": "marker_lists/maca_human_pbmc_oetjen_markers.csv",
    "MultiomePipe": "marker_lists/marker_genes_pbmc_unsorted_3k.json",
    "brain": "brain_markers/markerpen_published_markers.csv",
    "brain, search range": "brain_markers/markerpen_markers_range.csv",
}


def named(text):
    """Parse ``ours=theirs,...``, where several of a source's names may be joined by bars."""
    return dict(pair.split("=") for pair in text.split(","))


# What each source calls the cell types whose fractions are known.
BLOOD = {
    "PanglaoDB": named("T=T cells,B=B cells,NK=NK cells,Mono=Monocytes,Neut=Neutrophils"),
    "besca": named("T=Tcell,B=Bcell,NK=NKcell,Mono=Myeloid,Neut=Neutrophil"),
    "MCP-counter": named(
        "T=T cells,B=B lineage,NK=NK cells,Mono=Monocytic lineage,Neut=Neutrophils"
    ),
    "Garnett": named("T=T cells,B=B cells,NK=NK cells,Mono=Monocytes"),
    "MultiomePipe": named("T=T cell,B=B cell,NK=NK cell,Mono=Myeloid cell"),
    "MACA": named(
        "CD4=CD4+ T cells,CD8=CD8+ T cells,B=CD20+ B cells,NK=NK cells,Mono=CD14+ Monocytes"
    ),
    "ScType": named(
        "CD4=Naive CD4+ T cells,CD8=Effector CD8+ T cells,B=Naive B cells,"
        "NK=Natural killer  cells,Mono=Classical Monocytes,Neut=Neutrophils"
    ),
    "Seurat": named("CD4=2,CD8=6,B=4,NK=5,Mono=0"),
    "sc_pbmc3k": named("CD4=Naive CD4 T,CD8=CD8 T,B=B,NK=NK,Mono=CD14+ Mono"),
    "sc_pbmc_sorted_zheng": named("T=T cell,B=B cell,NK=NK cell,Mono=CD14+"),
}
RETINA = {
    "ScType": named(
        "Rod=Rod photoreceptor cells,Cone=Cone photoreceptor cells,"
        "BC=Rod bipolar cells|Cone bipolar cells,HC=Horizontal cells,"
        "AC=GABAergic amacrine cells|Glycinergic amacrine cells,RGC=Retinal ganglion cells,"
        "MG=Muller cells"
    ),
    "PanglaoDB": named("Rod=Photoreceptor cells,RGC=Retinal ganglion cells,MG=Müller cells"),
    "retina": named("Rod=Rod,Cone=Cone,BC=BC,HC=HC,AC=AC,RGC=RGC,MG=MG"),
}
RAT = {
    "PanglaoDB": named("Liver=Hepatocytes,Brain=Neurons,Lung=Pulmonary alveolar type II cells"),
    "ScType": named("Liver=Hepatocytes,Brain=Mature neurons,Lung=Pulmonary alveolar type I cells"),
}
BRAIN = {
    "astrocytes": "Astrocytes",
    "oligodendrocytes": "Oligodendrocytes",
    "microglia": "Microglia",
    "endothelial": "Endothelial cells",
    "neurons": "Neurons",
}


# The first pattern that a blood cell's label matches gives its type; other cells are left out.
_BLOOD_TYPES = {"Mono": "Mono", "NK": "NK", "B$": "B", "CD8": "CD8", r"CD4\b": "CD4"}


@cache
def whole_file(source):
    kind = {"brain": "published", "brain, search range": "range"}.get(source)
    if kind and not DATA.is_dir():
        return gs.datasets.brain_markers(kind)
    if source == "retina":
        levels = np.log(retina_reference() + 0.1)
        lifts = {t: levels[t] - levels.drop(columns=t).max(axis=1) for t in levels}
        return {t: list(lift.nlargest(50).index) for t, lift in lifts.items()}
    if source.startswith("sc_"):
        adata = load_logged(source)
        sc.tl.rank_genes_groups(
            adata, "lineage" if "lineage" in adata.obs else "cell_type", n_genes=50
        )
        return pd.DataFrame(adata.uns["rank_genes_groups"]["names"]).to_dict("list")
    where = {"tissueType": ["Immune system", "Eye", "Brain", "Liver", "Lung"]}
    with warnings.catch_warnings(action="ignore"):
        return gs.read_markers(DATA / FILES[source], where=where if source == "ScType" else None)


def published(source, names):
    """Some lists of a source, under our names for their cell types."""
    lists = whole_file(source)
    return {
        t: [g for name in theirs.split("|") for g in lists[name]] for t, theirs in names.items()
    }


def refined_in_r():
    """The brain lists that the R package's vignette ships, if the data folder has them."""
    path = DATA / "brain_markers" / "markerpen_refined_markers.csv"
    return gs.read_markers(path) if path.exists() else None


def retina_reference():
    return pd.read_csv(DATA / "retina_reference.csv.gz", index_col=0)


@cache
def cells(name):
    """Counts of labelled cells. Those of blood are merged into five types."""
    adata = load(name)
    labels = adata.obs["cell_type"].astype(str)
    types = pd.Series(None, labels.index, object) if "pbmc" in name else labels
    for pattern, merged in reversed(_BLOOD_TYPES.items() if "pbmc" in name else []):
        types[labels.str.contains(pattern)] = merged
    adata.obs = pd.DataFrame({"cell_type": types.astype("category")})
    return adata[types.notna()].copy()


def corrupted(priors, measured, rng, random=0.0, swapped=0.0):
    """Keep the measured genes, and add multiples of their number: at random, or of other types."""
    spelled = dict(zip(measured.str.upper(), measured, strict=True))
    clean = {
        name: list(dict.fromkeys(spelled[g.upper()] for g in genes if g.upper() in spelled))
        for name, genes in priors.items()
    }
    lists = {}
    for name, genes in clean.items():
        others = [g for other in clean if other != name for g in clean[other]]
        wrong = [*rng.choice(measured, int(random * len(genes)), replace=False)]
        wrong += [*rng.permutation(others)[: int(swapped * len(genes))]]
        lists[name] = list(dict.fromkeys([*genes, *map(str, wrong)]))
    return {name: genes for name, genes in lists.items() if len(genes) >= 2}
