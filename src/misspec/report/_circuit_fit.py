"""The page of a circuit's fit."""

from misspec.neuro.pyloric import CircuitFit
from misspec.plot.pyloric import rhythms, solutions
from misspec.report._page import Block, Page, Picture, Section, Stage


def circuit_fit_page(fit: CircuitFit) -> Page:
    headline, _, cost = fit._conclusion.partition(". ")
    rhythm: list[Block] = [
        Picture(rhythms(fit), "Each circuit's voltages, from the start of a burst of the pacemaker."),
        "Times are in ms, and phases in cycles. The misfit is the largest relative error of a feature, as the root "
        "mean square over 60 cycles at the full tolerance.",
        fit.features.round(3),
    ]
    sections = [Section("The rhythm", rhythm, Stage.DATA)]
    if fit.circuits:
        caption = (
            "Left: each circuit's value within the bounds. Right: the largest change of a feature when that parameter "
            "alone is halved or doubled, as the median over the circuits. A full bar means that the rhythm is lost."
        )
        table = fit.values.map(lambda value: float(f"{value:.3g}")).join(fit.parameters[["unit", "role"]])
        sections.append(Section("The parameters", [Picture(solutions(fit), caption), table], Stage.PARAMETERS))
    if len(fit.circuits) > 1:
        n_pairs = len(fit.circuits) * (len(fit.circuits) - 1) // 2
        plan = fit.plan().round(2).reset_index()
        plan.index = [
            f"{level:g} nA into {cell}" for cell, level in zip(plan.pop("cell"), plan.pop("current"), strict=True)
        ]
        advice = (
            f"This rhythm cannot choose among the circuits, but an injected current can. Of the {n_pairs} pairs of "
            f"circuits, the table counts those in which a feature then differs by over {200 * fit.within:g}%. "
            "Separation is the least such difference of any pair. Rhythmic counts the circuits that keep the rhythm. "
            "These runs have no noise; plan(noise=...) ranks the currents under yours."
        )
        sections.append(Section("What to measure next", [advice, plan], Stage.NEXT))
    sections.append(Section("The starts", [fit.starts.round(3)], Stage.DETAILS))
    return Page("A circuit's fit", f"{headline}.", [*fit.findings, cost], fit.warnings, sections)
