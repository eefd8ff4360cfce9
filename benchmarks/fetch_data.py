"""Fill a folder with the real data that the tests and benchmarks read, from `gs.datasets`.

python benchmarks/fetch_data.py FOLDER && export GENESIEVE_REAL_DATA=FOLDER
"""

import gzip
import sys
from functools import partial
from pathlib import Path

import pandas as pd

from genesieve import datasets

_NAMED_AS_THEIR_LOADERS = """
    colon_alon leukemia_golub lymphoma_alizadeh lymphoma_shipp srbct_khan
    cohorts_tb cohorts_breast cohorts_glioma cohorts_stemcells
    sc_pbmc3k sc_pbmc_sorted_zheng sc_kang_ifnb sc_brain_darmanis sc_marrow_paul
    sc_interneurons_tasic sc_pancreas_panc8
    bulk_blood_sdy420 bulk_blood_kidney bulk_pbmc_newman bulk_retina_guo
"""
SETS = {
    **{
        name: getattr(datasets, name.removeprefix("sc_").removeprefix("bulk_"))
        for name in _NAMED_AS_THEIR_LOADERS.split()
    },
    "prostate_singh_12600": datasets.prostate_singh,
    "prostate_singh_6033": partial(datasets.prostate_singh, 6033),
    "bulk_rosmap_markerpen": datasets.rosmap,
    "mix_shenorr_gse19830": datasets.mix_shenorr,
}
LISTS = {
    "marker_lists/PanglaoDB_markers_27_Mar_2020.tsv.gz": "panglao",
    "marker_lists/sctype_ScTypeDB_full.xlsx": "sctype",
    "marker_lists/besca_CellNames_scseqCMs6_sigs.gmt": "besca",
    "marker_lists/garnett_hsPBMC_markers.txt": "garnett",
    "marker_lists/mcpcounter_genes.txt": "mcpcounter",
    "marker_lists/maca_human_pbmc_oetjen_markers.csv": "maca",
    "marker_lists/seurat_control_all_markers.csv": "seurat",
    "marker_lists/marker_genes_pbmc_unsorted_3k.json": "multiome",
    "gene_sets/hallmark_v7.gmt": "hallmark",
    "gene_sets/blood_modules.gmt": "blood_modules",
}


def fill(folder):
    for part in ("marker_lists", "gene_sets", "brain_markers"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for name, load in SETS.items():
        load().write_h5ad(folder / f"{name}.h5ad")
    for file, name in LISTS.items():
        content = datasets.marker_file(name).read_bytes()
        (folder / file).write_bytes(gzip.compress(content) if file.endswith(".gz") else content)
    for kind in ("published", "range", "refined"):
        file = "markers_range" if kind == "range" else f"{kind}_markers"
        lists = pd.Series(datasets.brain_markers(kind), name="symbol").rename_axis("cell_type")
        lists.explode().to_csv(folder / "brain_markers" / f"markerpen_{file}.csv")
    datasets.retina_reference().to_csv(folder / "retina_reference.csv.gz")


if __name__ == "__main__":
    fill(Path(sys.argv[1]))
