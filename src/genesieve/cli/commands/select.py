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
    n_genes: Annotated[int, analysis] = 20,
    include: Annotated[tuple[str, ...], analysis] = (),
    n_bootstraps: Annotated[int, analysis] = 40,
    study: Study = STUDY,
    reading: Reading = READING,
    preparing: Preparing = PREPARING,
    running: Running = RUNNING,
) -> None:
    """Choose a panel of genes that tells classes apart (panel.csv).

    Example: genesieve select counts.csv --samples sheet.csv --groupby arm --normalize --out panel

    Parameters
    ----------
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
        (groupby,) = job.load(data, reading, preparing, study, [classes.groupby])
        options = classes.arguments(groupby) | {"sample_key": job.design["sample_key"]}
        options |= {"n_genes": n_genes, "include": include or None, "n_bootstraps": n_bootstraps}
        section.add(job, job.adata, **options)


COMMANDS = (select,)
