"""``genesieve demo``: all three methods on the 700 blood cells that come with scanpy."""

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

from genesieve import get, tl
from genesieve.cli._job import Job, Outputs
from genesieve.cli.sections import markers, modules, select, stability

_MIXTURES = "mixtures.h5ad"
_FILES = (file for part in (select, stability, modules, markers) for file in part.OUTPUTS.files)
OUTPUTS = Outputs("Demo on blood cells", (*_FILES, _MIXTURES))

# Textbook markers. The last two genes of each list are wrong on purpose.
_PRIORS = {
    "CD14+ Monocyte": ["FCGR3A", "AIF1", "LST1", "FCER1G", "CFD", "CD3E", "PRDX1"],
    "CD19+ B": ["CD79A", "CD79B", "MS4A1", "BANK1", "BLK", "CST3", "SRM"],
    "CD56+ NK": ["GNLY", "NKG7", "GZMB", "PRF1", "CTSW", "LTB", "PARK7"],
    "Dendritic": ["FCER1A", "CLEC10A", "HLA-DPB1", "HLA-DQA1", "LYZ", "CD3D", "SSU72"],
}


def run(job: Job) -> None:
    """Choose and test a panel, find modules, and refine markers on mixtures of the cells."""
    job.step("Reading the cells")
    raw = sc.datasets.pbmc68k_reduced().raw.to_adata()  # its X is z-scored
    labels = raw.obs[["bulk_labels"]].rename(columns={"bulk_labels": "cell_type"})
    cells = job.adata = AnnData(raw.X, obs=labels, var=raw.var[[]])
    job.report.data.append(
        f"{cells.n_obs} blood cells and {cells.n_vars} genes (Zheng et al. 2017), as they come "
        "with scanpy. The marker lists, each with two wrong genes, are refined on simulated "
        "bulk samples: mixtures of these cells in known fractions."
    )
    job.say(job.report.data[0])

    groups = ["CD14+ Monocyte", "Dendritic"]
    select.add(job, cells, "cell_type", groups=groups)
    stability.add(job, cells, "cell_type", groups=groups, sizes=(2, 5, 10, 20, 50), n_subsamples=20)
    modules.add(job, cells)

    mixtures = _mix(cells, np.random.default_rng(job.running.seed))
    markers.add(job, mixtures, _PRIORS)
    tl.abundance(mixtures, _PRIORS, key_added="prior_abundance", **job.shared)
    before, after = (
        get.abundance_df(mixtures, key=key)
        .corrwith(mixtures.obs, method="spearman", drop=True)
        .mean()
        for key in ("prior_abundance", "abundance")
    )
    verdict = (
        f"The scores' mean rank correlation with the true fractions is {before:.2f} with the prior "
        f"lists and {after:.2f} with the refined ones."
    )
    job.report.sections[-1].findings.append(verdict)
    job.say(f"  {verdict}")
    mixtures.write_h5ad(job.folder / _MIXTURES)


def _mix(
    cells: AnnData, rng: np.random.Generator, n_samples: int = 150, n_cells: int = 200
) -> AnnData:
    """Average cells drawn in random fractions of the marked types and of all the others."""
    types = pd.Index(list(_PRIORS)).get_indexer(cells.obs["cell_type"].astype(str))
    types[types < 0] = len(_PRIORS)
    shares = rng.dirichlet(np.full(len(_PRIORS) + 1, 3.0), n_samples)
    drawn = rng.multinomial(n_cells, (shares / np.bincount(types))[:, types]) / n_cells
    fractions = {name: drawn[:, types == i].sum(axis=1) for i, name in enumerate(_PRIORS)}
    return AnnData(
        np.log1p(drawn @ np.expm1(cells.X.toarray())),
        obs=pd.DataFrame(fractions, index=[f"mixture {i + 1}" for i in range(n_samples)]),
        var=cells.var[[]],
    )
