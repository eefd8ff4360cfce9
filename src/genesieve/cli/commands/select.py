"""``genesieve select``. The docstring is the text of ``--help``."""

from typing import Annotated

from genesieve.cli._options import (
    PREPARING,
    READING,
    RUNNING,
    STUDY,
    Classes,
    Data,
    Out,
    Preparing,
    Running,
    Study,
    analysis,
    existing,
)
from genesieve.cli._reading import Reading


def select(
    data: Data,
    /,
    *,
    out: Out,
    classes: Classes,
    event: Annotated[str | None, analysis] = None,
    n_genes: Annotated[int, analysis] = 20,
    include: Annotated[tuple[str, ...], analysis] = (),
    n_bootstraps: Annotated[int, analysis] = 40,
    study: Study = STUDY,
    reading: Reading = READING,
    preparing: Preparing = PREPARING,
    running: Running = RUNNING,
) -> None:
    """Choose a panel of genes for classes, a number or survival (panel.csv, model.json).

    Example: genesieve select counts.csv --samples sheet.csv --groupby arm --normalize --out panel

    Parameters
    ----------
    event
        For survival: the column that is 1 where the time in --groupby ended in the event, and 0
        where it is censored.
    n_genes
        Size of the panel.
    include
        Genes that must be on the panel.
    n_bootstraps
        Number of resamples whose rankings are combined.
    """
    inputs = existing(*data, reading.samples)
    from genesieve.cli import _job
    from genesieve.cli.sections import select as section

    with _job.start(out, running, inputs, section.OUTPUTS) as job:
        groupby, event = job.load(data, reading, preparing, study, [classes.groupby, event])
        options = classes.arguments(groupby) | job.design | {"event": event}
        options |= {"n_genes": n_genes, "include": include or None, "n_bootstraps": n_bootstraps}
        section.add(job, job.adata, **options)


COMMANDS = (select,)
