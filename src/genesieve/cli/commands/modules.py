"""``genesieve modules``. The docstring is the text of ``--help``."""

from typing import Annotated

from genesieve.cli._options import (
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


def modules(
    data: Data,
    /,
    *,
    out: Out,
    n_comps: Annotated[int, analysis] = 5,
    n_genes: Annotated[int | None, analysis] = None,
    penalty: Annotated[float | None, analysis] = None,
    n_modules: Annotated[int | None, analysis] = None,
    groupby: Annotated[str | None, analysis] = None,
    fit_on: Annotated[str | None, analysis] = None,
    study: Study = STUDY,
    reading: Reading = READING,
    preparing: Preparing = PREPARING,
    running: Running = RUNNING,
) -> None:
    """Find modules of genes that rise and fall together (modules.csv).

    Example: genesieve modules counts.csv --normalize --out modules

    Parameters
    ----------
    n_comps
        Number of sparse principal components.
    n_genes
        About how many genes to select in all. By default the data decide.
    penalty
        The sparsity penalty, in place of --n-genes.
    n_modules
        Number of modules. By default the data decide.
    groupby
        Column of the sample sheet with conditions, between which to compare the modules.
    fit_on
        Find the modules in this condition only.
    """
    if groupby is None and fit_on:
        raise ValueError("--fit-on needs the conditions. Pass --groupby.")
    inputs = existing(*data, reading.samples)
    from genesieve.cli import _job
    from genesieve.cli.sections import modules as section

    with _job.start(out, running, inputs, section.OUTPUTS) as job:
        (groupby,) = job.load(data, reading, preparing, study, [groupby])
        section.add(
            job,
            job.adata,
            n_modules=n_modules,
            groupby=groupby,
            fit_on=fit_on,
            sample_key=job.design["sample_key"],
            n_comps=n_comps,
            n_genes=n_genes,
            penalty="auto" if penalty is None else penalty,
        )


COMMANDS = (modules,)
