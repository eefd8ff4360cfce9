"""Run all trials, and sum them up for each selector and panel size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from genesieve._core import parallel
from genesieve._core.design import Design
from genesieve._core.matrix import Block, Matrix
from genesieve._core.resampling import thin
from genesieve._core.stability import statistics
from genesieve._core.stability.trials import Experiment, Kind, Outcome, Trial
from genesieve._core.types import Ints

_MOST_ROWS = 5000


def load_pool(matrix: Matrix, design: Design, rng: np.random.Generator) -> tuple[Block, Design]:
    """Read the rows that the trials share. In an atlas, thin the common classes at random."""
    rows = np.arange(matrix.shape[0])
    if len(rows) > _MOST_ROWS:
        rows = thin(design, rows, max(200, _MOST_ROWS // design.n_classes), rng)
    return matrix.select(rows).load(), design.select(rows)


@dataclass(frozen=True, eq=False)
class Assessment:
    """The outcomes of an experiment, by kind of trial."""

    experiment: Experiment
    n_genes: int
    """How many genes could have been chosen."""
    outcomes: dict[Kind, list[Outcome]]

    @classmethod
    def run(
        cls, experiment: Experiment, n_genes: int, n_subsamples: int, rng: np.random.Generator
    ) -> "Assessment":
        """Run the subsamples, and up to half as many trials of each control."""
        # The more independent samples a trial has, the fewer trials it takes to settle a control.
        pairs = max(2, min(-(-n_subsamples // 4), 2000 // experiment.design.n_donors))
        seeds = iter(rng.integers(2**63, size=n_subsamples + 2 * pairs).tolist())
        trials = [Trial("subsample", next(seeds)) for _ in range(n_subsamples)]
        outcomes: dict[Kind, list[Outcome]] = {"subsample": [], "shuffled": [], "halves": []}
        for control in list(outcomes)[1:]:
            for _, seed in zip(range(pairs), seeds, strict=False):
                trials += [Trial(control, seed, 0), Trial(control, seed, 1)]
        results = parallel.resample(Experiment.run, experiment, trials, "Subsamples")
        for trial, outcome in zip(trials, results, strict=True):
            outcomes[trial.kind].append(outcome)
        return cls(experiment, n_genes, outcomes)

    @property
    def converged(self) -> bool:
        """Whether every elimination on the true labels did."""
        return all(outcome.converged for outcome in self.outcomes["subsample"])

    def panels(self, name: str, kind: Kind = "subsample") -> Ints:
        """Stack one selector's panels: a row per trial."""
        return np.array([outcome.panels[name] for outcome in self.outcomes[kind]])

    def summary(self, name: str) -> Iterator[dict[str, Any]]:
        """Describe one selector at each size."""
        sizes, donors = self.experiment.sizes, self.experiment.design.donor_counts
        share = float(np.mean([outcome.test_share for outcome in self.outcomes["subsample"]]))
        real, null = (
            np.array([outcome.accuracy[name] for outcome in self.outcomes[kind]])
            for kind in list(self.outcomes)[:2]
        )
        panels = {
            kind: statistics.by_size(self.panels(name, kind), sizes) for kind in self.outcomes
        }
        enough = statistics.smallest_as_good(real[:, :, 0], share)
        for k, size in enumerate(sizes):
            agreements = statistics.agreement(panels["subsample"][k], self.n_genes)
            yield {
                "selector": name,
                "n_genes": size,
                **_named("kuncheva", statistics.index_interval(agreements)),
                **_named("bcr", statistics.rate_interval(real[:, k, 0], share, donors)),
                **_named("auc", statistics.rate_interval(real[:, k, 1], share, donors)),
                "kuncheva_shuffled": statistics.paired_agreement(
                    panels["shuffled"][k], self.n_genes
                ),
                "kuncheva_halves": statistics.paired_agreement(panels["halves"][k], self.n_genes),
                "bcr_shuffled": null[:, k, 0].mean(),
                "recommended": k == enough,
            }

    def growth(self, name: str) -> Iterator[tuple[str, int, int, float]]:
        """Yield an ensemble's name, size, number of members and Kuncheva index; else nothing."""
        stacked = [o.growth[name] for o in self.outcomes["subsample"] if name in o.growth]
        if stacked:
            sizes = self.experiment.sizes
            for size, panels in zip(
                sizes, statistics.by_size(np.array(stacked), sizes), strict=True
            ):
                for k, count in enumerate(self.experiment.member_counts):
                    yield name, size, count, statistics.agreement(panels[:, k], self.n_genes).mean()


def _named(measure: str, interval: tuple[float, float, float]) -> dict[str, float]:
    return dict(zip((measure, f"{measure}_low", f"{measure}_high"), interval, strict=True))
