"""What a designed panel does for each cell type, each pair of types and each of its genes."""

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _arguments
from genesieve._anndata.designed_panel import read_designed
from genesieve._anndata.included import Genes, as_genes
from genesieve._docs import shared_arguments
from genesieve._messages import InputError, alternatives, arg


@shared_arguments
def panel_types_df(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Describe how a designed panel serves each cell type, the worst served first.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.design_panel` has run.

    Returns
    -------
    A row per type. Those that were too small to use come last, with only `n_cells`.

    `group`, `n_cells`, `weight`
        The type, its cells in the reference, and how much it counted.
    `separation`
        From 1 / types, with no genes, to 1. It describes the reference and is no accuracy:
        :func:`~genesieve.tl.stability` measures that on held-out cells.
    `closest`, `distance`
        The type that is hardest to tell from it, and Mahalanobis's distance to that type.
    `total_expression`
        The mean sum of the panel's genes in one of its cells, which `max_total` limits.
    """
    result = read_designed(adata, key)
    table = result["types"].astype({"group": object, "closest": object})
    return table.sort_values("separation", kind="stable", ignore_index=True)


@shared_arguments
def panel_pairs_df(
    adata: AnnData,
    genes: Genes = None,
    *,
    min_effect: float = 1.0,
    key: str | None = None,
) -> pd.DataFrame:
    """List the pairs of cell types that each gene of a designed panel separates.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.design_panel` has run.
    genes
        Some genes of the panel; by default all.
    min_effect
        The least `effect` to list.

    Returns
    -------
    A row per gene and pair: `gene`, the type in which it is `higher`, that in which it is `lower`,
    and the `effect`, which is the difference in standard deviations within a type.
    """
    result = read_designed(adata, key)
    min_effect = _arguments.number("min_effect", min_effect, above=0)
    names = result["panel"]["gene"].tolist()
    types = np.array(result["params"]["groups"], dtype=object)
    tables = []
    for gene in names if genes is None else as_genes(genes):
        if gene not in names:
            raise InputError(
                f"{arg('genes')} names {gene!r}, which is not on the panel.",
                alternatives(gene, names),
            )
        means = result["standardised"][:, names.index(gene)]
        higher, lower = np.nonzero(means[:, None] - means >= min_effect)
        pairs = {"higher": types[higher], "lower": types[lower]}
        table = pd.DataFrame({"gene": gene, **pairs, "effect": means[higher] - means[lower]})
        tables.append(table.sort_values("effect", ascending=False, kind="stable"))
    if not tables:
        raise InputError(f"{arg('genes')} is empty.", "Name a gene, or leave it out.")
    return pd.concat(tables, ignore_index=True)


@shared_arguments
def substitutes_df(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """List up to three genes that could replace each gene of a designed panel, best first.

    They are not on the panel, and any one swap keeps it within its limits on expression.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.design_panel` has run.

    Returns
    -------
    A row per `gene` and `substitute`. `share` is the part of the gene's work that the substitute
    would do, on the pairs of types that the gene was chosen for: 1 is as good.
    """
    table = read_designed(adata, key)["substitutes"]
    return table.astype({"gene": object, "substitute": object}).reset_index(drop=True)
