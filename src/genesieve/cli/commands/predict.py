"""``genesieve predict`` and ``genesieve validate``. The docstrings are the text of ``--help``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from genesieve.cli._options import (
    FILES,
    PREPARING,
    READING,
    RUNNING,
    Data,
    Out,
    Preparing,
    Running,
    Study,
    analysis,
    existing,
)
from genesieve.cli._reading import Reading

_MODEL_HELP = "The model.json that select or design wrote, its folder, or an .h5ad with a result."

Model = Annotated[Path, Parameter(group=FILES, help=_MODEL_HELP)]


def predict(
    data: Data,
    /,
    *,
    model: Model,
    out: Out,
    key: Annotated[str | None, analysis] = None,
    rescale: Annotated[bool, analysis] = False,
    cutoff: Annotated[float | None, analysis] = None,
    reading: Reading = READING,
    preparing: Preparing = PREPARING,
    running: Running = RUNNING,
) -> None:
    """Score new samples, or one, with a saved model (predictions.csv).

    Example: genesieve predict patient.csv --model panel/model.json --out calls

    Parameters
    ----------
    key
        Which result of an .h5ad to use, if it has several.
    rescale
        Standardise each gene within the new cohort, which must be a mix like the training samples.
        By default a panel reads each sample alone, in any unit.
    cutoff
        With two classes, call the positive one above this probability, and not above 0.5.
    """
    inputs = existing(*data, reading.samples, _model_file(model))
    from genesieve.cli import _job
    from genesieve.cli.sections import predict as section

    with _job.start(out, running, inputs, section.PREDICTED) as job:
        trained = section.load(job, inputs[-1], key, data, reading, preparing, Study())[0]
        section.add(
            job,
            trained,
            key=key,
            rescale=rescale,
            cutoff=cutoff,
            check_counts=not preparing.no_check_counts,
        )


def validate(
    data: Data,
    /,
    *,
    model: Model,
    out: Out,
    groupby: Annotated[str, analysis],
    event: Annotated[str | None, analysis] = None,
    specificity: Annotated[float | None, analysis] = None,
    cutoff: Annotated[float | None, analysis] = None,
    key: Annotated[str | None, analysis] = None,
    rescale: Annotated[bool, analysis] = False,
    donor: Annotated[str | None, Parameter(alias="--sample-key"), analysis] = None,
    independent: Annotated[bool, analysis] = False,
    batch: Annotated[str | None, Parameter(alias="--batch-key"), analysis] = None,
    reading: Reading = READING,
    preparing: Preparing = PREPARING,
    running: Running = RUNNING,
) -> None:
    """Test a saved panel in a cohort with known outcomes (validation.csv).

    Example: genesieve validate new.csv --samples sheet.csv --groupby arm --model panel --out check

    Parameters
    ----------
    groupby
        Column of the sample sheet with the true classes, number or survival time.
    event
        For survival: the column that is 1 for an event and 0 for a censored time.
    specificity
        With two classes, set the cut-off that gives at least this specificity, such as 0.9.
    cutoff
        With two classes, call the positive one above this probability, and not above 0.5.
    key
        Which result of an .h5ad to use, if it has several.
    rescale
        Standardise each gene within the new cohort, which must be a mix like the training samples.
    donor
        Column that names each sample's donor. Each donor then counts once.
    independent
        Declare the samples independent, although a column groups them as donors do.
    batch
        Column with the cohort or site, for each of which the figures are given too.
    """
    inputs = existing(*data, reading.samples, _model_file(model))
    study = Study(donor=donor, batch=batch, independent=independent)
    from genesieve.cli import _job
    from genesieve.cli.sections import predict as section

    with _job.start(out, running, inputs, section.VALIDATED) as job:
        trained, (groupby, event) = section.load(
            job, inputs[-1], key, data, reading, preparing, study, [groupby, event]
        )
        options = {"event": event, "specificity": specificity, "cutoff": cutoff, "rescale": rescale}
        section.add_validation(
            job, trained, groupby, key=key, check_counts=not preparing.no_check_counts, **options
        )


def _model_file(model: Path) -> Path:
    """Find the model in the folder of an earlier command."""
    if not model.is_dir():
        return model
    return model / ("model.json" if (model / "model.json").exists() else "results.h5ad")


COMMANDS = (predict, validate)
