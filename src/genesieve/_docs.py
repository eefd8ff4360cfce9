"""The arguments that public functions share, documented once."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_SHARED = {
    "sample_key": "Column of `adata.obs` with the donors, whose rows are not independent. `None`\n"
    "looks for such a column and stops if there is one; `False` declares that there is none.",
    "batch_key": "Column of `adata.obs` with the cohort, site or technology, whose effect is\n"
    "removed. Where there is an outcome, `None` stops at a column that would explain its\n"
    "leading genes; `False` declares that there is none.",
    "covariates": "Columns of `adata.obs` to adjust for, numeric or categorical. `None` and\n"
    "`False` are as for `batch_key`. Samples with a missing value are left out.",
    "layer": "Layer to read instead of `adata.X`.",
    "mask_var": "The genes to use: a boolean array, or the name of such a column of `adata.var`.",
    "gene_symbols": "Column of `adata.var` that names the genes, in place of `adata.var_names`.",
    "check_counts": "Refuse values that look like raw counts.",
    "key": "Name under which the result is stored.",
    "key_added": "Name under which to store the result. It never replaces other data.",
    "rng": "Seed or generator for the random draws.",
    "n_jobs": "Number of threads; `None` uses every core. The result does not depend on it.",
    "progress": "Show progress bars; `None` does so on a terminal or in a notebook.",
    "copy": "Return a modified copy and leave `adata` as it is.",
    "ax": "Axes to draw in, one for each panel; by default those of a new figure.",
    "show": "Show the figure, or else return its axes. `None` follows `scanpy.settings.autoshow`.",
}


def shared_arguments(func: F) -> F:
    """End the docstring's Parameters with the shared arguments that it does not describe itself."""
    text = inspect.cleandoc(func.__doc__ or "")
    if section := re.search(r"^Parameters\n-+\n(.+?)(?=\n\n\w[^\n]*\n---|\Z)", text, re.M | re.S):
        described = re.findall(r"\w+", " ".join(re.findall(r"^\w.*", section[1], re.M)))
        missing = [name for name in inspect.signature(func).parameters if name not in described]
        added = "".join(
            f"\n{name}\n    " + _SHARED[name].replace("\n", "\n    ")
            for name in missing
            if name in _SHARED
        )
        func.__doc__ = text[: section.end()] + added + text[section.end() :]
    return func
