"""The arguments of sparse PCA."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from genesieve import _arguments
from genesieve._core.fantope.dense import METHODS
from genesieve._core.matrix import Moments
from genesieve._core.types import Floats
from genesieve._messages import InputError, arg

_MAX_ITER = 5000
_JOINT_COMPONENTS = 5


@dataclass(frozen=True)
class SpcaOptions:
    """Checked arguments. A `d` or a `penalty` of `None` is to be chosen."""

    d: int | None
    penalty: float | None
    n_genes: int | None
    scale: bool
    tol: float
    solver: str
    max_iter: int
    min_cells: int | None

    @classmethod
    def checked(cls, given: Mapping[str, Any], count: str = "n_comps") -> "SpcaOptions":
        """Check the arguments, or stored params, of `tl.sparse_pca` or `FantopePCA`.

        `count` is the name of the number of components. A given penalty or number of genes belongs
        to the joint program, which then has five unless told otherwise.
        """

        def optional(name: str, at_least: int) -> int | None:
            value = given[name]
            return None if value is None else _arguments.integer(name, value, at_least=at_least)

        penalty = _arguments.number_or_auto("penalty", given["penalty"], at_least=0)
        if penalty is not None and given["n_genes"] is not None:
            raise InputError(
                f"{arg('n_genes')} chooses the penalty.",
                f"Give only one of the two, {arg('n_genes')} or {arg('penalty')}.",
            )
        d = None if penalty is None and given["n_genes"] is None else _JOINT_COMPONENTS
        if not (isinstance(given[count], str) and given[count] == "auto"):
            d = _arguments.integer(count, given[count], at_least=1)
        return cls(
            d,
            penalty,
            optional("n_genes", d or 1),
            bool(given["scale"]),
            _arguments.number("tol", given["tol"], above=0),
            _arguments.choice("solver", given["solver"], METHODS),
            optional("max_iter", 1) or _MAX_ITER,
            optional("min_cells", 0),
        )

    @property
    def automatic(self) -> bool:
        """Whether the penalty is chosen. If not, the program is solved on the values as given."""
        return self.penalty is None

    def scaling(self, moments: Moments) -> tuple[Floats, float]:
        """Return what each gene is divided by, and the total variance after that."""
        spread = np.sqrt(np.where(moments.varies & self.scale, moments.variance, 1.0))
        return spread, float((moments.variance * moments.varies / spread**2).sum())
