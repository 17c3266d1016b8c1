"""The errors and the warning that every part of misspec raises."""

import importlib.util
import sys
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the caller gave cannot be used. The message names it and says what to do."""


class MisspecWarning(UserWarning):
    """A doubt about a result. The same text stands in the result's ``warnings``."""


class WorkersError(RuntimeError):
    """The processes that ran the jobs were lost. The message names the cause, and says how to go on."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(extra: str, *modules: str) -> None:
    """Raise a one-line remedy unless ``modules``, which come with ``extra``, are installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"This needs {module}, which comes with misspec[{extra}]. Run: {install_command(extra)}"
            )


def install_command(extra: str) -> str:
    """The command that adds ``extra`` to this misspec, whether that came from a clone, a wheel or a git URL."""
    from importlib.metadata import distributions

    installed = next(iter(distributions(name="misspec")), None)
    if installed is None:
        return f'pip install ".[{extra}]"'
    # The name means the installed copy only to this interpreter's installer; any other would search the index for it.
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    if (installed.read_text("INSTALLER") or "").strip() == "uv":
        return f'uv pip install --python {python} "misspec[{extra}]"'
    return f'{python} -m pip install "misspec[{extra}]"'


def warn(doubts: Iterable[str]) -> tuple[str, ...]:
    """Warn the caller of a public function of each doubt, and return them for its result."""
    messages = tuple(doubts)
    for message in messages:
        warnings.warn(message, MisspecWarning, stacklevel=3)
    return messages
