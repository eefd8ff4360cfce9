"""The command line: files in, tables and a report out.

Nothing heavy is imported until a command runs, so that ``--help`` and mistakes in the arguments
are answered at once.
"""

import sys
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from genesieve import __version__
from genesieve.cli._signals import interruptible
from genesieve.cli._spelling import OPTIONS, spelled
from genesieve.cli.commands import demo, design, markers, modules, predict, select, stability


def _shown_default(value: object) -> Any:
    """Spell a default as it would be typed; an option that is simply off shows none."""
    if value is None or value is False or value == ():
        return None
    return " ".join(value) if isinstance(value, tuple) else str(value)


app = App(
    name="genesieve",
    help="Small gene sets that hold up when the samples change. Each command writes its tables, "
    "its plots, results.h5ad and a standalone report.html.",
    version=__version__,
    default_parameter=Parameter(negative=(), consume_multiple=True, show_default=_shown_default),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_MODULES = (select, stability, predict, design, modules, markers, demo)
_NAMES = {command.__name__: command for module in _MODULES for command in module.COMMANDS}
for order, command in enumerate(_NAMES.values()):
    app.command(command, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    try:
        with interruptible():
            OPTIONS.set(_options_of(arguments))
            app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        return _fail(f"{' '.join(str(error).split())} See --help.", 2)
    except (ValueError, OSError, MemoryError) as error:
        return _fail(spelled(error) or type(error).__name__, 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    return 0


def _options_of(arguments: list[str]) -> set[str]:
    """Name the options of the command that `arguments` run."""
    command = app[arguments[0]] if arguments and arguments[0] in _NAMES else None
    if command is None:
        return set()
    return {name for each in command.assemble_argument_collection() for name in each.names}


def _fail(message: str, status: int) -> int:
    print(f"genesieve: error: {message}", file=sys.stderr)
    return status
