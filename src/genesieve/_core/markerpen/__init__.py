"""Marker lists refined by the correlations between genes.

`lists` runs all the cell types, by our own method (`auto`) or by the published `program`.
"""

from genesieve._core.markerpen.auto import HIGH_TRUST, LOW_TRUST, MIN_SAMPLES
from genesieve._core.markerpen.lists import Findings, analyse, with_background
from genesieve._core.markerpen.samples import Samples
from genesieve._core.markerpen.task import MarkerLists, Task, best_first

__all__ = [
    "HIGH_TRUST",
    "LOW_TRUST",
    "MIN_SAMPLES",
    "Findings",
    "MarkerLists",
    "Samples",
    "Task",
    "analyse",
    "best_first",
    "with_background",
]
