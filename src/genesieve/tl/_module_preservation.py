"""Whether the modules of one cohort hold together in another."""

import os

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _anndata, _arguments
from genesieve._anndata import ColumnKey, Covariates
from genesieve._anndata.gene_lists import naming_remedy
from genesieve._anndata.stored_modules import as_module, measured_genes
from genesieve._core import parallel
from genesieve._core.matrix import adjust
from genesieve._core.modules.preservation import FEWEST_GENES, MAX_SAMPLES, preserve
from genesieve._core.significance import FDR, adjusted
from genesieve._core.types import Seed
from genesieve._docs import shared_arguments
from genesieve._messages import InputError, listing, warn
from genesieve.io._model import find_model

_MIN_SAMPLES = 8


@shared_arguments
def module_preservation(
    new: AnnData,
    trained: AnnData | str | os.PathLike[str],
    *,
    batch_key: ColumnKey = None,
    covariates: Covariates = None,
    n_permutations: int | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
    check_counts: bool = True,
    key: str | None = None,
    key_added: str = "module_preservation",
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test whether each module's genes still move together in a second cohort.

    A module is set against random sets of genes that have like means and variances in `new`. The
    two cohorts need share neither a platform nor a scale. Of more than 2,000 samples, that many
    are drawn at random.

    Parameters
    ----------
    new
        The second cohort, normalised, with all its genes: the others supply the random sets.
    trained
        Holds the result of :func:`~genesieve.tl.gene_modules`, or is a file from
        :func:`~genesieve.write_model`.
    batch_key, covariates
        Columns of `new.obs` whose effects are removed first.
    n_permutations
        Number of random sets. By default 999, and more for a module whose adjusted p-value they
        would limit.
    layer, gene_symbols
        As for :func:`~genesieve.tl.predict`.
    key
        Name under which the modules are stored in `trained`, if it has several results.

    Returns
    -------
    A copy of `new` if `copy=True`, otherwise `None`. Sets:

    `.uns[key_added]`
        The `table` that :func:`~genesieve.get.preservation_df` returns, and the `params`.
    """
    slots = _anndata.Slots(new, key_added, "module_preservation", copy)
    if n_permutations is not None:
        n_permutations = _arguments.integer("n_permutations", n_permutations, at_least=1)
    if isinstance(trained, AnnData):
        key = _anndata.find_key(trained, key, "gene_modules")
    named = find_model(trained, key, ("gene_modules",))
    genes = named.record["genes"]
    layer, gene_symbols = named.layer_in(new, layer), named.symbols_in(new, gene_symbols)
    generator = np.random.default_rng(rng)
    rows = generator.permutation(new.n_obs) < MAX_SAMPLES
    design = _anndata.read_design(new, batch_key=batch_key, covariates=covariates, rows=rows)
    if (n := len(design) - design.basis.shape[1]) < _MIN_SAMPLES:
        raise InputError(
            f"Correlations need {_MIN_SAMPLES} independent samples, but the new cohort has {n}.",
            "Add samples.",
        )

    with parallel.session(n_jobs, progress):
        data = _anndata.read_values(
            new,
            design,
            layer=layer,
            gene_symbols=gene_symbols,
            check_counts=check_counts,
            drop_outliers=True,
        )
        matrix, moments = adjust(data.matrix, data.moments, data.design)
        matrix, moments = matrix.select(columns=moments.varies), moments.select(moments.varies)
        usable = np.isin(np.arange(new.n_vars), matrix.columns)
        found = measured_genes(named.record, new, gene_symbols, usable)
        tested = {name: own for name, own in found.items() if len(own) >= FEWEST_GENES}
        if found and not tested:
            raise InputError(
                f"No module has {FEWEST_GENES} genes in the new cohort. The modules have names "
                f"such as {listing(genes['gene'][:3])}; the data have {listing(data.names[:3])}.",
                naming_remedy(new, genes["gene"]),
            )
        modules = [
            as_module(own.assign(column=np.searchsorted(matrix.columns, own["column"])))
            for own in tested.values()
        ]
        first = [own["kme"].to_numpy() for own in tested.values()]
        result = preserve(matrix, moments, modules, first, n_permutations, generator)

    if untested := [name for name in found if name not in tested]:
        warn(f"Not tested, as under {FEWEST_GENES} of their genes are here: {listing(untested)}.")
    names = np.array(list(found), dtype=object)
    table = pd.DataFrame(
        {
            "module": names,
            "n_genes": genes["module"].astype(object).value_counts()[names].to_numpy(),
            "n_found": np.array([len(own) for own in found.values()], dtype=np.intp),
        }
    ).join(pd.DataFrame(vars(result), index=np.flatnonzero([name in tested for name in found])))
    table["p_adjusted"] = adjusted(table["p_value"].to_numpy())
    table["preserved"] = table["p_adjusted"] < FDR
    params = {"n_permutations": n_permutations, "layer": layer, "gene_symbols": gene_symbols}
    return slots.write(
        design=data.design, params={**params, "key": named.key, "rng": rng}, uns={"table": table}
    )
