"""The errors and the warning that every part of misspec raises."""

import importlib.util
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
                f"This needs {module}, which comes with misspec[{extra}]. "
                f'In a clone of misspec, run: pip install ".[{extra}]"'
            )


def warn(doubts: Iterable[str]) -> tuple[str, ...]:
    """Warn the caller of a public function of each doubt, and return them for its result."""
    messages = tuple(doubts)
    for message in messages:
        warnings.warn(message, MisspecWarning, stacklevel=3)
    return messages
