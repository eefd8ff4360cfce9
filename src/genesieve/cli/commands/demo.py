"""``genesieve demo``. The docstring is the text of ``--help``."""

from genesieve.cli._options import RUNNING, Out, Running


def demo(*, out: Out, running: Running = RUNNING) -> None:
    """Run all three methods on the blood cells that come with scanpy. Needs no network."""
    from genesieve.cli import _job
    from genesieve.cli.sections import demo as section

    with _job.start(out, running, [], section.OUTPUTS) as job:
        section.run(job)


COMMANDS = (demo,)
