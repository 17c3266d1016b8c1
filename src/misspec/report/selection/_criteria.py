"""The page of the classical criteria."""

import misspec.selection.criteria as words
from misspec.report._page import Page, Section
from misspec.selection.criteria import Criteria

_CAUTION = (
    "These criteria describe the data at hand. Any steady difference between two models, however slight, makes them "
    "certain once there are enough observations. They do not ask whether it would survive a replication."
)


def criteria_page(result: Criteria) -> Page:
    return Page(
        title="misspec: classical criteria",
        conclusion=words.headline(result),
        summary=words.preference_lines(result),
        warnings=result.warnings,
        sections=sections(result),
    )


def sections(result: Criteria) -> list[Section]:
    blocks = [f"{words.headline(result)} {words.settings_line(result)}"]
    if words.available(result):
        blocks.append(words.readable_values(result, stacked=False))
    if result.contenders:
        blocks += [words.DIFFERENCES_TITLE, words.readable_differences(result)]
    return [Section("Classical criteria", [*blocks, *words.need_lines(result), _CAUTION])]
