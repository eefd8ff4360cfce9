"""Apply a model to the values of an AnnData, and lay out what it says."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import logit

from genesieve import _arguments
from genesieve._anndata.expression import read_matrix, refuse_counts
from genesieve._anndata.marker_results import score_columns
from genesieve._anndata.models import NamedModel
from genesieve._anndata.slots import Slots, find_key, read_result
from genesieve._core.matrix import Matrix, scan
from genesieve._core.model import PanelModel, Prediction, ScoreModel
from genesieve._core.types import Bools, Floats
from genesieve._gene_names import MISSING
from genesieve._messages import InputError, arg, either, listing, warn

_MOST_LOST = 0.5  # of a model's weight
_ROWS_JUDGED = 4096


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model, new samples and a place for the result. Read values inside `parallel.session`."""

    named: NamedModel
    slots: Slots
    prefix: str
    layer: str | None
    gene_symbols: str | None
    rescale: bool
    check_counts: bool
    cutoff: float | None

    @classmethod
    def of(
        cls,
        adata: AnnData,
        named: NamedModel,
        key_added: str | None,
        copy: bool,
        *,
        layer: str | None,
        gene_symbols: str | None,
        rescale: bool,
        check_counts: bool,
        cutoff: float | None,
    ) -> "Predictor":
        """Check the arguments of `tl.predict`, and that its result can be written."""
        tool, prefix = named.record["tool"], named.key if key_added is None else key_added
        if isinstance(named.model, PanelModel):
            obs, obsm = [f"{prefix}_predicted", f"{prefix}_confidence"], [f"{prefix}_scores"]
            slots = Slots(adata, obs[0], "predict", copy, obs=obs, obsm=obsm)
        elif tool == "gene_modules":
            slots = Slots(adata, prefix, tool, copy, obsm=[f"X_{prefix}"])
        else:
            prefix = "abundance" if tool == "markerpen" and key_added is None else prefix
            obs = score_columns(prefix, named.labels)
            slots = Slots(adata, prefix, "abundance", copy, obs=obs, obsm=[prefix])
        if slots.tool != "predict" and prefix in adata.uns and "scored_by" not in adata.uns[prefix]:
            raise InputError(
                f"The new data have a result of their own under {prefix!r}, which would be lost.",
                f"Choose another {arg('key_added')}.",
            )
        if cutoff is not None:
            named.require_positive("cutoff")
            cutoff = _arguments.number("cutoff", cutoff, above=0, below=1)
        layer = named.layer_in(adata, layer)
        return cls(named, slots, prefix, layer, gene_symbols, bool(rescale), check_counts, cutoff)

    @property
    def values(self) -> Matrix:
        """Those of the model's genes that are `measured`, in memory."""
        return self._reading[0]

    @property
    def measured(self) -> Bools:
        """Which of the model's genes the samples have."""
        return self._reading[1]

    def classify(self) -> Prediction:
        """Apply the model of a panel."""
        model, measured = self.named.model, self.measured
        assert isinstance(model, PanelModel)
        lost, panel = model.share_lost(measured), measured[: model.n_panel]
        found = f"{np.sum(~panel)} of the panel's {len(panel)} genes are missing"
        found += f", with {lost:.0%} of its weight"
        self._report_missing(found, panel, hopeless=lost > _MOST_LOST or not panel.any())
        if self.rescale or model.usual_rule is model.as_given:
            self._refuse_counts()
        prediction = model.predict(self._every_gene, self.values, measured, rescale=self.rescale)
        self._report_empty(np.isnan(prediction.confidence))
        return prediction

    def with_cutoff(self, prediction: Prediction) -> Prediction:
        """Call the positive class above the `cutoff`, if there is one."""
        if self.cutoff is None:
            return prediction
        signs = np.where(np.arange(2) == self.named.positive, 1, -1)
        return replace(prediction, handicaps=signs * logit(self.cutoff))

    def score(self) -> Floats:
        """Apply the model of modules or markers."""
        model, names = self.named.model, self.named.labels
        assert isinstance(model, ScoreModel)
        if not len(names):
            raise InputError(f"The result {self.named.key!r} has no scores to apply.")
        shares, measured = model.shares_lost(self.measured), self.measured
        lost = shares > _MOST_LOST
        if shares.max() > 0.1:
            found = f"{np.sum(~measured):,} of the model's {len(measured):,} genes are missing"
            found += f", so that {listing(names[lost])} cannot be scored" if lost.any() else ""
            self._report_missing(found, measured, hopeless=bool(lost.all()))
        self._refuse_counts()
        scores = model.predict(self._every_gene, self.values, measured, rescale=self.rescale)
        self._report_empty(np.isnan(scores[:, 0]))
        return np.where(lost, np.nan, scores)

    def warn_of_overlap(self, trained: AnnData) -> None:
        """Warn if `trained` has some of the samples, with the same names and values."""
        names, named = self.slots.adata.obs_names, self.named
        theirs = np.flatnonzero(trained.obs_names.isin(names) & ~trained.obs_names.duplicated())
        columns = named.locate(trained, None)[self.measured]
        layer = named.params.get("layer")
        has_values = trained.X is not None if layer is None else layer in trained.layers
        if not (len(theirs) and has_values and names.is_unique) or MISSING in columns:
            return
        theirs = theirs[:_ROWS_JUDGED]
        ours = names.get_indexer(trained.obs_names[theirs])
        seen = read_matrix(trained, layer).select(theirs, columns).to_dense()
        new = self.values.select(np.sort(ours)).to_dense()[ours.argsort().argsort()]
        if (same := (seen == new).all(axis=1) & new.any(axis=1)).any():
            warn(
                f"Some samples are in the training data too: {listing(names[ours[same]])}. If "
                "they helped to choose the panel, the figures are too good.",
                "Validate in other samples.",
            )

    def write_calls(self, prediction: Prediction, derived_from: str) -> AnnData | None:
        """Store what `classify` gave."""
        named, model, prefix = self.named, self.named.model, self.prefix
        assert isinstance(model, PanelModel)
        predicted: Any = prediction.scores[:, 0]
        if model.outcome == "classes":
            predicted = pd.Categorical.from_codes(prediction.calls, named.labels.tolist())
        return self.slots.write(
            obs={f"{prefix}_predicted": predicted, f"{prefix}_confidence": prediction.confidence},
            obsm={f"{prefix}_scores": prediction.scores},
            uns={
                "outcome": model.outcome,
                "classes": named.labels,
                "positive": named.record["model"]["positive"],
                "calibrated": model.calibrated,
                "rule": prediction.rule,
                "missing": named.genes[: model.n_panel][~self.measured[: model.n_panel]],
            },
            params={"key": named.key, "cutoff": self.cutoff, **self._params},
            derived_from=derived_from,
        )

    def write_scores(self, scores: Floats) -> AnnData | None:
        """Store what `score` gave, as the tool that made the model would have."""
        named = self.named
        design = dict.fromkeys(["sample_key", "batch_key", "covariates"])
        return self.slots.write(
            obs=dict(zip(self.slots.obs, scores.T, strict=False)),
            obsm=dict.fromkeys(self.slots.obsm, scores),
            uns={
                **deepcopy(dict(named.record)),
                "scored_by": named.key,
                "missing": named.genes[~self.measured],
            },
            params={**named.params, **design, **self._params},
        )

    @property
    def _params(self) -> dict[str, Any]:
        symbols = self.named.symbols_in(self.slots.adata, self.gene_symbols)
        return {"rescale": self.rescale, "layer": self.layer, "gene_symbols": symbols}

    @cached_property
    def _every_gene(self) -> Matrix:
        return read_matrix(self.slots.adata, self.layer)

    @cached_property
    def _reading(self) -> tuple[Matrix, Bools]:
        """A reference gene with a gap counts as not measured; any other is an error."""
        columns, model = self.named.locate(self.slots.adata, self.gene_symbols), self.named.model
        measured = columns != MISSING
        values = self._every_gene.select(columns=columns[measured])
        if not measured.any():
            return values, measured
        values = Matrix.of(values.load())
        needed = measured[: model.n_panel if isinstance(model, PanelModel) else None].sum()
        squares = scan(values).squares
        finite = np.isfinite(squares[0])
        if not finite[:needed].all():
            raise InputError(
                "There are NaN or infinite values in genes that the model needs: "
                f"{listing(self.named.genes[measured][:needed][~finite[:needed]])}.",
                "Fill them in, or drop those samples or those genes.",
            )
        measured[measured.copy()] = finite
        return values.select(columns=finite), measured

    def _refuse_counts(self) -> None:
        n, whole = self._every_gene.shape[0], self.named.record["model"].get("whole_numbers")
        if self.check_counts and n > 1 and not whole:
            head = self._every_gene.select(np.arange(min(n, _ROWS_JUDGED)))
            refuse_counts(head, scan(head), self.layer)

    def _report_missing(self, found: str, measured: Bools, *, hopeless: bool) -> None:
        if measured.all():
            return
        found = f"{found}: {listing(self.named.genes[: len(measured)][~measured], 50)}."
        again = either(
            "train again with mask_var=trained.var_names.isin(adata.var_names)",
            "train again on the genes that both files have",
        )
        if hopeless:
            raise InputError(
                f"{found} The new genes are named like {listing(self.slots.adata.var_names[:3])}.",
                f"If an annotation has their other names, pass it as {arg('gene_symbols')}.",
                f"Otherwise {again}.",
            )
        warn(f"{found} Going on without them.", f"To do better, {again}.")

    def _report_empty(self, empty: Bools) -> None:
        if empty.any():
            warn(
                f"{empty.sum():,} of {len(empty):,} samples are empty, or nearly so, and get no "
                f"result: {listing(self.slots.adata.obs_names[empty])}.",
                "Where only the panel is measured, a cell with none of its genes is empty."
                if self._every_gene.shape[1] <= len(self.measured)
                else "",
            )


def read_derived(
    adata: AnnData, key: str | None, suffix: str, tool: str
) -> tuple[str, Mapping[str, Any]]:
    """Return the prefix and the record ``{prefix}_{suffix}``. `key` may be either's name."""
    if key is None:
        found = find_key(adata, None, tool)
        key = found if found in adata.uns else "ensemble_rfe"
    if f"{key}_{suffix}" in adata.uns or not key.endswith(f"_{suffix}"):
        key = f"{key}_{suffix}"
    return key.removesuffix(f"_{suffix}"), read_result(adata, key, tool)
