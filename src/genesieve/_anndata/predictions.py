"""Apply a model to the values of an AnnData, and lay out what it says."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve._anndata.expression import read_matrix, refuse_counts, require_finite
from genesieve._anndata.models import NamedModel
from genesieve._anndata.slots import Slots, find_key, read_result
from genesieve._core.matrix import Matrix, scan
from genesieve._core.model import PanelModel, Prediction, ScoreModel
from genesieve._core.types import Bools, Floats
from genesieve._gene_names import MISSING
from genesieve._messages import InputError, arg, either, listing, warn

_MOST_LOST = 0.5


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model and a place for its results. Creating it checks that they can be written."""

    named: NamedModel
    slots: Slots
    prefix: str
    layer: str | None
    gene_symbols: str | None
    rescale: bool
    check_counts: bool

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
    ) -> "Predictor":
        """Take the arguments of `tl.predict`."""
        tool = named.record["tool"]
        prefix = key_added or ("abundance" if named.key == tool == "markerpen" else named.key)
        if isinstance(named.model, PanelModel):
            obs, obsm = [f"{prefix}_predicted", f"{prefix}_confidence"], [f"{prefix}_scores"]
            slots = Slots(adata, obs[0], "predict", copy, obs=obs, obsm=obsm)
        elif tool == "gene_modules":
            slots = Slots(adata, prefix, tool, copy, obsm=[f"X_{prefix}"])
        else:
            slots = Slots(adata, prefix, "abundance", copy, obsm=[prefix])
        if slots.tool != "predict" and prefix in adata.uns and "scored_by" not in adata.uns[prefix]:
            raise InputError(
                f"The new data have a result of their own under {prefix!r}, which would be lost.",
                f"Choose another {arg('key_added')}.",
            )
        return cls(
            named,
            slots,
            prefix,
            named.layer_in(adata, layer),
            gene_symbols,
            bool(rescale),
            check_counts,
        )

    def classify(self) -> tuple[Prediction, Bools]:
        """Apply the model of a panel; also mark its genes that were measured."""
        model = self.named.model
        assert isinstance(model, PanelModel)
        every_gene, values, measured = self._read(model.n_panel)
        lost, panel = model.share_lost(measured), measured[: model.n_panel]
        found = f"{np.sum(~panel)} of the panel's {len(panel)} genes are missing, with {lost:.0%} of its weight"
        self._report_missing(found, panel, hopeless=lost > _MOST_LOST or not panel.any())
        try:
            prediction = model.predict(every_gene, values, measured, rescale=self.rescale)
        except InputError:
            if not (model.with_references or model.alone):
                self._refuse_counts(every_gene)
            raise
        if prediction.rule in ("as_given", "rescaled"):
            self._refuse_counts(every_gene)
        self._report_empty(np.isnan(prediction.confidence))
        return prediction, measured

    def score(self) -> tuple[Floats, Bools]:
        """Apply the model of modules or markers; also mark its genes that were measured."""
        model, names = self.named.model, self.named.labels
        assert isinstance(model, ScoreModel)
        if not len(names):
            raise InputError(f"The result {self.named.key!r} has no scores to apply.")
        every_gene, values, measured = self._read(0)
        shares = model.shares_lost(measured)
        lost = shares > _MOST_LOST
        if lost.any() or shares.max() > 0.1:
            found = f"{np.sum(~measured):,} of the model's {len(measured):,} genes are missing"
            found += f", so that {listing(names[lost])} cannot be scored" if lost.any() else ""
            self._report_missing(found, measured, hopeless=bool(lost.all()))
        self._refuse_counts(every_gene)
        scores = model.predict(every_gene, values, measured, rescale=self.rescale)
        self._report_empty(np.isnan(scores[:, 0]))
        return np.where(lost, np.nan, scores), measured

    def write_calls(
        self, prediction: Prediction, measured: Bools, derived_from: str, **more: Mapping[str, Any]
    ) -> AnnData | None:
        """Store what `classify` gave, with `more` fields of the record."""
        named, model, prefix = self.named, self.named.model, self.prefix
        assert isinstance(model, PanelModel)
        predicted: Any = prediction.scores[:, 0]
        if model.outcome == "classes":
            predicted = pd.Categorical.from_codes(prediction.calls, named.labels.tolist())
        record = {
            "outcome": model.outcome,
            "classes": named.labels,
            "positive": named.record["model"]["positive"],
            "calibrated": model.calibrated,
            "rule": prediction.rule,
            "missing": named.genes[: model.n_panel][~measured[: model.n_panel]],
        }
        return self.slots.write(
            obs={f"{prefix}_predicted": predicted, f"{prefix}_confidence": prediction.confidence},
            obsm={f"{prefix}_scores": prediction.scores},
            uns=record | more,
            params=self._params(),
            derived_from=derived_from,
        )

    def write_scores(self, scores: Floats, measured: Bools) -> AnnData | None:
        """Store what `score` gave, as the tool that made the model would have."""
        named, adata = self.named, self.slots.adata
        table: Any = scores
        if self.slots.tool == "abundance":
            table = pd.DataFrame(scores, index=adata.obs_names, columns=named.labels.tolist())
        design = dict.fromkeys(["sample_key", "batch_key", "covariates"])
        return self.slots.write(
            obsm=dict.fromkeys(self.slots.obsm, table),
            uns={**named.record, "scored_by": named.key, "missing": named.genes[~measured]},
            params={**named.params, **design, **self._params(), "key": named.params.get("key")},
        )

    def _params(self) -> dict[str, Any]:
        return {
            "key": self.named.key,
            "rescale": self.rescale,
            "layer": self.layer,
            "gene_symbols": self.gene_symbols,
        }

    def _read(self, n_panel: int) -> tuple[Matrix, Matrix, Bools]:
        """Return all values, those of the model's genes in memory, and which of these there are.

        Past the first `n_panel` genes, if there are any, one with a gap counts as not measured.
        """
        adata = self.slots.adata
        columns, every_gene = (
            self.named.locate(adata, self.gene_symbols),
            read_matrix(adata, self.layer),
        )
        measured = columns != MISSING
        if not measured.any():
            return every_gene, every_gene, measured
        values = Matrix.of(every_gene.select(columns=columns[measured]).load())
        squares, needed = scan(values).squares, measured[: n_panel or None].sum()
        require_finite(squares[:, :needed], self.named.genes[measured][:needed])
        measured[measured] = finite = np.isfinite(squares[0])
        return every_gene, values.select(columns=finite), measured

    def _refuse_counts(self, every_gene: Matrix) -> None:
        if (
            self.check_counts
            and every_gene.shape[0] > 1
            and not self.named.record["model"].get("whole_numbers")
        ):
            head = every_gene.select(np.arange(min(every_gene.shape[0], 4096)))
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
                f"If they have other names in a column of annotations, pass it as {arg('gene_symbols')}.",
                f"Otherwise {again}.",
            )
        warn(f"{found} Going on without them.", f"To do better, {again}.")

    def _report_empty(self, empty: Bools) -> None:
        if empty.any():
            warn(
                f"{empty.sum():,} of {len(empty):,} samples are empty, or nearly so, and get no "
                f"result: {listing(self.slots.adata.obs_names[empty])}."
            )


def read_prediction(adata: AnnData, key: str | None) -> tuple[str, Mapping[str, Any]]:
    """Return the prefix of a prediction's slots and its record. `key` may be either's name."""
    key = find_key(adata, key, "predict")
    if f"{key}_predicted" in adata.uns or not key.endswith("_predicted"):
        key = f"{key}_predicted"
    return key.removesuffix("_predicted"), read_result(adata, key, "predict")
