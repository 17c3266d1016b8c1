"""The pyloric circuit itself: three cells and seven synapses."""

from collections.abc import Mapping
from dataclasses import replace

from misspec._checks import one_of, positive
from misspec._errors import InputError
from misspec.neuro.pyloric._circuit import CellLike, Circuit, Synapse

PYLORIC_CELLS = ("AB/PD", "LP", "PY")
_CIRCUIT_E = {
    "AB-LP": Synapse("AB/PD", "LP", 30),
    "PD-LP": Synapse("AB/PD", "LP", 30, "acetylcholine"),
    "AB-PY": Synapse("AB/PD", "PY", 10),
    "PD-PY": Synapse("AB/PD", "PY", 3, "acetylcholine"),
    "LP-PD": Synapse("LP", "AB/PD", 30),
    "LP-PY": Synapse("LP", "PY", 1),
    "PY-LP": Synapse("PY", "LP", 30),
}


def three_cell_circuit(
    *,
    ab_pd: CellLike = "AB/PD 2",
    lp: CellLike = "LP 4",
    py: CellLike = "PY 1",
    strengths: Mapping[str, float] | None = None,
    variant: str = "prinz",
) -> Circuit:
    """The circuit of the cells AB/PD, LP and PY. The defaults are circuit e in Fig. 3 of Prinz et al. (2004).

    ``strengths`` replaces any of the seven synapses, in nS: "AB-LP" (30), "PD-LP" (30), "AB-PY" (10), "PD-PY" (3),
    "LP-PD" (30), "LP-PY" (1) and "PY-LP" (30). Those from PD are cholinergic, and the others glutamatergic.
    """
    if not isinstance(strengths, Mapping | None):
        raise InputError(f"strengths must map names of synapses to nS, as in {{'AB-LP': 10}}, not {strengths!r}.")
    synapses = dict(_CIRCUIT_E)
    for name, strength in (strengths or {}).items():
        one_of(name, "A synapse in strengths", synapses)
        synapses[name] = replace(synapses[name], strength=positive(strength, f"strengths[{name!r}]", or_zero=True))
    return Circuit(dict(zip(PYLORIC_CELLS, (ab_pd, lp, py), strict=True)), synapses.values(), variant=variant)
