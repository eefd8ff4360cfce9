"""``genesieve modules``. The docstring is the text of ``--help``."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from genesieve._messages import InputError, arg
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

_File = Annotated[Path | None, Parameter(group=FILES)]


def modules(
    data: Data,
    /,
    *,
    out: Out,
    gene_sets: _File = None,
    test_sets: _File = None,
    trained: _File = None,
    traits: Annotated[tuple[str, ...], analysis] = (),
    groupby: Annotated[str | None, analysis] = None,
    groups: Annotated[tuple[str, ...], analysis] = (),
    names: Annotated[tuple[str, ...], analysis] = (),
    fit_on: Annotated[str | None, analysis] = None,
    no_match_depth: Annotated[bool, analysis] = False,
    n_comps: Annotated[int | None, analysis] = None,
    n_genes: Annotated[int | None, analysis] = None,
    penalty: Annotated[float | None, analysis] = None,
    n_modules: Annotated[int | None, analysis] = None,
    study: Study = STUDY,
    reading: Reading = READING,
    preparing: Preparing = PREPARING,
    running: Running = RUNNING,
) -> None:
    """Find modules of genes that rise and fall together (modules.csv).

    Example: genesieve modules counts.csv --normalize --samples sheet.csv --traits diagnosis age
    --gene-sets hallmark.gmt --out modules

    Parameters
    ----------
    gene_sets
        Markers or pathways, such as a GMT file, after which to name the modules.
    test_sets
        Gene sets of your own, to compare between the conditions beside the modules.
    trained
        The modules_model.json of an earlier run. Its modules are scored in these data, and tested
        for whether they hold together here, instead of finding new ones.
    traits
        Columns of the sample sheet, of classes or numbers, to test the modules' scores against.
    groupby
        Column of the sample sheet with conditions, between which to compare the modules' scores
        and how tightly their genes are correlated.
    groups
        Compare the correlations in these conditions only.
    names
        Your own names for modules, such as M1=Neurons.
    fit_on
        Find the modules in this condition only.
    no_match_depth
        Compare the conditions without bringing them to one sequencing depth.
    n_comps
        Number of sparse principal components. By default one for each distinct programme.
    n_genes
        About how many genes the components select in all. By default the data decide.
    penalty
        The sparsity penalty, in place of --n-genes.
    n_modules
        Number of modules. By default the data decide.
    """
    given = {"n_comps": n_comps, "n_genes": n_genes, "penalty": penalty, "n_modules": n_modules}
    search: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    for name, value in {"--fit-on": fit_on, "--test-sets": test_sets, "--groups": groups}.items():
        if groupby is None and value:
            raise InputError(f"{name} needs the conditions.", "Pass --groupby.")
    finding = search | {"fit_on": fit_on, "gene_sets": gene_sets, "names": names or None}
    if trained and (idle := [name for name, value in finding.items() if value is not None]):
        raise InputError(
            f"--trained takes the modules as they are, so {arg(idle[0])} has no effect.",
            "Pass it to the run that finds them.",
        )
    if odd := [pair for pair in names if "=" not in pair]:
        raise InputError(f"--names takes pairs such as M1=Neurons, not {odd[0]!r}.")
    inputs = existing(*data, reading.samples, gene_sets, test_sets, trained)
    from genesieve import read_markers
    from genesieve.cli import _job
    from genesieve.cli.sections import associations
    from genesieve.cli.sections import modules as section

    with _job.start(out, running, inputs, section.OUTPUTS) as job:
        naming, own = (read_markers(path) if path else None for path in (gene_sets, test_sets))
        groupby, *columns = job.load(data, reading, preparing, study, [groupby, *traits])
        renamed = dict(pair.split("=", 1) for pair in names)
        if trained:
            section.add_trained(job, job.adata, trained, groupby)
        else:
            section.add(
                job, job.adata, groupby, fit_on=fit_on, gene_sets=naming, names=renamed, **search
            )
        if tested := [name for name in (groupby, *columns) if name]:
            associations.add(job, job.adata, tested, key="gene_modules")
        if groupby:
            options = {"groups": groups or None, "match_depth": not no_match_depth}
            section.add_comparison(job, job.adata, groupby, **options)
            if own:
                section.add_comparison(job, job.adata, groupby, gene_sets=own, **options)


COMMANDS = (modules,)
