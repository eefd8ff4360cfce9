"""The table that every kind of panel stores."""

from typing import Any

import numpy as np
import pandas as pd

from genesieve._anndata.columns import Names
from genesieve._anndata.design import NamedDesign
from genesieve._core.effects import GeneEffects
from genesieve._core.types import Floats

_SIDES = {"number": ["low values", "high values"], "survival": ["low risk", "high risk"]}


def panel_table(
    genes: Names, design: NamedDesign, effects: GeneEffects, weights: Floats
) -> pd.DataFrame:
    """Describe the `genes`, best first. `get.panel_df` explains the columns."""
    groups = np.array(design.names or _SIDES[design.outcome], dtype=object)
    table: dict[str, Any] = {"gene": genes, "rank": np.arange(1, len(genes) + 1)}
    table |= {"group": groups[effects.groups], "weight": weights, "effect": effects.effect}
    if effects.difference is not None:
        table["difference"] = effects.difference
    if design.outcome != "classes":
        table["positive"] = groups[1]
    elif design.positive is not None:
        table["positive"] = groups[design.positive]
    return pd.DataFrame(table)
