"""``genesieve stability``. The docstring is the text of ``--help``."""

from typing import Annotated, Literal

from genesieve.cli._gene_list import files_and_names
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

Selector = Literal[
    "t_test",
    "moderated_t",
    "pam",
    "rfe",
    "ensemble_rfe",
    "ensemble_rfe_weighted",
    "design_panel",
    "random",
]


def stability(
    data: Data,
    /,
    *,
    out: Out,
    classes: Classes,
    event: Annotated[str | None, analysis] = None,
    sizes: Annotated[tuple[int, ...], analysis] = (),
    selectors: Annotated[tuple[Selector, ...], analysis] = (),
    panel: Annotated[tuple[str, ...], analysis] = (),
    include: Annotated[tuple[str, ...], analysis] = (),
    n_subsamples: Annotated[int | None, analysis] = None,
    n_bootstraps: Annotated[int, analysis] = 40,
    study: Study = STUDY,
    reading: Reading = READING,
    preparing: Preparing = PREPARING,
    running: Running = RUNNING,
) -> None:
    """Test how stable panels are, and how well they predict new samples (stability.csv).

    Example: genesieve stability tpm.csv --samples sheet.csv --groupby arm --log --out check

    Parameters
    ----------
    event
        For survival: the column that is 1 where the time in --groupby ended in the event, and 0
        where it is censored.
    sizes
        Panel sizes to test. By default 5, 10, 20, 50 and 100, as far as there are more genes.
    selectors
        Methods to compare. By default t_test, pam, rfe and ensemble_rfe, or none with --panel.
    panel
        A given panel to test, such as a vendor's: the names of its genes, or a file that lists
        them. Several files are compared.
    include
        Genes that must be on every panel.
    n_subsamples
        Number of subsamples, each with 90% of the samples. By default 50, and down to 10 for
        thousands of cells.
    n_bootstraps
        Number of resamples within each ensemble.
    """
    files, names = files_and_names(panel)
    inputs = existing(*data, reading.samples, *files)
    from genesieve.cli import _job
    from genesieve.cli.sections import stability as section

    with _job.start(out, running, inputs, section.OUTPUTS) as job:
        groupby, event = job.load(data, reading, preparing, study, [classes.groupby, event])
        lists = section.read_lists(job, files, names)
        options = classes.arguments(groupby) | job.design | {"event": event}
        options |= {"n_subsamples": n_subsamples, "n_bootstraps": n_bootstraps}
        if selectors or lists:
            options["selectors"] = {name: name for name in selectors} | lists
        section.add(job, job.adata, sizes=sizes or None, include=include or None, **options)


COMMANDS = (stability,)
