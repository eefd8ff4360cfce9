"""Which of a table's numbers are expression, judged by how they fit in with the rest.

A name is only one witness beside the values. Each matrix has a row for each name that is judged.
"""

import re
from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genesieve._core.types import Bools, Floats, Ints
from genesieve.io import _vocabulary as words
from genesieve.io._vocabulary import UNIT, key, matches

_FEWEST_GENES = 30  # to tell whether two samples resemble each other
_ODD = 0.3  # a `_distance` beyond that between samples of one study
_NAME_FORMS = (
    r"\D*",
    r"[A-Z]+",
    r"[A-Za-z][a-z]{2}.*",
    r".*[ _%(].*",
    r".*\w[ _.][A-Z]?[a-z]{3}.*",
)


class Verdict(NamedTuple):
    """What is no expression, what may be none, and what has the name of an annotation."""

    aside: Bools
    doubtful: Bools
    named: Bools


def spread(items: Any, n: int) -> Any:
    """Take at most `n` items, from all over."""
    return items[:: -(-len(items) // n) or 1]


def _distance(a: Floats, b: Floats) -> float:
    """Measure the Kolmogorov distance of two sets of values; 1 if only one has whole numbers."""
    a, b = (np.sort(x[np.isfinite(x)]) for x in (a, b))
    if not (a.any() and b.any()):
        return 0  # an empty library is still a sample
    at = np.concatenate([spread(a, 50), spread(b, 50)])
    gaps = a.searchsorted(at, "right") / len(a) - b.searchsorted(at, "right") / len(b)
    return max(np.abs(gaps).max(), float(np.all(a == np.rint(a)) != np.all(b == np.rint(b))))


def _ranks(X: Floats) -> Floats:
    """Scale each row's ranks so that a dot product is Spearman's correlation."""
    ranks = np.nan_to_num(pd.DataFrame(X.T).rank(pct=True).to_numpy().T, nan=0.5)
    ranks = ranks - ranks.mean(axis=1, keepdims=True)
    return ranks / np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-9)


def _is_summary(values: Floats, peers: Floats) -> bool:
    """Whether the peers predict `values` far better than each other: a sample has its own noise."""

    def unexplained(y: Floats, rows: Floats) -> float:
        mean, sd = (rows := np.nan_to_num(rows, posinf=0, neginf=0)).mean(0), rows.std(0)
        y, *basis = _ranks(np.vstack([y, rows, mean, sd, sd / (abs(mean) + 1e-9), rows.max(0)]))
        return float(np.sum((y - np.linalg.lstsq(np.transpose(basis), y)[0] @ basis) ** 2))

    as_replicate = 1 - np.max(_ranks(peers) @ _ranks(values[None])[0]) ** 2
    noise = (unexplained(peers[k], np.delete(peers, k, 0)) for k in spread(range(len(peers)), 6))
    left = unexplained(values, peers)
    return left < 0.3 * as_replicate and left < 0.3 * min(noise)


def _resemblance(X: Floats, peers: Ints, asked: Ints) -> tuple[dict[Any, float], float]:
    """Correlate each row with the mean ranks of the other peers, and say what is typical."""
    ranks = dict(zip([*peers, *asked], _ranks(X[[*peers, *asked]]), strict=True))
    for _ in range(2):  # the second time without the peers that turned out to be none
        total = sum(ranks[i] for i in peers)
        rests = ((i, total - ranks[i] * (i in peers)) for i in ranks)
        r = {i: ranks[i] @ rest / max(np.linalg.norm(rest), 1e-9) for i, rest in rests}
        typical = np.quantile(own := np.array([r[i] for i in peers]), 0.75)
        fitting = peers[own > typical / 2]
        peers = fitting if typical > 0.3 and len(fitting) > 1 else peers
    return r, float(typical)


def judge_samples(X: Floats, names: list[str], settled: Bools) -> Verdict:
    """Judge samples, which rank the genes alike and have values of one kind."""
    sure, tested = matches(words.STATISTIC, names) & ~settled, matches(words.P_VALUE, names).any()
    named = matches(words.MEASURE, names) | (matches("[tBFz]|LR", names, False) & tested)
    named &= ~(known := matches(words.SAMPLE_NAMES, names))
    row_numbers = (np.diff(X) > 0).all(axis=1) & (X.shape[1] >= _FEWEST_GENES)
    named = sure | ((named | row_numbers) & ~settled)
    # Numbered names are kin if they have one form, as NKI_42 and VDX_3 do.
    forms = [re.sub("[A-Z]+", "A", re.sub("[a-z]+", "a", re.sub(r"\d+", "0", x))) for x in names]
    forms = np.where(matches(r".*(\d|[ACGT]{12}).*", names), forms, np.arange(len(names))).tolist()
    kin = np.array(list(map(Counter(forms).get, forms)))
    trusted = ~named & (settled | known | (kin > min(np.sum(~named) / 2, 20)))
    pools = (np.flatnonzero(pool) for pool in (trusted, ~named, ~sure) if pool.sum() > 1)
    peers, asked = spread(next(pools, np.arange(0)), 30), np.flatnonzero(~trusted)
    if X.shape[1] < _FEWEST_GENES or not (len(peers) and len(asked)):
        bare = named & matches(r"\D*", names)
        return Verdict(sure | (bare & sure.any()), bare, named)

    X = spread(X.T, max(300, 100_000 // (len(asked) + 30))).T
    r, typical = _resemblance(X, peers, asked)
    alike = {i for i in r if typical > 0.3 and r[i] > typical / 2}
    fitting_forms = Counter(forms[i] for i in alike if not named[i])
    aside, doubtful = matches(words.AVERAGE, names) & ~settled, np.zeros(len(names), bool)
    for i in (i for i in asked if named[i] or fitting_forms[forms[i]] <= (i in alike)):
        others = X[peers[peers != i]]
        distance = min(_distance(X[i], other) for other in others)
        odd, detected = distance > _ODD, np.count_nonzero(X[i]) >= _FEWEST_GENES
        apart = i not in alike and (detected or (odd and np.mean(others != 0) > 0.5))
        # Where samples differ as much as cell types do in their markers, only odd values count.
        foreign = apart and (odd or (typical > 0.8 and kin[i] == 1))
        may_sum = detected and len(others) > 1 and (named[i] or len(asked) < 20)
        summary = may_sum and _is_summary(X[i], others)
        # Negative values may be those of a real sample from a two-colour array.
        far = distance > (_ODD if typical > 0.8 else 0.8) and not np.any(X[i] < 0)
        doubtful[i] = foreign or summary
        if named[i]:
            in_layout = (sure[i] or tested) and (odd or i not in alike or (sure[i] and tested))
            aside[i] |= in_layout or (apart and far) or (foreign and row_numbers[i])
            aside[i] |= summary and len(others) > 2
            average = bool(re.search("(?i)mean|median|avg|average", names[i]))
            doubtful[i] |= odd and r[i] < 0.8 * typical
            doubtful[i] |= kin[i] == 1 and (average or not detected or r[i] < -0.3)
        elif typical > (0.3 if sure.any() else 0.8):
            aside[i] = far and r[i] < typical / 4 and kin[i] == 1
    # Alone, a word such as GC or Total may as well name a sample.
    return Verdict(aside, doubtful, named & (sure.any() | ~matches("[a-z]+", names)))


def measures(X: Floats, names: list[str]) -> list[str]:
    """Label what each column measures, if samples have several: A_count beside A_FPKM."""
    units = ["_".join(match[0] for match in UNIT.finditer(name)) for name in names]
    stems = {key(UNIT.sub("", name)) for name in names} if any(units) else names
    if len(set(map(key, units)) - {""}) > 1 or len(stems) < len(names):
        return [unit or "other" for unit in units]
    # Other words may be conditions, as in A_tumor and A_normal, so the values must differ in kind.
    for pattern in (
        r"(?P<stem>.+)[ _.-](?P<word>[^ _.-]+)",
        r"(?P<word>[^ _.-]+)[ _.-](?P<stem>.+)",
    ):
        found = [re.fullmatch(pattern, name) for name in names]
        whole = {match["stem"] for match in found if match}
        pairs = [
            (match["stem"], match["word"]) if match and name not in whole else (name, "other")
            for name, match in zip(names, found, strict=True)
        ]
        place = {pair: i for i, pair in enumerate(pairs)}
        samples, labels = (list(dict.fromkeys(part)) for part in zip(*pairs, strict=True))
        crossed = len(place) == len(samples) * len(labels) and len(samples) > 2 and len(labels) < 5
        for label in labels[1:] if crossed and X.shape[1] >= _FEWEST_GENES else ():
            if all(
                _distance(X[place[s, labels[0]]], X[place[s, label]]) > _ODD for s in samples[:10]
            ):
                return [word for _, word in pairs]
    return units if all(units) else [""] * len(names)


def judge_genes(X: Floats, names: list[str], fences: Ints, across: bool) -> Verdict:
    """Judge genes, which share a form of name and a kind of value. Annotations keep to the ends.

    `fences` are the places among the genes where the table has an annotation of text.
    """
    n, edge = len(names), min(100, len(names) // 4)
    X = np.nan_to_num(X, posinf=0, neginf=0)
    low, high, filled = X.min(axis=1), X.max(axis=1), np.count_nonzero(X, axis=1)
    whole, tenths = ((np.abs(np.rint(x) - x) < 1e-9).all(axis=1) for x in (X, 10 * X))
    varied, top = (filled >= 4) & (low < high), high[edge : n - edge].max()
    other_kind = _rare(~whole, edge, 0)
    for coarse, share, fewest in ((whole, 0.01, 4), (tenths, 0, 8)):
        if np.sum(coarse & (filled > 0)) < np.sum(~coarse):
            other_kind |= _rare(coarse & varied, edge, share) & (filled >= fewest)
    other_kind |= _rare(low < 0, edge, 0) & (low < -1) & across
    other_kind |= _rare(X.mean(axis=1) > 1.5 * top, edge, 0) & (top < 30) & ~whole  # among logs
    odd_values = other_kind | _rare(low < 0, edge) | _rare(high > 1.5 * top, edge)

    named, odd_name = matches(words.TRAIT, names), _odd_names(names, edge, odd_values)
    short = np.fromiter(map(len, names), int) <= 3
    if matches(r"CG\d{4,5}|[a-z]{2,3}", spread(names, 500), False).sum() > max(4, min(n, 500) / 50):
        symbol = matches(r"[^ _.]*[a-z\d][^ _.]*", names, False) & ~other_kind
        odd_name &= ~symbol  # flies have genes called run, y, rin and os
        named &= ~(symbol & short & ~matches("age|sex|id", names))

    aside = named & ~(short & ~odd_values & ~whole & (n >= 20))
    between = ((low[:, None] < X) & (high[:, None] > X)).any(axis=1)  # not just a floor and a cap
    doubtful = other_kind & whole & between & (filled >= 12) & (high < 1000) & (whole.sum() < 20)
    for zone, fenced in ((range(edge), fences), (range(n - 1, n - 1 - edge, -1), n - fences)):
        # What lies between the end of the table and an annotation is cut off from the genes.
        cut_off = max([0, *np.flatnonzero(aside[zone]), *fenced[fenced <= edge]]) * across
        for depth, i in enumerate(zone):
            # Below the genes, an odd name is likelier a reporter such as EGFP.
            odd = (odd_name[i] and (across or zone.step > 0)) or depth < cut_off
            if not (odd or other_kind[i] or named[i]):
                break
            aside[i], doubtful[i] = aside[i] or (across and odd and odd_values[i]), True
    return Verdict(aside, doubtful, named)


def _rare(trait: Any, edge: int, share: float = 0.01) -> Bools:
    """Keep a trait that at most this share of the genes away from the ends have."""
    return trait & (len(trait) >= 20 and trait[edge:-edge].mean() <= share)


def _odd_names(names: list[str], edge: int, odd_values: Bools) -> Bools:
    """Mark the names that have a form of their own, or that break an alphabetical order."""
    odd, n = np.zeros(len(names), bool), len(names)
    if n < 80:
        return odd
    forms = (form for form in _NAME_FORMS if matches(form, spread(names, 500), False).mean() < 0.1)
    for trait in (matches(form, names, False) for form in forms):
        odd |= _rare(trait, edge, 0) | (_rare(trait, edge) & odd_values)
    if np.mean([a.upper() <= b.upper() for a, b in pairwise(spread(names, 500))]) > 0.9:
        for i, way in [*((i, 1) for i in range(edge)), *((i, -1) for i in range(n - edge, n))]:
            nine = names[i + way : i + 10 * way : way]
            wrong = (sum((f(names[i]) > f(x)) == (way > 0) for x in nine) for f in (str, str.upper))
            odd[i] = min(wrong) > 4 or (odd[i] and odd_values[i])  # its place vouches for a name
    ids = matches(rf"{words.GENE_IDS}|[a-z]?\d+", names)
    odd = (odd | _rare(~ids, edge, 0)) & ~ids
    odd[odd] = [names[i][0].isalnum() for i in np.flatnonzero(odd)]  # as a trait's name would begin
    return odd
