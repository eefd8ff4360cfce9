"""Train the model of a panel: choose its reference genes and its rules, and calibrate them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from genesieve._core import parallel
from genesieve._core.design import Design, grouped
from genesieve._core.matrix import Matrix, cross, scan
from genesieve._core.model import scale
from genesieve._core.model.discriminant import Regression, standardisation
from genesieve._core.model.panel import PanelModel
from genesieve._core.model.ranks import floor_share
from genesieve._core.model.rules import Rule
from genesieve._core.resampling import thin
from genesieve._core.types import Bools, Floats, Ints

N_REFERENCES = 20
_FEWEST_REFERENCES = 8
_ROWS, _FEWEST_ROWS = 5000, 100  # in all, and of each class: more barely move a linear model
_FOLDS, _ENOUGH_HELD_OUT = 5, 1000
_AS_GOOD, _OF_USE = 0.9, 0.4  # shares of another rule's skill
_FLATTEST = 1e-3  # calibration may leave a score without confidence, but never reverses it


def fit_panel(
    matrix: Matrix,
    design: Design,
    genes: Ints,
    *,
    rng: np.random.Generator,
    groups: Ints | None = None,
    balanced: bool = True,
    for_assay: bool = False,
) -> PanelModel:
    """Train and calibrate the model of the columns `genes`; `Trainer` explains the arguments."""
    return Trainer(matrix, design, rng, balanced=balanced, for_assay=for_assay).fit(genes, groups)


class Trainer:
    """What the models of any panels from one training set share. Use it inside `parallel.session`.

    `matrix` has the training rows and every gene that could be chosen, not adjusted. Unless they
    are `balanced`, classes are expected as often as in training. A panel `for_assay` is all that
    will be measured: it gets no references, and no other gene is read.
    """

    def __init__(
        self,
        matrix: Matrix,
        design: Design,
        rng: np.random.Generator,
        *,
        balanced: bool = True,
        for_assay: bool = False,
    ) -> None:
        rows = thin(
            design, np.arange(len(design)), max(_FEWEST_ROWS, _ROWS // design.n_classes), rng
        )
        self._matrix = matrix.stored.select(rows)
        if not (for_assay or matrix.in_memory):
            self._matrix = Matrix.of(self._matrix.load())
        self._regression = Regression.of(design.select(rows) if len(rows) < len(design) else design)
        self._rng, self._for_assay = rng, for_assay
        self._log_priors = np.zeros(max(design.n_classes, 2))
        if design.values is None and not balanced:
            self._log_priors = np.log(design.counts / design.counts.mean())

    def fit(self, genes: Ints, groups: Ints | None = None, *, complete: bool = True) -> PanelModel:
        """Train on `genes`, none of whose weights will speak against its class in `groups`.

        By default that is the class in which the gene is highest; for a number or a risk, 1 if the
        gene rises with it. Unless `complete`, the model is good for `scores` only, and these are
        not calibrated.
        """
        columns, k = np.append(genes, self._references(genes)), len(genes)
        values, design = self._read(columns), self._regression.design
        undetected = (
            float(floor_share(values[:, :k]).mean()) if k > 1 else float(np.mean(values[:, 0] == 0))
        )
        lesson = _Lesson(self._regression, values, k, groups, undetected > scale.SPARSE)
        centred = complete and scale.is_centred(values)
        rules = lesson.useful_rules(centred=centred, complete=complete)
        columns = columns if "with_references" in rules else columns[:k]
        unevenness = 0.0 if centred else self._unevenness(values)
        model = PanelModel(
            design.outcome, self._log_priors, undetected, unevenness, columns=columns
        )
        if not complete:
            return replace(model, **rules)
        rules["rescaled"] = lesson.rule("rescaled")
        if design.outcome == "survival":
            factors = {
                name: 1 / (np.diff(lesson.logits(r)).std() or 1) for name, r in rules.items()
            }
        else:
            factors = self._calibration(lesson, list(rules))
        if design.outcome == "number":
            model = replace(
                model, intercepts=np.array([0, self._regression.shares @ design.values])
            )
        return replace(
            model,
            **{name: replace(r, weights=r.weights * factors[name]) for name, r in rules.items()},
        )

    def _read(self, columns: Ints) -> Floats:
        return self._matrix.select(columns=columns).to_dense()

    def _unevenness(self, values: Floats) -> float:
        if self._for_assay:
            return max(scale.unevenness(values.mean(axis=0), values.std(axis=0)), 1e-9)
        return max(self._survey.unevenness, 1e-9)

    @cached_property
    def _survey(self) -> "_Survey":
        return _Survey.of(self._matrix, self._regression)

    def _references(self, genes: Ints) -> Ints:
        if self._for_assay or self._matrix.shape[1] - len(genes) < _FEWEST_REFERENCES:
            return genes[:0]
        return self._survey.references(genes)

    def _calibration(self, lesson: "_Lesson", names: list[str]) -> dict[str, float]:
        """Find the factor that makes each rule's logits right on held-out donors.

        A panel flatters the rows that chose it. So each fold chooses its own, by effect sizes.
        """
        design, tested = self._regression.design, []
        found: dict[str, list[Floats]] = {name: [] for name in names}
        for held_out in parallel.steps(_folds(design, self._rng)):
            regression, values = Regression.of(design.select(~held_out)), lesson.values
            if not self._for_assay:
                effects = cross(self._matrix.select(~held_out), _contrasts(regression).T)
                genes = _strongest(self._survey.standardised(effects), lesson.n_panel)
                values = self._read(np.append(genes, self._references(genes)))
            fold = replace(lesson, regression=regression, values=values[~held_out], groups=None)
            for name in names:
                new = values[held_out]
                if name == "rescaled":
                    new = _like_training(values, design, held_out)
                found[name].append(fold.logits(fold.rule(name), new))
            tested.append(np.flatnonzero(held_out))
        if not tested:
            return {
                name: _temperature(lesson.logits(lesson.rule(name)), design.classes)
                for name in names
            }
        rows = np.concatenate(tested)
        if design.values is None:
            return {
                name: _temperature(np.vstack(found[name]), design.classes[rows]) for name in names
            }
        return {
            name: _slope(np.diff(np.vstack(found[name]))[:, 0], design.response[rows])
            for name in names
        }


@dataclass(frozen=True, eq=False)
class _Lesson:
    """The training values of a panel, and then of its references."""

    regression: Regression
    values: Floats
    n_panel: int
    groups: Ints | None
    sparse: bool

    def rule(self, name: str) -> Rule:
        """Fit the rule that has this name in `PanelModel`."""
        fit, k = self.regression, self.n_panel
        panel = self.values[:, :k]
        groups = (fit.averaging @ panel).argmax(axis=0) if self.groups is None else self.groups
        if name == "with_references":
            return fit.rank_rule(self.values, k, groups)
        if name == "alone":  # among genes that all rise, the weakest falls in rank
            return fit.rank_rule(panel, k, groups if self.sparse else None)
        return fit.value_rule(panel, groups, by_batch=name == "rescaled")

    def logits(self, rule: Rule, values: Floats | None = None) -> Floats:
        """Apply a rule, by default to the training rows."""
        values = self.values if values is None else values
        return rule.apply(values, np.ones(values.shape[1], dtype=bool)).logits

    def useful_rules(self, *, centred: bool, complete: bool) -> dict[str, Rule]:
        """Fit the rules for samples that are scored alone, and keep those that earn their place.

        Ranks go before values, which are safe only on the training scale. In cells the undetected
        genes are a reference of their own, and a change of scale is hard to see.
        """
        if centred:  # the order of a sample's genes then depends on its cohort
            return {"as_given": self.rule("as_given")}
        rules, skill = {}, {"with_references": 0.0}
        for name in ("with_references", "alone", "as_given")[
            self.values.shape[1] == self.n_panel :
        ]:
            rules[name] = self.rule(name)
            skill[name] = max(self._skill(rules[name]), 0)
            if self.sparse and skill.get("alone", 0) >= max(
                _OF_USE, _AS_GOOD * skill["with_references"]
            ):
                return {"alone": rules["alone"]}
            if skill["with_references"] >= _OF_USE and not (complete or self.sparse):
                return rules
        best, given = max(skill.values()), skill["as_given"]
        kept = {name: rule for name, rule in rules.items() if skill[name] >= _OF_USE * best}
        needless = "alone" in kept and (self.sparse or skill["alone"] >= _AS_GOOD * given)
        no_one_scale = self.regression.design.n_batches > 1 and given < _AS_GOOD * best
        if needless or no_one_scale:
            kept.pop("as_given", None)
        return kept

    def _skill(self, rule: Rule) -> float:
        """Rate a rule on the training rows, from 0 for chance to 1."""
        logits, design = self.logits(rule), self.regression.design
        if design.values is not None:
            scores, response = np.diff(logits)[:, 0], design.response
            scores -= scores.mean()
            return float(
                scores @ response / (np.linalg.norm(scores) * np.linalg.norm(response) + 1e-300)
            )
        right = softmax(logits, axis=1)[np.arange(len(design)), design.classes]
        chance = 1 / design.n_classes
        return float(np.mean(np.bincount(design.classes, right) / design.counts) - chance) / (
            1 - chance
        )


@dataclass(frozen=True, eq=False)
class _Survey:
    """The level and the spread of every gene within batches, and how well it would do as a reference."""

    level: Floats
    spread: Floats
    unrest: Floats
    """The sum of its ranks by its spread, its effect, and its change of place between batches."""

    @classmethod
    def of(cls, matrix: Matrix, regression: Regression) -> "_Survey":
        """Make two passes over the training rows."""
        moments = scan(matrix, regression.design.batches)
        shares = np.sqrt(moments.counts) / np.sqrt(moments.counts).sum()
        spread = shares @ np.sqrt(moments.squares / moments.counts[:, None])
        survey = cls(shares @ moments.means, spread, spread)
        effects = survey.standardised(cross(matrix, _contrasts(regression).T))
        unrest = _places(spread) + _places(np.abs(effects).max(axis=0))
        if len(shares) > 1:
            unrest += _places(_places(moments.means).std(axis=0))
        return replace(survey, unrest=np.where(moments.varies, unrest, 3.0 * len(spread)))

    @cached_property
    def unevenness(self) -> float:
        """See `scale.unevenness`."""
        return scale.unevenness(self.level, self.spread)

    @cached_property
    def _by_level(self) -> Ints:
        return np.argsort(self.level, kind="stable")

    def standardised(self, effects: Floats) -> Floats:
        """Divide by the spread plus its median, rounding so that storage cannot break a tie."""
        return (effects / (self.spread + np.median(self.spread) + 1e-300)).round(9)

    def references(self, genes: Ints) -> Ints:
        """Choose quiet genes at the levels that the panel's values take, where ranks tell most."""
        order, unrest = self._by_level, self.unrest.copy()
        count, unrest[genes] = min(N_REFERENCES, len(order) - len(genes)), np.inf
        taken = (
            self.level[genes] + np.linspace(-1.5, 1.5, N_REFERENCES)[:, None] * self.spread[genes]
        )
        targets = np.sort(taken, axis=None)[
            ((np.arange(count) + 0.5) / count * taken.size).astype(int)
        ]
        unrest, chosen = unrest[order], []
        for place in self.level[order].searchsorted(targets):
            reach = max(len(order) // (2 * N_REFERENCES), 2)
            while np.isinf((near := unrest[max(place - reach, 0) : place + reach]).min()):
                reach *= 2
            chosen.append(max(place - reach, 0) + near.argmin())
            unrest[chosen[-1]] = np.inf
        return order[chosen]


def _places(values: Floats) -> Floats:
    return values.argsort(kind="stable").argsort().astype(float)


def _contrasts(regression: Regression) -> Floats:
    """Return the rows' weights in each class's difference from the mean; of two, the second's."""
    differences = regression.averaging - regression.averaging.mean(axis=0)
    return differences[1:] if len(differences) == 2 else differences


def _strongest(effects: Floats, count: int) -> Ints:
    """Let the classes take turns to pick the gene with their largest effect."""
    strength = np.abs(effects) if len(effects) == 1 else effects
    best = np.argpartition(-strength, count - 1, axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(strength, best, axis=1), axis=1, kind="stable")
    picks = np.take_along_axis(best, order, axis=1).T.ravel()
    return picks[np.sort(np.unique(picks, return_index=True)[1])[:count]]


def _folds(design: Design, rng: np.random.Generator) -> Iterator[Bools]:
    """Mark the rows to hold out: whole batches if there are three or more, or else donors.

    A class that would be lost to training stays in it.
    """
    units = design.batches if design.batches is not None and design.n_batches > 2 else design.units
    label = np.zeros(units.max() + 1)
    label[units] = design.classes if design.values is None else design.values
    fold = np.empty(len(label), dtype=np.intp)
    fold[np.lexsort((rng.random(len(label)), label))] = np.arange(len(label)) % _FOLDS
    so_far = 0
    for number in range(_FOLDS):
        held_out = fold[units] == number
        left = np.bincount(design.classes[~held_out], minlength=design.n_classes)
        held_out &= left[design.classes] >= 2
        if held_out.any() and (so_far < _ENOUGH_HELD_OUT or len(label) < _ENOUGH_HELD_OUT):
            so_far += held_out.sum()
            yield held_out


def _like_training(values: Floats, design: Design, held_out: Bools) -> Floats:
    """Return the held-out rows as they would be after their batches were standardised."""
    new, batches = (
        values.copy(),
        np.zeros(len(design), int) if design.batches is None else design.batches,
    )
    centre, spread = standardisation(values[~held_out])
    for rows in grouped(batches):
        own_centre, own_spread = standardisation(values[rows])
        new[rows] = centre + spread * (values[rows] - own_centre) / own_spread
    return new[held_out]


def _temperature(logits: Floats, classes: Ints) -> float:
    """Find the factor that maximises the likelihood of `classes`, each of which counts alike.

    As in Platt's scaling, the labels are doubted a little, by half an error in all, so that a few
    rows without an error do not make for certainty.
    """
    sizes, logits = np.bincount(classes)[classes], logits - logits.max(axis=1, keepdims=True)
    own, doubt = logits[np.arange(len(classes)), classes], 1 / (2 * len(classes))
    rival = np.partition(logits, -2, axis=1)[:, -2] * (own == 0)
    target = (1 - doubt) * own + doubt * rival
    # The log-likelihood is concave, so its slope falls: bisect on the log of the factor.
    unit = -1 / (logits.mean() - 1e-300)
    low, high = np.log(_FLATTEST * min(unit, 1)), np.log(1e3 * unit)
    for _ in range(16):
        middle = (low + high) / 2
        odds = np.exp(np.exp(middle) * logits)
        expected = (odds * logits).sum(axis=1) / odds.sum(axis=1)
        low, high = (middle, high) if ((target - expected) / sizes).sum() > 0 else (low, middle)
    return float(np.exp(low))


def _slope(scores: Floats, response: Floats) -> float:
    """Regress the centred `response` on `scores` through the origin."""
    square = scores @ scores + 1e-300
    return float(max(scores @ response / square, _FLATTEST * np.sqrt(response @ response / square)))
