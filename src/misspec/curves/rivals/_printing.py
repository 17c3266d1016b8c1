"""Fitted values as text, and as plain values for JSON."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from misspec.curves._curve import Fit
from misspec.fitting import HeldOut, noise_text, with_interval


def several(models: Mapping[str, Fit], n_rows: int) -> Iterator[str]:
    yield f"Fits to all {n_rows:,} rows, with standard errors:"
    width = min(30, max(map(len, models)))
    for name, fit in models.items():
        inference = fit._inference
        texts = inference.texts()
        values = [f"{key} = {texts[key]}" for key in fit.parameters] or ["nothing to fit"]
        yield _wrapped(f"  {name:{width}}  ", values, "" if fit.converged else " (did not converge)")
        derived = [
            f"{key} = {with_interval(found['value'], *found['interval'])}"
            + " [not determined]" * math.isnan(found["interval"][0])
            for key, found in fit.derived.items()
        ]
        if derived:
            yield _wrapped(" " * (width + 4), derived, " (95% intervals)" if len(derived) > 1 else " (95% interval)")
        if inference.remark:
            yield _wrapped(" " * (width + 4), [], f"These are {inference.remark}.")


def alone(name: str, fit: Fit, n_rows: int) -> Iterator[str]:
    """One model has the room for its formula and for every interval."""
    model, inference = fit._estimate.model, fit._inference
    yield f"Fit of {name} to {n_rows:,} rows{'' if fit.converged else ' (did not converge)'}:"
    yield _wrapped("  ", [], f"{model.y} = {model.predictor.text}")
    yield _wrapped("  ", [], f"Noise: {noise_text(model)}.")
    texts = inference.texts()
    table = [("", "value ± standard error", "95% interval")] * bool(texts)
    for (key, text), value, (low, high) in zip(texts.items(), inference.values, inference.intervals, strict=True):
        table.append((key, text, "" if math.isnan(low) else with_interval(value, low, high, ends_only=True)))
    for row in table:
        cells = (cell.ljust(max(len(other[column]) for other in table)) for column, cell in enumerate(row))
        yield f"  {'  '.join(cells)}".rstrip()
    if inference.remark:
        yield _wrapped("  ", [], f"These are {inference.remark}.")
    count = fit.n_parameters
    yield f"Log likelihood {fit.log_likelihood:,.2f}, with {count} parameter{'s' * (count != 1)}."


def plain_values(fit: Fit, held_out: HeldOut) -> dict[str, Any]:
    model = fit._estimate.model
    return {
        "formula": model.predictor.text,
        "noise": model.law.name,
        "parameters": dict(fit.parameters),
        "errors": dict(fit.errors),
        "converged": fit.converged and bool(held_out.scores.converged.all()),
        "log_likelihood": fit.log_likelihood,
        "n_parameters": fit.n_parameters,
        "times": {axis.column: {"unit": axis.unit, "origin": axis.origin} for axis in model.times.values()},
        "robust_errors": dict(fit.robust_errors),
        "intervals": dict(fit.intervals),
        "derived": dict(fit.derived),
    }


def _wrapped(opening: str, parts: list[str], ending: str) -> str:
    # No-break spaces keep each part on one line.
    text = ", ".join(part.replace(" ", "\xa0") for part in parts) + ending
    return textwrap.fill(text, 100, initial_indent=opening, subsequent_indent=" " * len(opening)).replace("\xa0", " ")
