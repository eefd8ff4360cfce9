from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genesieve._core import resampling
from genesieve._core.design import Design

RNG = np.random.default_rng


@st.composite
def cohorts(draw):
    """Twelve donors of unequal size, whose labels are their own, mixed, or some of each."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    donors = rng.permutation(np.repeat(np.arange(12), rng.integers(6, 30, 12)))
    mixed = donors < draw(st.sampled_from([0, 5, 12]))
    return Design(np.where(mixed, rng.integers(3, size=len(donors)), donors % 3), donors), rng


@given(cohorts(), st.sampled_from([0.01, 0.5, 0.9, 0.999]))
def test_splits_keep_donors_whole(drawn, share):
    cohort, rng = drawn
    train, test = next(resampling.splits(cohort, share, rng))
    assert sorted([*train, *test]) == list(range(len(cohort.classes)))
    assert len(test) > 0
    assert not set(cohort.donors[train]) & set(cohort.donors[test])
    assert set(cohort.classes[train]) == {0, 1, 2}


@given(cohorts())
def test_both_halves_have_every_class(drawn):
    cohort, rng = drawn
    for half in next(resampling.splits(cohort, 0.5, rng, both_complete=True)):
        assert set(cohort.classes[half]) == {0, 1, 2}


@given(cohorts(), st.sampled_from([10, 1000]))
def test_bootstraps_keep_donors_whole(drawn, cap):
    cohort, rng = drawn
    for draw in resampling.bootstraps(cohort, 3, cap, rng):
        held_out = resampling.with_held_out(cohort, draw, cap, rng).held_out
        assert not set(cohort.donors[draw.rows]) & set(cohort.donors[held_out])
        totals = np.bincount(cohort.classes[draw.rows], draw.copies, minlength=3)
        assert 0 < totals.min() <= totals.max() <= cap
        if cap == 1000:
            copies = np.bincount(draw.rows, draw.copies, minlength=len(cohort.donors))
            assert all(np.ptp(copies[cohort.donors == donor]) == 0 for donor in range(12))


@given(cohorts())
def test_shuffling_keeps_the_design(drawn):
    cohort, rng = drawn
    shuffled = resampling.shuffled(cohort, rng)
    assert shuffled.donor_counts.tolist() == cohort.donor_counts.tolist()
    for donor in range(12):
        before, after = (c.classes[cohort.donors == donor] for c in (cohort, shuffled))
        assert np.ptp(after) == 0 if np.ptp(before) == 0 else sorted(after) == sorted(before)
    assert any((resampling.shuffled(cohort, rng).classes != cohort.classes).any() for _ in range(3))


def test_independent_rows_are_drawn_equally_often():
    cohort = Design(np.repeat([0, 1], [30, 7]))
    draws = resampling.bootstraps(cohort, 40, 100, np.random.default_rng(0))
    copies = np.array([np.bincount(d.rows, d.copies, minlength=37) for d in draws])
    assert (copies.sum(axis=0) == 40).all()
    assert (copies[:, 30:].sum(axis=1) == 7).all()
    assert (copies == 0).mean() == pytest.approx(np.exp(-1), abs=0.04)


def test_a_round_of_splits_tests_every_row_once_and_every_batch_evenly():
    design = Design(np.repeat([0, 1], [60, 20]), batches=np.arange(80) % 2)
    tests = [test for _, test in islice(resampling.splits(design, 0.9, RNG(0)), 20)]
    for one_round in (tests[:10], tests[10:]):
        assert sorted(np.concatenate(one_round)) == list(range(80))
    assert all(np.bincount(design.batches[test]).tolist() == [4, 4] for test in tests)
    assert len({tuple(test) for test in tests}) == 20


def test_bootstraps_keep_each_class_in_each_batch():
    cells = np.repeat([0, 1, 2, 3], [40, 4, 10, 20])
    design = Design(cells // 2, batches=cells % 2)
    for draw in resampling.bootstraps(design, 5, 33, RNG(0)):
        assert np.bincount(cells[draw.rows], draw.copies).tolist() == [30, 3, 10, 20]


def test_a_left_out_batch_shares_no_donor_with_training():
    design = Design(np.arange(48) % 2, donors=np.arange(48) // 4, batches=np.arange(48) % 3)
    found = resampling.batch_splits(design, 10, RNG(0))
    assert [set(design.batches[test]) for _, test in found] == [{0}, {1}, {2}]
    for train, test in found:
        assert not set(design.batches[train]) & set(design.batches[test])
        assert not set(design.donors[train]) & set(design.donors[test])


def test_shuffling_keeps_the_tie_to_batches_and_covariates():
    rng = RNG(0)
    age, batches = rng.normal(size=400), np.arange(400) % 2
    times = np.exp(age + 2 * batches + rng.normal(size=400))
    design = Design(0 * batches, None, batches, age[:, None], times, rng.random(400) < 0.7)
    null = resampling.shuffled(design, rng)
    for batch in (batches == 0, batches == 1):
        before, after = (
            sorted(zip(d.values[batch], d.events[batch], strict=True)) for d in (design, null)
        )
        assert before == after
    logs = np.log(np.column_stack([times, null.values]))
    assert np.corrcoef(logs.T, age)[2, :2] == pytest.approx(0.57, abs=0.08)
    assert abs(np.corrcoef(design.residuals(logs).T)[0, 1]) < 0.15
