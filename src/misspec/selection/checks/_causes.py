"""From tests to findings: one chance of a false finding for all the tests, and the cause before its echoes.

The fault whose remedy gains most is the cause. The residuals are then corrected for it and tested again. What still
shows is a further cause, and what has faded was an echo.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from misspec.selection.checks._finding import Finding
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks._scene import Scene
from misspec.selection.checks.faults import Diagnosis, Test, all_tests

LEVEL = 0.05
# Each kind's share of that level. They leave a margin, since most tests are exact only for Gaussian noise.
SHARES = {
    "shape": 0.22,
    "spread": 0.12,
    "tails": 0.11,
    "groups": 0.08,
    "autocorrelation": 0.08,
    "outlier": 0.07,
    "dispersion": 0.06,
    "zeros": 0.06,
}
_MOST_CAUSES = 4
_DIAGNOSED_PER_KIND = 3
_FADED = 0.2
# A missed mean makes the scatter uneven, and a group's offset makes its rows alike, more readily than the reverse.
# By kind: what it mimics, the gain from which that counts, and how many times as much it must then gain itself.
_MIMICS = {"spread": ({"shape", "groups"}, 10.0, 2.0), "autocorrelation": ({"groups"}, 0.0, 1.3)}
# The corrections are rough, so a further cause must stand out more clearly than the first.
_FURTHER_LEVEL = 0.01
# Once the law of the noise is known to be wrong, the residuals no longer show what else is wrong with that law.
_LAW = {"tails", "outlier", "zeros"}


@dataclass(frozen=True, eq=False)
class _Suspect:
    test: Test
    p: float
    diagnosis: Diagnosis

    @property
    def key(self) -> tuple[str, str | None]:
        return self.test.kind, self.test.column

    def finding(self, *, echo: bool) -> Finding:
        found = self.diagnosis
        return Finding(
            *self.key, self.p, found.text, found.remedy, float(found.gain), echo, _view=found.view, _facts=found.facts
        )


def shares_of(tests: Sequence[Test]) -> list[float]:
    """Each test's share of the chance of a false finding."""
    weights: dict[str, float] = defaultdict(float)
    for test in tests:
        weights[test.kind] += test.weight
    whole = sum(SHARES[kind] for kind in weights) / sum(SHARES.values())
    return [SHARES[test.kind] / whole * test.weight / weights[test.kind] for test in tests]


def find_causes(
    residuals: Residuals, scene: Scene, tests: list[Test], adjust: Callable[[str, float], float]
) -> list[Finding]:
    """``adjust`` takes a kind and a p that allows for all the tests, and corrects it for anything else."""
    suspects = first = _suspects(tests, adjust, ())
    causes: list[_Suspect] = []
    spent: set[str] = set()
    before = {suspect.key: suspect.diagnosis.gain for suspect in reversed(first)}
    while suspects:
        causes.append(cause := _cause(suspects, residuals))
        kind, whole, residuals = cause.test.kind, residuals.total, cause.diagnosis.after
        counts = residuals.outcomes.discrete
        if kind in ("tails", "zeros") or (kind == "dispersion" and counts):
            spent |= _LAW | ({"dispersion", "spread"} if counts else set())
        # Any remedy moves the chance of a zero, which the corrected residuals do not follow.
        spent |= {"zeros"} if kind != "spread" or counts else set()
        # What a smooth curve leaves of a shape that dwarfs the noise is mostly the curve's own error.
        dwarfs = kind == "shape" and residuals.total < 0.05 * whole
        if dwarfs or len(causes) == _MOST_CAUSES or residuals.df < 4:
            break
        suspects = [
            suspect
            for suspect in _suspects(all_tests(residuals, scene), adjust, {*spent, *(each.key for each in causes)})
            if suspect.p <= _FURTHER_LEVEL and suspect.diagnosis.gain > max(_FADED * before.get(suspect.key, 0.0), 0.0)
        ]
    named = {cause.test.kind for cause in causes}
    echoes: dict[str, _Suspect] = {}
    for suspect in sorted(first, key=lambda each: -each.diagnosis.gain):
        if suspect.test.kind not in named:
            echoes.setdefault(suspect.test.kind, suspect)
    # A fault that showed from the start is told as the data show it, not as the corrected residuals do.
    plain = {suspect.key: suspect.diagnosis for suspect in reversed(first)}
    told = [
        replace(each, diagnosis=replace(plain.get(each.key, each.diagnosis), gain=each.diagnosis.gain))
        for each in causes
    ]
    return [*(each.finding(echo=False) for each in told), *(each.finding(echo=True) for each in echoes.values())]


def _suspects(tests: list[Test], adjust: Callable[[str, float], float], skipped: Collection[object]) -> list[_Suspect]:
    failed: dict[str, list[tuple[Test, float]]] = defaultdict(list)
    for test, share in zip(tests, shares_of(tests), strict=True):
        p = adjust(test.kind, test.p / share)
        if p <= LEVEL and test.kind not in skipped and (test.kind, test.column) not in skipped:
            failed[test.kind].append((test, p))
    return [
        _Suspect(test, float(p), test.diagnose())
        for each in failed.values()
        for test, p in sorted(each, key=lambda pair: -pair[0].strength)[:_DIAGNOSED_PER_KIND]
    ]


def _cause(suspects: list[_Suspect], residuals: Residuals) -> _Suspect:
    """The remedy that gains most, whatever the width of the noise.

    A wider noise would paper over any fault. So it is the cause only if no other accounts for most of the excess.
    """
    dispersion = next((each for each in suspects if each.test.kind == "dispersion"), None)

    def merit(suspect: _Suspect) -> float:
        mimicked, least, handicap = _MIMICS.get(suspect.test.kind, (set(), 0.0, 1.0))
        rivalled = any(each.test.kind in mimicked and each.diagnosis.gain > least for each in suspects)
        return suspect.diagnosis.gain / (handicap if rivalled else 1.0)

    others = sorted((each for each in suspects if each is not dispersion), key=merit, reverse=True)
    if dispersion is None:
        return others[0]
    for suspect in others:
        gain, left = suspect.diagnosis.gain, suspect.diagnosis.after.excess
        if gain > 0 and gain + residuals.excess - left > left:
            return suspect
    return dispersion
