"""The options of an ensemble, as `tl.ensemble_rfe` documents them."""

from dataclasses import dataclass
from typing import Any

from genesieve import _arguments
from genesieve._messages import InputError, arg


@dataclass(frozen=True)
class RfeOptions:
    """The checked arguments. A `C` of `None` is ``"auto"``."""

    n_bootstraps: int = 40
    step: float = 0.2
    weighted: bool = False
    C: float | None = None
    balanced: bool = True
    scale: bool = True
    exact: bool = False
    """Whether to solve tightly. Among resamples, their noise drowns the solver's error."""

    @classmethod
    def checked(
        cls, n_bootstraps: Any, step: Any, aggregation: Any, C: Any, class_weight: Any, scale: Any
    ) -> "RfeOptions":
        """Check the user's arguments."""
        if class_weight is not None and not (
            isinstance(class_weight, str) and class_weight == "balanced"
        ):
            raise InputError(
                f"{arg('class_weight')} must be 'balanced' or None, not {class_weight!r}."
            )
        return cls(
            _arguments.integer("n_bootstraps", n_bootstraps, at_least=0),
            _arguments.number("step", step, at_least=0, below=1),
            _arguments.choice("aggregation", aggregation, ("linear", "weighted")) == "weighted",
            _arguments.number_or_auto("C", C, above=0),
            class_weight is not None,
            bool(scale),
            exact=n_bootstraps == 0,
        )

    @property
    def automatic(self) -> bool:
        """Whether `C` is ``"auto"``, and not the published program."""
        return self.C is None

    @property
    def fewest(self) -> int:
        """The samples, and donors, that each class needs."""
        return 2 if self.n_bootstraps else 1
