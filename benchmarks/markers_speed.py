"""Time marker refinement on one thread, in units of one `eigh` of size 1,000, with peak memory.

python benchmarks/markers_speed.py
"""

import warnings

import anndata as ad
import numpy as np
from harness import atlas, eigh_seconds, in_fresh_process, load, seconds, table
from markers_priors import whole_file

import genesieve as gs


def vignette():
    return load("bulk_rosmap_markerpen"), whole_file("brain")


def mixtures():
    """500 samples x 20,000 genes: ten types of 150 markers, five confounders, and faulty priors."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((500, 20_000), dtype=np.float32)
    values += rng.normal(0, 0.3, (500, 5)) @ rng.normal(size=(5, 20_000))
    values[:, :1500] += np.repeat(3 * np.log(rng.dirichlet([5] * 10, 500)), 150, axis=1)
    wrong = rng.integers(1500, 20_000, (10, 30))
    priors = {
        f"type {t}": list(map(str, [*range(150 * t, 150 * t + 70), *wrong[t]])) for t in range(10)
    }
    return ad.AnnData(values), priors


def single_cells():
    priors = {f"type {t}": [f"gene{j}" for j in range(30 * t, 30 * t + 15)] for t in range(20)}
    return atlas(100_000), priors


def measure(data, repeat, settings):
    """Return the seconds of `markerpen` and of `abundance`, and the worst gap."""
    adata, priors = data()
    with warnings.catch_warnings(action="ignore"):
        for penalty in (0.45, "auto"):
            some = adata[:50, :2000].copy()
            gs.tl.markerpen(some, {"warm-up": some.var_names[:5]}, penalty=penalty)
        refining = seconds(lambda: gs.tl.markerpen(adata, priors, n_jobs=1, **settings), repeat)
    scoring = seconds(lambda: gs.tl.abundance(adata, n_jobs=1), repeat)
    return refining, scoring, float(adata.uns["markerpen"]["fits"]["gap"].max())


def main():
    published = {"penalty": 0.45, "candidates": whole_file("brain, search range")}
    jobs = [
        ("brain vignette, published program", vignette, 5, published, "1.3 units"),
        ("brain, all genes, auto", vignette, 3, {}, ""),
        ("brain, all genes, auto, 50 bootstraps", vignette, 1, {"n_bootstraps": 50}, ""),
        ("500 x 20,000, 10 types, auto", mixtures, 2, {}, "seconds, 1 GiB"),
        ("500 x 20,000, 10 types, penalty=0.45", mixtures, 1, {"penalty": 0.45}, ""),
        ("500 x 20,000, 10 types, penalty=0.3", mixtures, 1, {"penalty": 0.3}, ""),
        ("100,000 sparse cells x 20,000, 20 types, auto", single_cells, 1, {}, ""),
    ]
    rows = []
    for name, data, repeat, settings, target in jobs:
        (refining, scoring, gap), peak = in_fresh_process(measure, data, repeat, settings)
        rows.append(
            {
                "job": name,
                "markerpen, s": refining,
                "units": refining / eigh_seconds(1000),
                "gap": gap,
                "abundance, s": scoring,
                "peak GiB": peak,
                "target": target,
            }
        )
    table(f"Marker refinement (a unit is {eigh_seconds(1000):.3f} s)", rows)


if __name__ == "__main__":
    main()
