"""What the modules were tested for: conditions, gene sets and a second cohort."""

import pandas as pd
from anndata import AnnData

from genesieve import _anndata
from genesieve._docs import shared_arguments


@shared_arguments
def module_comparison_df(adata: AnnData, *, key: str = "compare_modules") -> pd.DataFrame:
    """Tabulate each module's co-expression in each condition.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.compare_modules`.

    Returns
    -------
    A row for each `module` and `group`, with:

    `n_samples`, `coexpression`
        The samples tested, and the mean correlation there between the module's genes.
    `n_genes`, `overlap`
        The genes tested. If modules had to be found afresh, `overlap` is the share that the
        module and its counterpart have in common; otherwise it is 1.
    `p_value`, `p_adjusted`
        For the hypothesis that the module's co-expression is the same in all groups, before and
        after Benjamini-Hochberg adjustment over the modules.
    """
    record = _anndata.read_result(adata, key, "compare_modules", all_samples=True)
    return record["table"].reset_index(drop=True)


@shared_arguments
def enrichment_df(adata: AnnData, *, key: str = "enrich_modules") -> pd.DataFrame:
    """Tabulate the gene sets that each module overlaps, best first.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.enrich_modules`.

    Returns
    -------
    A row for each `module` and `gene_set` with a `p_value` below 0.05, with:

    `overlap`, `module_size`, `set_size`
        The genes in both, those that rise with the module, and those of the set. Only genes that
        could have joined a module are counted.
    `fold`
        The overlap, over that expected by chance.
    `p_value`, `p_adjusted`
        By the hypergeometric test, before and after Benjamini-Hochberg adjustment over all pairs.
    `genes`
        The overlap's first twenty genes, in the module's order.
    """
    return _anndata.read_result(adata, key, "enrich_modules")["table"].reset_index(drop=True)


@shared_arguments
def preservation_df(adata: AnnData, *, key: str = "module_preservation") -> pd.DataFrame:
    """Tabulate how well each module holds together in a second cohort.

    Parameters
    ----------
    adata
        The second cohort, which holds the result of :func:`~genesieve.tl.module_preservation`.

    Returns
    -------
    A row for each `module`, with:

    `n_genes`, `n_found`
        Its size, and how many of its genes are measured and vary here. With fewer than three it
        is not tested.
    `coexpression`, `coexpression_random`
        The mean correlation here between its genes, and between random genes that are like them.
    `z`
        Their difference, in standard deviations of the random sets. It grows with the size.
    `kme`, `kme_trained`
        The mean correlation of its genes with its score, here and in the first cohort.
    `hub_correlation`
        The correlation over genes between those two: whether the same genes lead.
    `p_value`, `p_adjusted`, `preserved`
        For a co-expression no higher than at random, before and after Benjamini-Hochberg
        adjustment, and whether the latter is below 0.05.
    """
    record = _anndata.read_result(adata, key, "module_preservation", all_samples=True)
    return record["table"].reset_index(drop=True)
