"""Panels and predictions of format 1, whose SVMs read values on the training scale."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from genesieve._core.model import scale


def _panel(record: Mapping[str, Any], _: AnnData, __: str) -> Mapping[str, Any]:
    old = record["model"]
    centre, spread, classes = old["mean"], old["sd"], old["classes"]
    rule = {
        "means": (old["class_means"] - centre) / spread,
        "weights": old["weights"],
        "centre": centre,
        "spread": spread,
        "variances": ((old["class_sds"] / spread) ** 2).mean(axis=1),
        "drift": 1.0,  # unknown, and at most this
        "intercepts": old["intercepts"],
    }
    centred = np.median(np.abs(centre) / spread) < 0.01
    model = {
        "outcome": "classes",
        "genes": old["genes"],
        "references": old["genes"][:0],
        "var_names": old["var_names"],
        "classes": classes,
        "positive": _positive(classes, record["params"].get("reference")),
        "smallest_class": 2 if old["class_sds"].any(axis=1).all() else 1,
        "intercepts": np.zeros(len(classes)),
        "undetected": float(np.mean(old["minimum"] == 0)),
        # The panel's few genes do not tell how uneven all were.
        "unevenness": 0.0 if centred else scale.LEVEL,
        "whole_numbers": bool(old["whole_numbers"]),
        "rules": {"as_given": rule, "rescaled": rule},
    }
    table = record["panel"]
    if len(classes) == 2:
        table = table.assign(positive=str(classes[model["positive"]]))
    return {"model": model, "panel": table}


def _prediction(record: Mapping[str, Any], _: AnnData, __: str) -> Mapping[str, Any]:
    return {
        "outcome": "classes",
        "positive": _positive(record["classes"], None),
        "calibrated": False,
        "rule": "rescaled" if record["params"]["rescale"] else "as_given",
    }


def _positive(classes: Any, reference: str | None) -> int:
    return -1 if len(classes) != 2 else int(str(classes[1]) != reference)


UPGRADES: dict[str, Callable[..., Mapping[str, Any]]] = {
    "ensemble_rfe": _panel,
    "predict": _prediction,
}
