"""The page of a verdict."""

import pandas as pd

from misspec.plot._comparison import draw_sensitivity, probabilities, quantiles, risks
from misspec.report._page import Page, Picture, Section
from misspec.selection.verdict import Comparison, describe_ranges, headline, readable_table, reason_lines, settings_line


def page(result: Comparison) -> Page:
    scan = result.sensitivity()
    ranges = pd.DataFrame({"verdict": {name: describe_ranges(scan, name) for name in scan.ranges}}).rename_axis("model")
    sections = [
        Section(
            "Risk on replications",
            [
                "A model's risk is its expected loss. The further its own simulations lie from the data, the less "
                "sure we are of the risk it would have if the experiment were repeated.",
                Picture(risks(result), "The distribution of each model's risk."),
                readable_table(result),
                settings_line(result),
            ],
        ),
        Section(
            "Which model beats which",
            [
                f"A model is rejected when a rival does better with a probability above {result.threshold:g}, and the "
                "rival's lower mean loss also passes a paired test against sampling error.",
                Picture(
                    probabilities(result),
                    f"Monte Carlo standard errors are at most {result.probability_error.to_numpy().max():.1g}.",
                ),
            ],
        ),
        Section(
            "Does the verdict depend on c?",
            [
                "c sets how much uncertainty a model's misfit stands for. A rejection that holds over a wide range "
                "needs no calibration.",
                ranges,
                Picture(draw_sensitivity(result, scan), "Only models that trail by more than sampling error appear."),
            ],
        ),
        Section(
            "How well each model predicts its own losses",
            [
                Picture(
                    quantiles(result),
                    "Losses in rising order. For a true model the two lines agree; the gap between them is the "
                    "discrepancy. The area under each grey path is one draw of the risk.",
                )
            ],
        ),
    ]
    return Page("Comparison of models", headline(result), reason_lines(result), result.warnings, sections)
