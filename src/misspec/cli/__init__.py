"""The ``misspec`` command. Each module parses, calls the library and prints; heavy imports wait until it runs."""

import io
import sys
import warnings
from collections.abc import Sequence

import typer

from misspec._errors import InputError, MissingExtraError, MisspecWarning, WorkersError
from misspec.cli import calibrate, check, compare, demo, evaluate, models, plan, predict, study, train
from misspec.cli._common import note

app = typer.Typer(
    help="Fit, check and choose models when none of them is true.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    callback=lambda: None,
)
for _module in (demo, compare, check, plan, models, calibrate, train, predict, evaluate, study):
    # A summary that is given is wrapped, where one that is derived would be cut short.
    _summary = str(_module.command.__doc__).partition("\n")[0]
    app.command(_module.__name__.rpartition(".")[2], short_help=_summary)(_module.command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 0, or with 2 and one message when the input or the machine is at fault."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on standard error: a character that the console lacks is written as its code, such as \u03bb for λ.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            # Commands print the doubts that stand in their results.
            warnings.simplefilter("ignore", MisspecWarning)
            # After an error, joblib's advice on the jobs that it cancels would hide the cause.
            warnings.filterwarnings("ignore", r"\d+ tasks (which were still|have been)", module="joblib")
            app(arguments, prog_name="misspec")
    except (InputError, MissingExtraError, WorkersError) as error:
        note(f"Error: {error}")
        sys.exit(2)
    except MemoryError as error:
        note(f"Error: out of memory. {error}".rstrip())
        sys.exit(2)
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        sys.exit(2)
