"""``genesieve stability``. The docstring is the text of ``--help``."""

from typing import Annotated, Literal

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

Selector = Literal["t_test", "rfe", "ensemble_rfe", "ensemble_rfe_weighted", "random"]


def stability(
    data: Data,
    /,
    *,
    out: Out,
    classes: Classes,
    sizes: Annotated[tuple[int, ...], analysis] = (),
    selectors: Annotated[tuple[Selector, ...], analysis] = ("t_test", "rfe", "ensemble_rfe"),
    n_subsamples: Annotated[int, analysis] = 50,
    n_bootstraps: Annotated[int, analysis] = 40,
    study: Study = STUDY,
    reading: Reading = READING,
    preparing: Preparing = PREPARING,
    running: Running = RUNNING,
) -> None:
    """Test how stable panels are, and how well they classify new samples (stability.csv).

    Example: genesieve stability tpm.csv --samples sheet.csv --groupby arm --log --out check

    Parameters
    ----------
    sizes
        Panel sizes to test. By default 5, 10, 20, 50 and 100, as far as there are more genes.
    selectors
        Methods to compare.
    n_subsamples
        Number of subsamples, each with 90% of the samples.
    n_bootstraps
        Number of resamples within each ensemble.
    """
    inputs = existing(*data, reading.samples)
    from genesieve.cli import _job
    from genesieve.cli.sections import stability as section

    with _job.start(out, running, inputs, section.OUTPUTS) as job:
        (groupby,) = job.load(data, reading, preparing, study, [classes.groupby])
        options = classes.arguments(groupby) | {"sample_key": job.design["sample_key"]}
        sizes = sizes or tuple(n for n in (5, 10, 20, 50, 100) if n < job.adata.n_vars) or (1,)
        options |= {"n_subsamples": n_subsamples, "n_bootstraps": n_bootstraps}
        section.add(job, job.adata, sizes=sizes, selectors=selectors, **options)


COMMANDS = (stability,)
