"""Posterior draws as ArviZ and CmdStan store them."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec._errors import InputError, require
from misspec._files import PathLike, read_text

# Their mean autocorrelation is all that is wanted of the parameters.
_MAX_PARAMETERS = 1000


def arviz_fields(source: Any, variable: str | None, replicated: Any) -> dict[str, Any]:
    place = f"The {type(source).__name__}"
    if isinstance(source, str | os.PathLike):
        require("bayes", "xarray", "h5netcdf")
        import xarray

        place = str(source)
        if not Path(source).is_file():
            raise InputError(f"{place}: there is no such file. Check the path.")
        try:
            source = xarray.open_datatree(source, engine="h5netcdf", cache=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{place}: this is not a NetCDF-4 file as ArviZ writes them ({error}).") from None
    groups = {name: source[name] for name in source}
    if "log_likelihood" not in groups:
        raise InputError(
            f"{place} has no log_likelihood group, only {', '.join(map(str, groups)) or 'nothing'}. "
            "Add it; in PyMC, call pm.compute_log_likelihood."
        )
    available = [str(name) for name in groups["log_likelihood"].data_vars]
    plain = [name for name in available if not (name.endswith("_rep") and name[:-4] in available)]
    plain = [name for name in plain if not (isinstance(replicated, str) and name == replicated)]
    if variable is None and len(plain) == 1:
        variable = plain[0]
    if variable not in available:
        raise InputError(
            f"{place}: its log_likelihood group holds {', '.join(map(repr, available)) or 'nothing'}. "
            "Name one with the option variable."
        )
    if replicated is None and f"{variable}_rep" in available:
        replicated = f"{variable}_rep"
    if isinstance(replicated, str):
        homes = [group for group in (groups["log_likelihood"], *groups.values()) if replicated in group.data_vars]
        if not homes:
            raise InputError(f"{place}: no group holds a variable {replicated!r}. Check the option replicated.")
        replicated = homes[0][replicated]

    fields = {"log_likelihood": groups["log_likelihood"][variable], "replicated": replicated}
    if "observed_data" in groups and variable in groups["observed_data"].data_vars:
        fields["outcomes"] = groups["observed_data"][variable].to_numpy()
    if "posterior_predictive" in groups and variable in groups["posterior_predictive"].data_vars:
        fields["replicated_outcomes"] = groups["posterior_predictive"][variable]
    chains: list[Floats] = []
    for values in groups["posterior"].data_vars.values() if "posterior" in groups else ():
        room = _MAX_PARAMETERS - sum(each.shape[2] for each in chains)
        if {"chain", "draw"} <= set(values.dims) and values.dtype.kind in "fiub":
            size = values.sizes["chain"], values.sizes["draw"]
            if 0 < values.size <= room * size[0] * size[1]:
                chains.append(values.transpose("chain", "draw", ...).to_numpy().reshape(*size, -1))
    return fields | {"parameters": np.concatenate(chains, axis=2) if chains else None}


def cmdstan_fields(paths: PathLike | Sequence[PathLike], variable: str, replicated: str | None) -> dict[str, Any]:
    files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not files:
        raise InputError("No CmdStan files were given. Pass one path for each chain.")
    chains = [_read_chain(path) for path in files]
    names = chains[0][0]
    for path, (other, _) in zip(files, chains, strict=True):
        if other != names:
            raise InputError(f"{path} and {files[0]} have different columns, so they are not chains of one model.")
    quantities = [re.split(r"[.\[]", name)[0] for name in names]
    lengths = {len(values) for _, values in chains}
    # Chains of unequal length are pooled as one.
    draws = np.stack([v for _, v in chains]) if len(lengths) == 1 else np.concatenate([v for _, v in chains])[None]

    def pointwise(quantity: str, option: str) -> Floats:
        columns = [j for j, each in enumerate(quantities) if each == quantity]
        if not columns:
            listed = ", ".join(each for each in dict.fromkeys(quantities) if not each.endswith("__"))
            raise InputError(
                f"{files[0]}: there is no {quantity!r}, only {listed}. Compute the pointwise log likelihood in the "
                f"generated quantities, and name it with the option {option}."
            )
        indices = np.array(
            [[int(i) - 1 for i in re.findall(r"\d+", names[j][len(quantity) :])] or [0] for j in columns]
        )
        shape = indices.max(axis=0) + 1
        if shape.prod() != len(columns) or indices.min() < 0:
            raise InputError(
                f"{files[0]}: some columns of {quantity!r} are missing. Pass the file as CmdStan wrote it."
            )
        ordered = np.array(columns)[np.lexsort(indices.T[::-1])]
        return draws[:, :, ordered].reshape(*draws.shape[:2], *shape)

    if replicated is None and f"{variable}_rep" in quantities:
        replicated = f"{variable}_rep"
    others = [j for j, each in enumerate(quantities) if each not in (variable, replicated) and not each.endswith("__")]
    return {
        "log_likelihood": pointwise(variable, "variable"),
        "replicated": None if replicated is None else pointwise(replicated, "replicated"),
        "replicated_outcomes": pointwise("y_rep", "replicated_outcomes") if "y_rep" in quantities else None,
        "parameters": draws[:, :, others[:_MAX_PARAMETERS]],
    }


def cmdstan_settings(text: str) -> dict[str, str]:
    """The first value of each setting in CmdStan's opening comments. The first ``file`` is that of the data."""
    return dict(reversed(re.findall(r"^#\s*(\w+) ?= ?(\S*)", text[:10_000], re.M)))


def _read_chain(path: PathLike) -> tuple[list[str], Floats]:
    text = read_text(path)
    settings = cmdstan_settings(text)
    if settings.get("method") in ("optimize", "diagnose"):
        raise InputError(f"{path}: this is the output of method={settings['method']}, not posterior draws.")
    rows = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip() and line[0] != "#"]
    # Variational inference writes its mean as the first row.
    skipped = int(settings.get("method") == "variational")
    if settings.get("save_warmup") in ("1", "true") and settings.get("algorithm") != "fixed_param":
        warm_up, thin = (settings.get(key, "") for key in ("num_warmup", "thin"))
        if not (warm_up.isdecimal() and thin.isdecimal() and int(thin)):
            raise InputError(f"{path}: it holds warm-up draws but does not say how many. Pass it as CmdStan wrote it.")
        skipped = -(-int(warm_up) // int(thin))
    if len(rows) <= 1 + skipped:
        raise InputError(f"{path}: there are no draws after the warm-up. Did the sampler finish?")
    names = [name.strip() for name in rows[0][1].split(",")]
    rows = rows[1 + skipped :]
    for number, line in rows:
        if line.count(",") + 1 != len(names):
            raise InputError(
                f"{path}, line {number}: {line.count(',') + 1} values where the header has {len(names)}. "
                "If the sampler was interrupted, delete that line."
            )
    try:
        return names, np.loadtxt(io.StringIO("\n".join(line for _, line in rows)), delimiter=",", ndmin=2)
    except ValueError as error:
        raise InputError(f"{path}: the draws from line {rows[0][0]} on are not all numbers: {error}") from None
