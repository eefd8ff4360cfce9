import anndata as ad
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def cell_counts():
    """Six types of 60 cells. Type k turns on its own genes k_0 to k_3; the rest is background."""
    rng = np.random.default_rng(0)
    types = np.repeat(list("ABCDEF"), 60)
    rates = np.tile(np.r_[np.full(24, 0.02), rng.lognormal(0.5, 1, 176)], (360, 1))
    for k, name in enumerate("ABCDEF"):
        rates[types == name, 4 * k : 4 * k + 4] = [30, 8, 5, 4]
    adata = ad.AnnData(rng.poisson(rates * rng.uniform(0.6, 1.6, (360, 1))).astype(np.float32))
    adata.obs_names = [f"cell{i}" for i in range(360)]
    markers = [f"{name}_{i}" for name in "ABCDEF" for i in range(4)]
    adata.var_names = [*markers, *(f"other{j}" for j in range(176))]
    adata.obs["cell_type"] = pd.Categorical(types)
    return adata


@pytest.fixture
def reference(cell_counts):
    adata = cell_counts.copy()
    adata.X = np.log1p(adata.X / adata.X.sum(axis=1, keepdims=True) * 1000)
    return adata
