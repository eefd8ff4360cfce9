import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genesieve._core import resampling
from genesieve._core.design import Design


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
    train, test = resampling.split(cohort, share, rng)
    assert sorted([*train, *test]) == list(range(len(cohort.classes)))
    assert len(test) > 0
    assert not set(cohort.donors[train]) & set(cohort.donors[test])
    assert set(cohort.classes[train]) == {0, 1, 2}


@given(cohorts())
def test_both_halves_have_every_class(drawn):
    cohort, rng = drawn
    for half in resampling.split(cohort, 0.5, rng, both_complete=True):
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
