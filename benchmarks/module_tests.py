"""False alarms, power and speed of the tests on modules. Name the parts to run, or run all."""

import sys
import time
import warnings

import anndata as ad
import harness
import numpy as np
import pandas as pd
import scanpy as sc

import genesieve as gs


def with_modules(adata, **options):
    gs.tl.sparse_pca(adata, **options)
    gs.tl.gene_modules(adata)
    return adata


def variable(adata, n_genes):
    adata = adata[:, adata.to_df().var().rank(ascending=False, method="first") <= n_genes].copy()
    adata.X = adata.to_df().to_numpy(copy=True)
    return adata


def compared(adata, **options):
    gs.tl.compare_modules(adata, "condition", **options)
    return gs.get.module_comparison_df(adata)[::2]


def rate(p_values, level=0.05):
    return float(np.mean(np.concatenate(p_values) <= level))


def splits():
    """Up to 200 real samples in two random conditions, which differ in their means alone."""
    rows = []
    for name in ("bulk_tcga_gbm", "bulk_rosmap_markerpen", "sc_pbmc3k"):
        whole, p = variable(harness.load_logged(name), 1000), {}
        for seed in range(40):
            rng = np.random.default_rng(seed)
            adata = whole[rng.permutation(whole.n_obs)[:200]].copy()
            adata.obs = pd.DataFrame({"condition": np.arange(adata.n_obs) % 2}, adata.obs_names)
            first = adata.obs["condition"].to_numpy() == 0
            adata.X[first] += rng.normal(0, 0.5, adata.n_vars) * adata.X.std(axis=0)
            for way in ("found in all", "found in one", "found in one, plain permutation"):
                if "plain" in way:
                    adata.obs["sparse_pca_fitted"] = True  # hides where the modules were found
                else:
                    with_modules(adata, mask_obs=first if "one" in way else None)
                table = compared(adata, n_permutations=199, match_depth=False, rng=seed)
                p.setdefault(way, []).append(table["p_value"])
        tests = sum(map(len, p["found in all"]))
        rows.append({"data": name, "tests": tests, **{way: rate(p[way]) for way in p}})
    harness.table("compare_modules: share of p <= 0.05 in 40 random splits", rows)


def halved(counts, shallow, rng):
    adata = counts.copy()
    share = np.repeat(np.where(shallow, 0.5, 1), np.diff(adata.X.indptr))
    adata.X.data = rng.binomial(adata.X.data.astype(int), share).astype("f4")
    adata.X.eliminate_zeros()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


def depth():
    """Half of the cells lose half of their counts. Then a third of each module comes loose."""
    rows = []
    for name in ("sc_pbmc3k", "sc_kang_ifnb", "sc_pbmc_sorted_zheng", "sc_marrow_paul"):
        counts, p, found = harness.load(name), {}, []
        for seed in range(5):
            rng = np.random.default_rng(seed)
            counts.obs = pd.DataFrame(index=counts.obs_names)
            counts.obs["condition"] = shallow = rng.permutation(counts.n_obs) % 2 == 0
            adata = with_modules(halved(counts, shallow, rng))
            for way, match_depth in (("as they are", False), ("default", True)):
                p.setdefault(way, []).append(compared(adata, match_depth=match_depth, rng=seed))
            sets = gs.get.modules_df(adata).query("weight > 0").groupby("module")["gene"].agg(list)
            loose = counts.var_names.isin([gene for genes in sets for gene in genes[::3]])
            order, changed = np.arange(counts.n_obs), counts.copy()
            order[~shallow] = rng.permutation(order[~shallow])
            changed.X = (counts.X.multiply(~loose) + counts.X[order].multiply(loose)).tocsr()
            table = compared(halved(changed, shallow, rng), gene_sets=sets.to_dict(), rng=seed)
            found.append(table["p_adjusted"])
        adjusted = {way: [table["p_adjusted"] for table in tables] for way, tables in p.items()}
        rows.append(
            {
                "data": name,
                "modules": sum(map(len, p["default"])),
                **{f"FDR < 0.05, {way}": rate(values) for way, values in adjusted.items()},
                "p <= 0.05, default": rate([table["p_value"] for table in p["default"]]),
                "real changes found": rate(found),
            }
        )
    harness.table("compare_modules: halved depth, in 5 random splits", rows)


def traits():
    """Real module scores against random traits. Donors are made up of similar cells."""
    from sklearn.cluster import KMeans

    rng, rows = np.random.default_rng(0), []

    def null(label, adata, draw, **options):
        adata.obs = pd.DataFrame({f"t{k}": draw() for k in range(300)}, adata.obs_names).join(
            adata.obs.filter(["donor", "sparse_pca_fitted"])
        )
        options = {"sample_key": False, "batch_key": False, **options}
        gs.tl.associate(adata, [f"t{k}" for k in range(300)], **options)
        p = [gs.get.associations_df(adata)["p_value"]]
        rows.append({"case": label, "p <= 0.05": rate(p), "p <= 0.001": rate(p, 0.001)})

    for name in ("bulk_tcga_gbm", "bulk_blood_sdy420"):
        adata = with_modules(variable(harness.load_logged(name), 4000))
        null(f"{name}, a number", adata, lambda n=adata.n_obs: rng.normal(size=n))
        null(f"{name}, 1 case in 5", adata, lambda n=adata.n_obs: rng.permutation(n) % 5 == 0)
    cells = with_modules(harness.load_logged("sc_pbmc3k"))
    noisy = cells.obsm["X_gene_modules"] + rng.normal(size=cells.obsm["X_gene_modules"].shape)
    cells.obs["donor"] = donor = KMeans(12, random_state=0).fit_predict(noisy) % 12
    for label, key in (("", "donor"), (", taken as independent", False)):
        draw = lambda: (rng.permutation(12) % 2)[donor]  # noqa: E731
        null(f"sc_pbmc3k, 6 donors against 6{label}", cells, draw, sample_key=key)
    draw = lambda: rng.random(cells.n_obs) < rng.uniform(0.2, 0.8, 12)[donor]  # noqa: E731
    null("sc_pbmc3k, both classes in 12 donors", cells, draw, sample_key="donor")
    harness.table("associate: false alarms over 300 random traits", rows)


def preservation():
    """Modules of one cohort in another, and in the same with names dealt anew by mean level."""
    tb, rows, rng = gs.datasets.cohorts_tb(), [], np.random.default_rng(0)
    largest = tb.obs["cohort"].value_counts().index[:2]
    pairs = {" to ".join(largest): [tb[tb.obs["cohort"] == name].copy() for name in largest]}
    for first, second in (
        ("sc_pbmc3k", "sc_kang_ifnb"),
        ("bulk_blood_sdy420", "bulk_blood_kidney"),
        ("bulk_rosmap_markerpen", "bulk_tcga_gbm"),
        ("bulk_rosmap_markerpen", "bulk_blood_sdy420"),
    ):
        pairs[f"{first} to {second}"] = [harness.load_logged(name) for name in (first, second)]
    for label, (trained, new) in pairs.items():
        gs.tl.module_preservation(new, with_modules(trained))
        table, p = gs.get.preservation_df(new).dropna(subset="p_value"), []
        by_level, names = np.argsort(np.ravel(new.X.mean(axis=0))), new.var_names.to_numpy()
        for _ in range(5):
            dealt = names.copy()
            for like in np.array_split(by_level, len(names) // 200):
                dealt[like] = rng.permutation(names[like])
            new.var_names = dealt
            gs.tl.module_preservation(new, trained, n_permutations=99)
            p.append(gs.get.preservation_df(new)["p_value"].dropna())
        rows.append(
            {
                "cohorts": label,
                "tested": len(table),
                "preserved": int(table["preserved"].sum()),
                "z > 10": int(np.sum(table["z"] > 10)),
                "p <= 0.05, names dealt anew": rate(p),
            }
        )
    harness.table("module_preservation", rows)


def cpu(call):
    call()
    start = time.process_time()
    call()
    return time.process_time() - start


def speed():
    """100 gene sets of 200 genes, against loops over NumPy and statsmodels."""
    import statsmodels.api as sm

    rng, rows = np.random.default_rng(0), []
    for n in (200, 5000):
        x = np.repeat(rng.normal(size=(n, 100)).astype("f4"), 200, axis=1)
        adata = ad.AnnData(x + rng.standard_normal(x.shape, "f4"))
        adata.obs["condition"] = condition = np.arange(n) % 2
        sets = {f"s{k}": list(adata.var_names[200 * k : 200 * (k + 1)]) for k in range(100)}
        ours = cpu(lambda a=adata, s=sets: compared(a, gene_sets=s, n_jobs=1))

        def permute(own=adata.X[:, :200], condition=condition):
            for labels in rng.permuted(np.tile(condition, (50, 1)), axis=1):
                [np.corrcoef(own[labels == k].T).mean() for k in (0, 1)]

        rival = cpu(permute) * 100 * 999 / 50
        rows.append({"call": "compare_modules", "samples": n, "s": ours, "times": rival / ours})

        gs.tl.abundance(adata, sets)
        scores, columns = gs.get.abundance_df(adata).to_numpy().T, rng.normal(size=(20, n))
        names = [f"t{k}" for k in range(20)]
        adata.obs = adata.obs.assign(**dict(zip(names, columns, strict=True)))
        ours = cpu(lambda a=adata, names=names: gs.tl.associate(a, names))

        def regress(scores=scores, columns=columns):
            [sm.OLS(y, x).fit().pvalues for x in map(sm.add_constant, columns) for y in scores]

        rows.append({"call": "associate", "samples": n, "s": ours, "times": cpu(regress) / ours})
    harness.table("CPU seconds on one thread, and how many times faster than the loop", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ("splits", "depth", "traits", "preservation", "speed"):
        globals()[part]()
