"""Choose panels on one part of the samples, and test them on the other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from genesieve._core import parallel
from genesieve._core.classifier import (
    ROWS_PER_CLASS,
    Classifier,
    area_under_curve,
    balanced_rate,
)
from genesieve._core.design import Design
from genesieve._core.matrix import Block, Matrix, scan
from genesieve._core.resampling import shuffled, splits, thin
from genesieve._core.rfe.ensemble import Problem
from genesieve._core.rfe.settings import Settings, z_scores
from genesieve._core.stability.selectors import EnsembleSelector, Selector, Training
from genesieve._core.types import Floats, Ints

Kind: TypeAlias = Literal["subsample", "shuffled", "halves"]


@dataclass(frozen=True)
class Trial:
    """A recipe for one split. Controls come in pairs, whose two `part`s share a `seed`."""

    kind: Kind
    seed: int
    part: int = 0


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one trial gave, by selector. A selector's panels of all sizes lie end to end."""

    panels: dict[str, Ints]
    accuracy: dict[str, Floats]
    """Sizes x (BCR, AUC). Halves are not tested."""
    growth: dict[str, Ints]
    """For ensembles, the panels after each of `Experiment.member_counts`."""
    test_share: float
    converged: bool


@dataclass(frozen=True, eq=False)
class Experiment:
    """What all trials need. It is read by every thread, or sent once to a cluster."""

    block: Block
    design: Design
    reference: int | None
    selectors: Mapping[str, Selector]
    settings: Settings
    sizes: tuple[int, ...]
    train_size: float

    @property
    def member_counts(self) -> list[int]:
        """The ensemble sizes at which stability is measured."""
        total = self.settings.n_bootstraps
        steps = (first * 10**power for power in range(6) for first in (1, 2, 5))
        return [*(count for count in steps if count < total), total]

    def run(self, trial: Trial) -> Outcome:
        """Split, select and test. Nothing is learnt from a row outside `train`."""
        design, train, test, rng = self._split(trial)
        training = self._training(design, train, int(rng.integers(2**31)))
        columns = training.problem.matrix.columns
        taught = thin(design, train, ROWS_PER_CLASS, rng)
        panels, accuracy, growth = {}, {}, {}
        for name, selector in parallel.steps(self.selectors.items()):
            chosen = selector(training)
            panels[name] = columns[np.concatenate(chosen)]
            if trial.kind != "halves":
                accuracy[name] = self._test(training, chosen, design.classes, taught, test)
            if trial.kind == "subsample" and isinstance(selector, EnsembleSelector):
                early = [np.concatenate(selector(training, n)) for n in self.member_counts]
                growth[name] = columns[np.array(early)]
        converged = all(members.converged for members in training.ensembles.values())
        share = len(np.unique(design.units[test])) / design.n_donors
        return Outcome(panels, accuracy, growth, share, converged)

    def _split(self, trial: Trial) -> tuple[Design, Ints, Ints, np.random.Generator]:
        of_pair = np.random.default_rng([trial.seed, 2])
        own = np.random.default_rng([trial.seed, trial.part])
        if trial.kind == "halves":
            halves = next(splits(self.design, 0.5, of_pair, both_complete=True))
            return self.design, halves[trial.part], halves[1 - trial.part], own
        design = shuffled(self.design, of_pair) if trial.kind == "shuffled" else self.design
        return design, *next(splits(design, self.train_size, own)), own

    def _training(self, design: Design, rows: Ints, seed: int) -> Training:
        values, own = Matrix.of(self.block).select(rows), design.select(rows)
        moments = scan(values, own.classes)
        varies = moments.varies
        if varies.sum() < self.sizes[-1]:
            raise ValueError(
                f"sizes asks for {self.sizes[-1]:,} genes, but only {varies.sum():,} vary within "
                "one of the subsamples. Lower sizes."
            )
        problem = Problem(values.select(None, varies), moments.select(varies), own, self.reference)
        return Training(problem, values, self.settings, self.sizes, seed)

    def _test(
        self, training: Training, panels: list[Ints], classes: Ints, train: Ints, test: Ints
    ) -> Floats:
        genes = np.unique(np.concatenate(panels))
        values = self.block[:, training.problem.matrix.columns[genes]]
        seen, unseen, scaling = values[train], values[test], z_scores(training.problem.moments)
        results = []
        for panel in panels:
            own = genes.searchsorted(panel)
            model = Classifier.fit(seen[:, own], classes[train], scaling.select(panel))
            scores = model.scores(unseen[:, own])
            results.append([f(classes[test], scores) for f in (balanced_rate, area_under_curve)])
        return np.array(results)
