"""Choose the changes that a page tells of, and put a change or a place into words."""

import os

from torchentropy.common.wording import counted, decibels, listing
from torchentropy.monitoring.inspection.changes import LEAST_DECIBELS, Change, Move
from torchentropy.monitoring.inspection.overview import Overview


def is_of_classes(overview: Overview) -> bool:
    """Tell whether the page is about how its series differ, rather than about a change.

    Labelled folders may be machines, so a lasting rise over recordings comes first even then.
    """
    time_series = overview.time_series
    is_over_time = time_series.unit == "recording" or any(entry.time for entry in overview.entries)
    has_risen = any(change.is_lasting_rise for change in overview.changes)
    return len(time_series.series) > 1 and not (has_risen and is_over_time)


def told_changes(overview: Overview) -> list[Change]:
    """Return the two first lasting changes and a brief one. The third must be a level's."""
    lasting = [change for change in overview.changes if change.is_lasting][:2]
    brief = [change for change in overview.changes if not change.is_lasting][:1]
    told = sorted([*lasting, *brief], key=Change.rank, reverse=True)
    return [*told[:2], *(change for change in told[2:] if change.is_level)]


def change_words(overview: Overview, change: Change) -> str:
    """Describe one change in a sentence, with its files."""
    time_series, lead = overview.time_series, change.lead
    subject = overview.title(lead.column)
    moves = f"the {subject} {_verb(lead)}" if change.is_level else f"{subject} {_verb(lead)}"
    size = _move_words(overview, lead)
    if change.is_lasting:
        start = place_words(overview, change.mark)
        if time_series.width > 1 and time_series.unit == "recording":
            start = f"about {start}"
        if change.is_partial:
            moves += " in some windows"
        word = "from" if change.kind == "drift" else "at"
        text = f"{word} {start}, {moves} {size}{_course_words(overview, change)}"
    else:
        peak = place_words(overview, change.window, change.is_partial)
        text = f"at {peak}, {moves} briefly {size}"
    series = overview.entries[time_series.owners(change.window)].series
    return sentence_within(overview, series, text)


def companion_words(overview: Overview, change: Change, most: int = 3) -> str:
    """Name the features that moved most with a change in a sentence, or return "" for none."""
    moves = [
        f"{overview.title(move.column)} {_verb(move)} by {abs(move.deviations):,.0f} times its "
        "scatter"
        for move in change.features
        if move.column != change.lead.column
    ]
    return f"With it, {listing(moves[:most])}." if moves else ""


def place_words(overview: Overview, window: int, is_exact: bool = False) -> str:
    """Name a window's file and date, and its place in that if points are windows or `is_exact`."""
    time_series, table = overview.time_series, overview.table
    owner = int(time_series.owners(window))
    entry = overview.entries[owner]
    if time_series.unit == "recording" and not is_exact:
        return str(entry)
    sample = (window - time_series.firsts[owner]) * table.settings.step
    if not sample:
        return f"the start of {entry}"
    place = f"{sample / table.rate:,.2f} s" if table.rate else f"sample {sample:,}"
    return f"{place} of {entry}"


def size_words(difference: float) -> str:
    """Write how far two levels differ, without its sign."""
    return decibels(abs(difference), fine_below=10)


def sentence_within(overview: Overview, series: str, text: str) -> str:
    """Make a sentence about one series, which it names if there are others and no path does."""
    if len(overview.time_series.series) > 1 and f" {series}{os.sep}" not in text:
        text = f"within {series}, {text}"
    return f"{text[0].upper()}{text[1:]}."


def _verb(move: Move) -> str:
    return "rises" if move.size > 0 else "falls"


def _move_words(overview: Overview, move: Move) -> str:
    if move.column not in overview.levels:
        scatter = f"{abs(move.deviations):.0f} times its scatter"
        return f"from {move.before:.3g} to {move.after:.3g} ({scatter})"
    factor = 10 ** (move.size / 20)
    if factor >= 10:
        amplitude = f"{factor:,.0f} times"
    elif factor > 1:
        amplitude = f"{factor:.1f} times"
    else:
        amplitude = f"{100 * factor:.2g}% of"
    return f"by {size_words(move.size)} (to {amplitude} the amplitude)"


def _course_words(overview: Overview, change: Change) -> str:
    """Say how long a lasting change takes, and how much of it lasts until when."""
    time_series, lead = overview.time_series, change.lead
    taken = change.reached - change.first
    over = f" over {counted(taken * time_series.width + 1, time_series.unit)}" if taken else ""
    if change.last == change.end and change.end - change.reached <= taken / 10:
        return f"{over}, up to the end" if taken else ", and nothing follows"
    until = "the end"
    if change.last < change.end:
        until = place_words(overview, time_series.edges[change.last])
    if change.is_level and abs(lead.after - change.held) >= LEAST_DECIBELS:
        return f"{over}, of which {size_words(change.held - lead.before)} last until {until}"
    return f"{over}, and stays so until {until}"
