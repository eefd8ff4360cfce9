"""Samples with known fractions, and the prior lists and references that go with them.

The four measured cohorts chose the steps and constants. The rat and the simulated mixtures did not.
"""

import zlib
from dataclasses import dataclass
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
from harness import load
from markers_priors import BLOOD, BRAIN, RAT, RETINA, cells, corrupted, published, retina_reference

COHORTS = {
    "PBMC, Newman": "bulk_pbmc_newman",
    "blood, Shen-Orr": "bulk_blood_kidney",
    "retina, Guo": "bulk_retina_guo",
    "blood, SDY420": "bulk_blood_sdy420",
}
_CYTOF = {
    "T cells": "T",
    "B-cells": "B",
    "NK cells": "NK",
    "Monocytes": "Mono",
    "CD4+ T-cells": "CD4",
    "CD8+ T-cells": "CD8",
}
_OTHER_BLOOD = {"sc_pbmc3k": "sc_pbmc_sorted_zheng", "sc_pbmc_sorted_zheng": "sc_pbmc3k"}
_SIMULATIONS = {
    "clean": {"n": 100, "evenness": 30, "confounding": 0, "noise": 0.2},
    "confounded": {"n": 100, "evenness": 40, "confounding": 0.3, "noise": 0.3},
    "small": {"n": 25, "evenness": 20, "confounding": 0.3, "noise": 0.3},
    "large": {"n": 300, "evenness": 25, "confounding": 0.4, "noise": 0.25},
}


@dataclass(frozen=True)
class Case:
    family: str
    adata: ad.AnnData
    """Values in log2."""
    truth: pd.DataFrame
    given: dict | ad.AnnData | pd.DataFrame
    """Prior lists, or a reference."""


def seeded(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


@cache
def measured(name):
    adata = load(name)
    truth = adata.obs.filter(like="frac_").rename(columns=lambda c: _CYTOF.get(c[5:], c[5:]))
    adata.obs = adata.obs[[]]
    return adata[:, adata.X.std(axis=0) > 0].copy(), truth


@cache
def pseudo_bulk(source, simulation):
    """Mix about 500 cells for each sample, and add a platform, confounders, noise and sequencing.

    The confounders are a batch that touches every gene and two factors that touch some.
    """
    n, evenness, confounding, noise = _SIMULATIONS[simulation].values()
    adata, rng = cells(source), seeded(f"{source} {simulation}")
    adata = adata[:, np.ravel((adata.X > 0).sum(axis=0)) >= 10]
    names, codes, sizes = np.unique(adata.obs["cell_type"], return_inverse=True, return_counts=True)
    fractions = rng.dirichlet(evenness * np.sqrt(sizes) / np.sqrt(sizes).sum(), n)
    mixed = rng.poisson(500 * fractions[:, codes] / sizes[codes]) @ adata.X

    factors = np.column_stack([rng.choice([-1, 1], n), rng.normal(size=(n, 2))])
    effects = rng.normal([[0], [0], [1]], size=(3, adata.n_vars))
    effects *= rng.random(effects.shape) < [[1], [0.3], [0.1]]
    platform = rng.normal(0, 0.7, adata.n_vars)
    mixed *= np.exp(platform + confounding * factors @ effects + rng.normal(0, noise, mixed.shape))
    counts = rng.poisson(3e6 * mixed / mixed.sum(axis=1, keepdims=True))
    logs = pd.DataFrame(np.log2(counts / 3 + 1), map(str, range(n)), adata.var_names)
    return ad.AnnData(logs), pd.DataFrame(fractions, logs.index, names)


def rat_mixtures():
    """The 33 mixtures, their fractions, and the pure tissues as a reference."""
    adata, truth = measured("mix_shenorr_gse19830")
    pure = pd.DataFrame({t: (2 ** adata.to_df()[truth[t] == 1]).mean() for t in truth})
    mixed = (truth.max(axis=1) < 1).to_numpy()
    return adata[mixed].copy(), truth[mixed], pure


def cohort_lists():
    for family, name in COHORTS.items():
        adata, truth = measured(name)
        for source, names in (RETINA if "retina" in name else BLOOD).items():
            lists, scored = published(source, names), truth
            if "Lymph" in truth:
                lymphocytes = ("T", "CD4", "CD8", "B", "NK")
                lists["Lymph"] = [gene for t in lymphocytes for gene in lists.pop(t, [])]
                scored = truth[truth.columns.intersection(list(lists))]
                lists.setdefault("Neut", published("MCP-counter", BLOOD["MCP-counter"])["Neut"])
            else:
                lists.pop("Neut", None)
            yield Case(family, adata, scored, corrupted(lists, adata.var_names, seeded(name)))


def held_out_lists():
    adata, truth, _ = rat_mixtures()
    given = [("rat tissues", adata, truth, published(*pair)) for pair in RAT.items()]
    for simulation in _SIMULATIONS:
        for source in _OTHER_BLOOD:
            for lists in ("MACA", "ScType", "Seurat"):
                priors = {t: g for t, g in published(lists, BLOOD[lists]).items() if t != "Neut"}
                given.append(("simulated blood", *pseudo_bulk(source, simulation), priors))
        brain = pseudo_bulk("sc_brain_darmanis", simulation)
        given.append(("simulated brain", *brain, published("PanglaoDB", BRAIN)))
    for suffix, wrong in (("", {}), (", corrupted", {"random": 1, "swapped": 0.4})):
        for family, adata, truth, lists in given:
            lists = corrupted(lists, adata.var_names, seeded(family), **wrong)
            yield Case(family + suffix, adata, truth, lists)


def cohort_references():
    adata, truth = measured(COHORTS["retina, Guo"])
    yield Case("retina, Guo", adata, truth, retina_reference()[truth.columns])
    for family in ("PBMC, Newman", "blood, SDY420"):
        for source in _OTHER_BLOOD:
            yield Case(family, *measured(COHORTS[family]), cells(source))


def held_out_references():
    yield Case("rat tissues", *rat_mixtures())
    for simulation in ("clean", "confounded", "small"):
        for source, other in _OTHER_BLOOD.items():
            yield Case(
                "simulated blood, other cells", *pseudo_bulk(source, simulation), cells(other)
            )
        brain = pseudo_bulk("sc_brain_darmanis", simulation)
        yield Case("simulated brain, same cells", *brain, cells("sc_brain_darmanis"))
