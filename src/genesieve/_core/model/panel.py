"""The model of a panel: which rule suits a new cohort, and what it says of each sample."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from genesieve._core.design import Outcome
from genesieve._core.matrix import Block, Matrix, dense_pieces
from genesieve._core.model import scale
from genesieve._core.model.rules import PairwiseRule, Rule, SampleRule, ValueRule
from genesieve._core.types import Bools, Floats, Ints
from genesieve._messages import InputError, warn

NO_CALL = -1


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a model says of some rows. Those that get no call are NaN."""

    scores: Floats
    """Rows x classes: the smallest log-odds against any other class. Otherwise one column."""
    confidence: Floats
    """The correlation of the row's genes with those of the class that it is nearest to."""
    rule: str
    """The name of the rule that was applied."""
    handicaps: Floats | float = 0.0
    """What each class's score must exceed, where the call is not simply the likeliest class."""

    @property
    def calls(self) -> Ints:
        """The class of each row, or `NO_CALL`."""
        best = (self.scores - self.handicaps).argmax(axis=1)
        return np.where(np.isnan(self.scores[:, 0]), NO_CALL, best)


@dataclass(frozen=True, eq=False)
class PanelModel:
    """The rules that can read a panel. Only those that worked in training are kept."""

    outcome: Outcome
    intercepts: Floats
    """Added to the logits: the classes' log prior odds, or 0 and the mean of the number."""
    undetected: float
    """The mean `floor_share` of the panel in training: high for cells, 0 for bulk."""
    unevenness: float
    """That of the genes' levels in training; see `scale.unevenness`. 0 if they were centred."""
    with_references: SampleRule | None = None
    alone: SampleRule | None = None
    as_given: ValueRule | None = None
    """For values on the training scale, where ranks do not serve."""
    rescaled: ValueRule | None = None
    """For a cohort that is standardised on its own."""
    columns: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    """The places of its genes in the training matrix, panel and then references. Not stored."""

    @property
    def usual_rule(self) -> Rule:
        """The rule for samples like those of training, with every gene."""
        rule = self.with_references or self.as_given or self.alone
        assert rule is not None
        return rule

    @property
    def n_panel(self) -> int:
        """How many of the genes are the panel."""
        return self.usual_rule.means.shape[1]

    @property
    def n_genes(self) -> int:
        """How many genes it reads, references included."""
        return len(self.with_references.baseline) if self.with_references else self.n_panel

    @property
    def calibrated(self) -> bool:
        """Whether its scores are log-odds."""
        return self.outcome == "classes" and not isinstance(self.usual_rule, PairwiseRule)

    def gene_weights(self, towards: Ints | int) -> Floats:
        """Return each panel gene's weight for a class against the mean of the others.

        For a number or a risk, class 1 is the score.
        """
        weights = self.usual_rule.weights
        own = weights[towards, np.arange(self.n_panel)]
        return own * len(weights) / (len(weights) - 1)

    def share_lost(self, measured: Bools) -> float:
        """Return the share of the squared weights, in the average class, on missing genes."""
        squares = self.usual_rule.weights**2
        lost = squares[:, ~measured[: self.n_panel]].sum(axis=1)
        return float(np.mean(lost / (squares.sum(axis=1) + 1e-300)))

    def scores(self, block: Block) -> Floats:
        """Score rows like those of training, which have all of `columns`, without any check."""
        rule, every = self.usual_rule, np.ones(self.n_genes, dtype=bool)
        logits = [rule.logits(rule.read(piece, every), every) for piece in dense_pieces(block)]
        return self._scores(np.vstack(logits))

    def predict(
        self, every_gene: Matrix, values: Matrix, measured: Bools, *, rescale: bool
    ) -> Prediction:
        """Score the `values` of the `measured` genes, or say why they cannot be trusted.

        Where a `SampleRule` serves, the other rows can stop it but never change a row's scores.
        Call it inside `parallel.session`.
        """
        empty = scale.empty_rows(every_gene, values, self.undetected)
        values = values.select(~empty)
        sample, references = scale.sample(values), measured[self.n_panel :]
        referenced = self.with_references if 2 * references.sum() >= len(references) else None
        name = "rescaled" if rescale else self._choose_rule(sample, measured, referenced)
        rule = self._rescaled(values, measured) if rescale else getattr(self, name)
        parts = values.map_blocks(partial(self._predict_block, rule, measured), "Predicting")
        found = [np.concatenate(each) for each in zip(*parts, strict=True)]
        if referenced and self.outcome == "classes":
            check = scale.check_mix if rescale else scale.check_variety
            check(referenced, sample, measured, found[0].argmax(axis=1))
        elif referenced and not rescale:
            scale.check_offset(referenced, sample, measured)
        scores = np.full((len(empty), found[0].shape[1]), np.nan)
        confidence = np.full(len(empty), np.nan)
        scores[~empty], confidence[~empty] = found
        return Prediction(scores, confidence, name)

    def _choose_rule(self, values: Floats, measured: Bools, referenced: SampleRule | None) -> str:
        scale.check_levels(values, self.unevenness, self.undetected)
        if (ranked := referenced or self.alone) and self.unevenness > scale.LEVEL:
            scale.check_order(ranked, values, measured)
        if referenced:
            scale.check_logs(referenced, values, measured)
            return "with_references"
        lacking = "Most of the model's reference genes are missing" if self.with_references else ""
        evidence = scale.other_scale(self.as_given, values, measured) if self.as_given else ""
        if self.as_given and not evidence:
            if lacking:
                warn(
                    f"{lacking}, so the panel's values are taken to be on the training scale. "
                    "They seem so, but a small shift cannot be told from a difference in outcome.",
                    "Measure the reference genes too, or normalise exactly as in training.",
                )
            return "as_given"
        if self.alone:
            if lacking:
                warn(
                    f"{lacking}, so the panel's genes are ranked alone, which tells less.",
                    "Measure the reference genes too.",
                    scale.RESCALE,
                )
            return "alone"
        cause = f"new cohort is on another scale: {evidence}" if evidence else "panel needs them"
        raise InputError(
            f"{lacking}, and the {cause}." if lacking else f"The {cause}.",
            "Measure the reference genes too." if lacking else "Normalise it as in training.",
            scale.RESCALE,
        )

    def _predict_block(
        self, rule: Rule, measured: Bools, block: Block, _: slice
    ) -> tuple[Floats, Floats]:
        scores, confidence, typical = [], [], _unit(rule.typical(measured))
        for piece in dense_pieces(block):
            profiles = rule.read(piece, measured)
            logits = rule.logits(profiles, measured)
            if isinstance(rule, SampleRule) and self.outcome == "classes":
                logits /= rule.doubt(profiles, measured)[:, None]
            nearest = (logits + self.intercepts * (self.outcome == "classes")).argmax(axis=1)
            scores.append(self._scores(logits))
            confidence.append(np.einsum("ij,ij->i", _unit(profiles), typical[nearest]))
        return np.vstack(scores), np.concatenate(confidence)

    def _scores(self, logits: Floats) -> Floats:
        logits = logits + self.intercepts
        if self.outcome != "classes":
            return np.diff(logits, axis=1)
        if not self.calibrated:
            return logits
        second, best = np.partition(logits, -2, axis=1)[:, -2:].T[:, :, None]
        return logits - np.where(logits == best, second, best)

    def _rescaled(self, values: Matrix, measured: Bools) -> ValueRule:
        """Return the rule with the cohort's own means and standard deviations."""
        assert self.rescaled is not None
        own = measured[: self.n_panel]
        centre, spread = np.zeros(len(own)), np.ones(len(own))
        centre[own], spread[own] = scale.own_scale(values.select(columns=np.arange(own.sum())))
        return replace(self.rescaled, centre=centre, spread=spread)


def probabilities(scores: Floats) -> Floats:
    """Turn the scores of a `Prediction` of classes into probabilities."""
    odds = np.exp(np.minimum(scores, 0))  # against the best class
    return odds / odds.sum(axis=1, keepdims=True)


def _unit(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=1, keepdims=True)
    length = np.linalg.norm(centred, axis=1, keepdims=True)
    return centred / np.where(length > 1e-9, length, np.inf)
