"""Tell which files hold posterior draws, and which of them are chains of one model."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from misspec._errors import InputError
from misspec._files import PathLike, read_text
from misspec.selection.adapters._draw_formats import arviz_fields, cmdstan_fields, cmdstan_settings
from misspec.selection.adapters._posterior import Posterior

# It comes last, except that CmdStanR puts six hexadecimal digits after it.
_CHAIN_NUMBER = re.compile(r"-\d{1,3}-[0-9a-f]{6}$|[-_.]?\d+$")
_NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf")


def is_posterior_file(path: PathLike) -> bool:
    """Whether this is NetCDF by its name, or CmdStan's output by its first lines."""
    if Path(path).suffix.lower() in _NETCDF_SUFFIXES:
        return True
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return bool(re.search(rb"^(?:\xef\xbb\xbf)?(?:#\s*stan_version_major|lp__,)", file.read(4096), re.M))


def read_posteriors(paths: Sequence[PathLike], *, variable: str | None = None, **options: Any) -> dict[str, Posterior]:
    """One posterior for each NetCDF file, and for each set of CmdStan chains, under names that differ.

    Chains belong together if they share their folder, their Stan model, its data file, and their name but for the
    chain's number. ``options`` go to each `Posterior`.
    """
    groups: dict[tuple[object, ...], list[Path]] = {}
    for path, count in Counter(Path(path).resolve() for path in paths).items():
        if count > 1:
            raise InputError(f"{path} is given {count} times. Give each file once.")
        if path.suffix.lower() in _NETCDF_SUFFIXES:
            groups[path.with_suffix(""), path.suffix] = [path]
        else:
            settings = cmdstan_settings(read_text(path))
            stem = _CHAIN_NUMBER.sub("", path.stem, count=1) or path.parent.name
            groups.setdefault((path.parent / stem, settings.get("model"), settings.get("file")), []).append(path)

    stems = [Path(str(key[0])) if len(files) > 1 else files[0].with_suffix("") for key, files in groups.items()]
    firsts = [files[0] for files in groups.values()]
    for names in ([stem.name for stem in stems], [f"{s.parent.name}/{s.name}" for s in stems], list(map(str, firsts))):
        if len(set(names)) == len(names):
            break
    return {name: _posterior(files, variable, **options) for name, files in zip(names, groups.values(), strict=True)}


def _posterior(files: list[Path], variable: str | None, replicated: Any = None, **options: Any) -> Posterior:
    if files[0].suffix.lower() in _NETCDF_SUFFIXES:
        fields = arviz_fields(files[0], variable, replicated)
    else:
        fields = cmdstan_fields(files, variable or "log_lik", replicated)
    # The readers name the file in their own errors.
    try:
        return Posterior(**fields | options)
    except InputError as error:
        raise InputError(f"{files[0]}: {error}") from None
