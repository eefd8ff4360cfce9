"""``genesieve markers``. The docstring is the text of ``--help``."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from genesieve.cli._options import (
    FILES,
    PREPARING,
    READING,
    RUNNING,
    STUDY,
    Data,
    Out,
    Preparing,
    Running,
    Study,
    analysis,
    existing,
)
from genesieve.cli._reading import Reading

_marker_file = Parameter(group=Group("Reading the markers", sort_key=1.5))


def markers(
    data: Data,
    /,
    *,
    markers: Annotated[Path, Parameter(group=FILES)],
    out: Out,
    n_bootstraps: Annotated[int, analysis] = 0,
    penalty: Annotated[float | None, analysis] = None,
    where: Annotated[tuple[str, ...], _marker_file] = (),
    group_column: Annotated[str | None, _marker_file] = None,
    gene_column: Annotated[str | None, _marker_file] = None,
    n_genes: Annotated[int | None, _marker_file] = None,
    study: Study = STUDY,
    reading: Reading = READING,
    preparing: Preparing = PREPARING,
    running: Running = RUNNING,
) -> None:
    """Refine marker lists on bulk samples, and score each cell type (markers.csv).

    Example: genesieve markers tpm.csv --markers lists.xlsx --where tissue=Brain --log --out refined

    Parameters
    ----------
    markers
        The lists to refine: a table, GMT, JSON or Garnett file.
    n_bootstraps
        Number of resamples that give each gene a selection frequency.
    penalty
        Solve the published program with this penalty, instead of refining automatically.
    where
        Keep only the rows with COLUMN=VALUE. Repeat a column to allow several values.
    group_column
        The column that names the cell types, if several could be meant.
    gene_column
        The column that names the genes, if several could be meant.
    n_genes
        Use only this many genes from the start of each list.
    """
    filters = defaultdict(list)
    for condition in where:
        column, equals, value = condition.partition("=")
        if not equals:
            raise ValueError(f"--where takes COLUMN=VALUE, as in tissue=Brain, not {condition!r}.")
        filters[column].append(value)
    inputs = existing(*data, reading.samples, markers)
    from genesieve.cli import _job
    from genesieve.cli.sections import markers as section
    from genesieve.io import read_markers

    with _job.start(out, running, inputs, section.OUTPUTS) as job:
        priors = read_markers(
            markers,
            group_column=group_column,
            gene_column=gene_column,
            where=filters,
            n_genes=n_genes,
        )
        job.load(data, reading, preparing, study)
        section.add(
            job,
            job.adata,
            priors,
            covariates=job.design["covariates"] or None,
            n_bootstraps=n_bootstraps,
            penalty="auto" if penalty is None else penalty,
        )


COMMANDS = (markers,)
