"""Run one rival of `design_panel` at its defaults, and write its genes and CPU seconds as JSON.

Usage: python design_rivals.py RIVAL TRAIN.h5ad N_GENES OUT.json

`design_panels.py` starts this in an environment that has spapros, nsforest and cosg.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import anndata as ad
import cosg
import nsforest
import pandas as pd
import spapros


def run_spapros(adata, n_genes):
    adata.var["highly_variable"] = True  # every method chooses from the same genes
    selector = spapros.se.ProbesetSelector(adata, "cell_type", n=n_genes, verbosity=0, n_jobs=1)
    selector.select_probeset()
    return selector.probeset.index[selector.probeset["selection"]]


def run_nsforest(adata, _):
    """NS-Forest decides the size itself."""
    adata = nsforest.pp.prep_medians(adata, "cell_type")
    adata = nsforest.pp.prep_binary_scores(adata, "cell_type")
    with tempfile.TemporaryDirectory() as folder:
        found = nsforest.nsforesting.NSForest(adata, "cell_type", n_jobs=1, output_folder=folder)
    return found["NSForest_markers"].explode().unique()


def run_cosg(adata, n_genes):
    """Each type's best gene, then each type's second best, and so on."""
    cosg.cosg(adata, groupby="cell_type", key_added="cosg", n_genes_user=n_genes)
    return pd.unique(pd.DataFrame(adata.uns["cosg"]["names"]).to_numpy().ravel())[:n_genes]


if __name__ == "__main__":
    rival, train, size, out = sys.argv[1:]
    run = {"Spapros": run_spapros, "NS-Forest": run_nsforest, "COSG": run_cosg}[rival]
    reference = ad.read_h5ad(train)
    start = time.process_time()
    genes = [str(gene) for gene in run(reference, int(size))]
    Path(out).write_text(json.dumps({"genes": genes, "seconds": time.process_time() - start}))
