"""What a careful reader should know before trusting a verdict."""

from collections.abc import Iterator

import numpy as np

from misspec._checks import Floats
from misspec.emd import saturates
from misspec.selection._words import listed
from misspec.selection.verdict._reasons import Grounds
from misspec.selection.verdict._rule import root_mean_square
from misspec.selection.verdict._scoring import Scored
from misspec.selection.verdict._signflip import sign_flip_p

_FEW_UNITS = 16
_MOST_DOMINANT = 10
_MANY_KEPT = 10
_TIE = 2.0
# Log losses in nats spread by about 1. Outside these limits nearly every share is fixed, or all-or-nothing.
_LEAST_SPREAD, _MOST_SPREAD = 0.01, 30.0


def doubts_about(case: Grounds, error: Floats, c: float) -> Iterator[str]:
    """``error`` is the Monte Carlo error of the criterion's figures."""
    scored = case.scored
    yield from scored.doubts
    if len(scored.names) < 2:
        return
    yield from _few_units(scored, case.threshold)
    if lacking := [repr(name) for model, name in enumerate(scored.names) if model not in scored.simulated]:
        yield (
            f"Ruling a model out needs simulated losses, and there are none for {listed(lacking)}. The standing and "
            "the forecast do not need them. Give each model's losses on data that it simulated: --simulated FILE, "
            "Losses(observed, simulated), or for a posterior the log likelihood of replicated data, as log_lik_rep."
        )
    off_scale = list(_scale(scored)) if c > 0 and scored.grids else []
    yield from off_scale
    for model, standing in enumerate(case.standings):
        judged_by_signs = standing.kind != "not judged" and not standing.ratio
        # Fitted curves have losses in nats. Any row can make up a lead between them that is as good as a tie.
        tie = _TIE / scored.n_observations if scored.names[model] in case.aic else 0
        if judged_by_signs and case.tests.difference[model, standing.rival] > tie:
            yield from _dominated(scored, model, standing.rival)
    yield from _about_rejections(case, error, 0 if off_scale else c)
    n_contenders = sum(standing.kind in ("best", "contender") for standing in case.standings)
    if n_contenders >= _MANY_KEPT:
        yield (
            f"{n_contenders} models cannot be ruled out or told apart. Among so many, the lowest mean loss is partly "
            "chance and flatters the model that has it; do not select on it alone."
        )


def seen_rows(scored: Scored) -> tuple[list[str], list[str]]:
    """A warning for the models that show they were fitted to these rows, and a note for those that cannot tell."""
    answers = {
        name: ask(scored.data) for name in scored.names if (ask := getattr(scored.models[name], "has_seen", None))
    }
    if seen := [repr(name) for name, answer in answers.items() if answer]:
        return [
            f"{listed(seen)} {'is' if len(seen) == 1 else 'are'} scored on rows that "
            f"{'it was' if len(seen) == 1 else 'they were'} fitted to. Such in-sample losses flatter the more flexible "
            "model. Score new rows, or let misspec.curves.fit hold rows out."
        ], []
    if unknown := [name for name, answer in answers.items() if answer is None]:
        return [], [
            f"Caution: misspec cannot tell whether these are the training rows of {listed(unknown)}. If they are, the "
            "losses are in-sample and flatter the more flexible model."
        ]
    return [], []


def _about_rejections(case: Grounds, error: Floats, c: float) -> Iterator[str]:
    scored, tests, threshold = case.scored, case.tests, case.threshold
    kinds, names = np.array([standing.kind for standing in case.standings]), list(map(repr, scored.names))
    surely, maybe = (tests.rejected(case.probability + side * error, threshold) for side in (-2, 2))
    if unsure := [names[model] for model in np.flatnonzero(maybe & ~surely & (kinds != "not judged"))]:
        yield (
            f"Whether {listed(unsure)} can be ruled out is within Monte Carlo error of the threshold, and could change "
            "with the seed. Draw more paths."
        )
    for model, grid in zip(scored.simulated, scored.grids, strict=True):
        if kinds[model] == "behind" and tests.significant(threshold)[:, model].any() and saturates(grid, c):
            yield (
                f"Model {names[model]} is kept only because its losses lie so far from its own predictions "
                "that its risk could be almost anything. That is no support for it: check its noise level."
            )
    for model in np.flatnonzero(np.isin(kinds, ["contender", "behind"])).tolist():
        if better := [names[other] for other in np.flatnonzero((kinds == "rejected") & (tests.difference[model] > 0))]:
            yield (
                f"Model {names[model]} has a higher mean loss than {listed(better)}, yet is not ruled out: its "
                "losses vary too much to be sure. That is no support for it."
            )


def _few_units(scored: Scored, threshold: float) -> Iterator[str]:
    n_models, unit = len(scored.names), "observations" if scored.groups is None else "groups"
    n_pairs = n_models * (n_models - 1) // 2
    needed = int(np.log2(n_pairs / (1 - threshold))) + 2
    if scored.n_units < needed:
        yield f"With only {scored.n_units} {unit} no model can be ruled out, however bad: that takes at least {needed}."
    elif scored.n_units < _FEW_UNITS:
        yield f"There are only {scored.n_units} {unit}, so few of them decide each difference."


def _scale(scored: Scored) -> Iterator[str]:
    def spread(nodes: Floats) -> float:
        return root_mean_square(nodes - nodes.mean())

    # A poor model has huge observed losses in any unit; only the simulated ones show that the unit itself is large.
    simulated = [spread(grid.simulated) for grid in scored.grids]
    widest = max(*simulated, *(spread(grid.observed) for grid in scored.grids))
    narrowest = min((value for value in simulated if value > 0), default=0)
    if 0 < widest < _LEAST_SPREAD or narrowest > _MOST_SPREAD:
        yield (
            f"The losses spread by about {widest if widest < _LEAST_SPREAD else narrowest:.2g}, and at that scale c "
            "is meaningless: it has units, and suits losses that spread by about 1. Use the negative log likelihood "
            "of one observation, in nats, or rescale the losses and calibrate c."
        )


def _dominated(scored: Scored, model: int, rival: int) -> Iterator[str]:
    """Warn if a few outlying units make most of the rival's lead, and the others alone do not show it."""
    excess = scored.differences(model, rival)
    excess /= max(excess.max(), -excess.min())
    most = min(max(len(excess) // 20, 1), _MOST_DOMINANT)
    largest = np.argpartition(excess, -most)[-most:]
    largest = largest[np.argsort(-excess[largest])]
    top = excess[largest]
    dominant = (top > 0) & (top.cumsum() > excess.sum() / 2) & ((top**2).cumsum() > 0.8 * (excess @ excess))
    if not dominant.any():
        return
    few = largest[: dominant.argmax() + 1]
    excess[few] = 0
    if excess.sum() > 0 and sign_flip_p(excess) < 0.05:
        return
    unit = "observation" if scored.groups is None else "group"
    places = few if scored.groups is None else np.array([np.argmax(scored.groups == group) for group in few])
    shown = listed([repr(label) for label in (places if scored.labels is None else scored.labels[places]).tolist()])
    where = "at" if scored.groups is None else "starting at"
    kind = "position" if scored.labels is None else scored.labels.name or "label"
    yield (
        f"The lead of {scored.names[rival]!r} over {scored.names[model]!r} rests on {len(few)} {unit}"
        f"{'s' * (len(few) > 1)} of {len(excess):,} ({where} {kind} {shown}). Check for outliers there."
    )
