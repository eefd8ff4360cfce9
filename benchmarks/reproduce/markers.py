"""Qiu et al.: published against refined markers in the brain."""

import harness
import numpy as np
from markers_priors import refined_in_r, whole_file
from markers_quality import refined, specific_share
from matplotlib import pyplot as plt

import genesieve as gs


def correlations(adata, lists):
    """The mean correlation of markers of one type, and of different types."""
    types = np.repeat(list(lists), [len(genes) for genes in lists.values()])
    table = gs.get.correlation_df(adata, [g for genes in lists.values() for g in genes]).to_numpy()
    same = types[:, None] == types
    np.fill_diagonal(table, np.nan)
    within = np.mean([np.nanmean(table[np.ix_(types == t, types == t)]) for t in lists])
    return float(within), float(np.nanmean(table[~same]))


def run(out):
    brain = harness.load("bulk_rosmap_markerpen")
    priors = {
        t: [g for g in genes if g in brain.var_names] for t, genes in whole_file("brain").items()
    }
    vignette = {"penalty": 0.45, "candidates": whole_file("brain, search range")}
    in_r = refined_in_r()

    rows = []
    halves = brain[::2].copy(), brain[1::2].copy()
    for name, method in {
        "published lists": lambda _: priors,
        "penalty='auto'": lambda adata: refined(adata, priors),
        "penalty=0.45": lambda adata: refined(adata, priors, **vignette),
    }.items():
        lists = method(brain)
        within, between = correlations(brain, lists)
        unseen = [correlations(b, method(a))[0] for a, b in (halves, halves[::-1])]
        rows.append(
            {
                "lists": name,
                "genes": sum(map(len, lists.values())),
                "within types": within,
                "within types, other half": float(np.mean(unseen)),
                "between types": between,
                "specific in single cells": specific_share(lists),
            }
        )
    harness.table("Mean correlation of brain markers", rows)

    fits = brain.uns["markerpen"]["fits"][["cell_type", "objective", "gap"]].to_dict("records")
    for fit in fits:
        ours = set(lists[fit["cell_type"]])
        fit |= {"objective": f"{fit['objective']:.4f}", "genes": len(ours)}
        if in_r:
            theirs = set(in_r[fit["cell_type"]])
            fit |= {"in R": len(theirs), "Jaccard": len(ours & theirs) / len(ours | theirs)}
    harness.table("The vignette of the R package", fits)

    axes = gs.pl.markerpen(brain, compare_with=in_r, n_genes=50, show=False)
    for axis, title in zip(axes, ("Published", "Refined", "Refined in R"), strict=False):
        axis.set_title(title)
    axes[0].figure.savefig(out / "markers_brain.png", dpi=65)
    plt.close(axes[0].figure)
