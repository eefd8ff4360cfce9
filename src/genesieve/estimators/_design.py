"""The design of a study, from the arguments of an estimator's `fit`."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from genesieve._messages import InputError


def grouping(groups: Any, batches: Any, covariates: Any) -> dict[str, Any]:
    """Return the `donors`, `batches` and `covariates` of a `Design`."""
    return {
        "donors": _codes(groups, "groups"),
        "batches": _codes(batches, "batches"),
        "covariates": _numbers(covariates),
    }


def _codes(labels: Any, argument: str) -> Any:
    if labels is None:
        return None
    # As in `tl`, donors are numbered in the order of their rows.
    codes = pd.factorize(np.ravel(np.asarray(labels, dtype=object)), sort=argument != "groups")[0]
    if codes.min() < 0:
        raise InputError(f"{argument} has missing values.", "Fill them in, or drop those samples.")
    return codes


def _numbers(covariates: Any) -> Any:
    if covariates is None:
        return None
    table = pd.DataFrame(covariates).infer_objects()
    if table.isna().any(axis=None):
        raise InputError("covariates has missing values.", "Fill them in, or drop those samples.")
    return check_array(pd.get_dummies(table).to_numpy(dtype=np.float64), input_name="covariates")
