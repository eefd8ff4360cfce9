"""Nested panels for many cell types, by forward selection on their pairwise confusion."""

from genesieve._core.panel_design.assay import Assay, on_off
from genesieve._core.panel_design.panel import (
    DesignedPanel,
    design_panel,
    order_genes,
    require_within_limits,
)

__all__ = [
    "Assay",
    "DesignedPanel",
    "design_panel",
    "on_off",
    "order_genes",
    "require_within_limits",
]
