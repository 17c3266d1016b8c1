"""The sections on the outcomes' distribution and on subjects, for the fits that call for them."""

from misspec.curves import Fits
from misspec.plot.curves import MOST_SUBJECTS, distributions, subjects, with_distribution, with_subjects
from misspec.report._page import Picture, Section


def noise_sections(result: Fits) -> list[Section]:
    sections = []
    if names := with_distribution(result):
        sections.append(Section("The distribution", [Picture(*distributions(result, names))]))
    if names := with_subjects(result):
        table = result.models[names[0]].subjects
        caption = (
            "Each subject's most likely curve, given its own rows and how subjects vary. It lies between the typical "
            f"curve and a fit to that subject alone. The table has each subject's values under {names[0]}."
        )
        if len(table) > MOST_SUBJECTS:
            caption += f" Only the first {MOST_SUBJECTS} of the {len(table):,} subjects are shown."
        sections.append(Section("Subjects", [Picture(subjects(result, names), caption), table.head(MOST_SUBJECTS)]))
    return sections
