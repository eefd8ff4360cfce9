"""The AnnData boundary: the only place that knows how slots are read, checked and written."""

from genesieve._anndata.columns import (
    Labels,
    Names,
    gene_names,
    gene_namings,
    locate_genes,
    read_column,
    read_labels,
    read_mask,
)
from genesieve._anndata.design import (
    ColumnKey,
    Covariates,
    Groups,
    NamedDesign,
    inherited,
    read_design,
)
from genesieve._anndata.expression import (
    Expression,
    read_matrix,
    read_values,
    refuse_counts,
    require_finite,
)
from genesieve._anndata.slots import Slots, find_key, read_result, require_anndata
from genesieve._anndata.undeclared import refuse_undeclared

__all__ = [
    "ColumnKey",
    "Covariates",
    "Expression",
    "Groups",
    "Labels",
    "NamedDesign",
    "Names",
    "Slots",
    "find_key",
    "gene_names",
    "gene_namings",
    "inherited",
    "locate_genes",
    "read_column",
    "read_design",
    "read_labels",
    "read_mask",
    "read_matrix",
    "read_result",
    "read_values",
    "refuse_counts",
    "refuse_undeclared",
    "require_anndata",
    "require_finite",
]
