"""Finding genes by name, across letter case, stray spaces and Ensembl versions."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from genesieve._messages import InputError, arg, in_python, on_command_line

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from numpy.typing import NDArray

MISSING = -1

UNIQUE_NAMES = (
    in_python(
        "Keep one gene per name, or run adata.var_names_make_unique() or, with gene_symbols, make "
        "that column unique."
    ),
    on_command_line(f"Pass {arg('drop_repeats')}."),
)
"""The remedies for a name that several genes have."""

# Only Ensembl IDs lose their suffix: AC000061.1 and AC000061.2 are different genes.
_VERSIONED_ENSEMBL = re.compile(r"(ens[a-z]*\d{6,})\.\d+")


def plain(name: str) -> str:
    """Return the form that all spellings of one gene name share."""
    name = name.strip().casefold()
    versioned = _VERSIONED_ENSEMBL.fullmatch(name)
    return versioned[1] if versioned else name


def find_genes(wanted: Iterable[str], *names: Iterable[str]) -> NDArray[np.intp]:
    """Return the position of each wanted gene, or `MISSING`.

    Each of `names` names all the measured genes in one way, such as by symbol or by
    ID. An exact match wins over a loose one, and then an earlier naming over a later.

    Raises
    ------
    ValueError
        If a wanted name fits several genes equally well.
    """
    wanted = list(wanted)
    namings = [list(naming) for naming in names]
    found: dict[str, list[int]] = {}
    for spell in (str, plain):
        for naming in namings:
            unmatched = [name for name in wanted if name not in found]
            if unmatched:
                found |= _look_up(unmatched, naming, spell)
    ambiguous = [name for name, positions in found.items() if len(positions) > 1]
    if ambiguous:
        raise InputError(
            f"These names each fit several genes of the data: {ambiguous[:10]}.",
            *UNIQUE_NAMES,
        )
    return np.array([found.get(name, [MISSING])[0] for name in wanted], dtype=np.intp)


def _look_up(
    wanted: list[str], naming: list[str], spell: Callable[[str], str]
) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(naming):
        positions[spell(name)].append(position)
    return {name: positions[spell(name)] for name in wanted if spell(name) in positions}
