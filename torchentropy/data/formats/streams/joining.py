"""Choose among a file's channels, and join those that are one recording."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.wording import MANY, listing
from torchentropy.data.columns.axes import TIME
from torchentropy.data.columns.breaks import JumpFinder
from torchentropy.data.columns.channels import Channel, find_channels, names_of
from torchentropy.data.columns.column import FileColumn, ReadColumns, read_whole
from torchentropy.data.columns.rates import Rate
from torchentropy.data.formats.streams.starts import start_in_clock
from torchentropy.data.formats.streams.stream import (
    NO_SIGNAL,
    ReadingNote,
    Stream,
    Wanted,
    check_count,
    choose,
)

# Rates from two time columns differ in their last digits.
_SAME_RATE = 1e-3
# A multiplexer samples its channels in turn, so they start up to a sample apart.
_SAME_START = 1.5


@np.errstate(invalid="ignore", over="ignore")
def stream_columns(
    columns: Sequence[FileColumn],
    read: ReadColumns,
    wanted: Wanted,
    segments: Mapping[int, bool] | None = None,
) -> Stream:
    """Stream the wanted channels, or all the vibration if it is one recording.

    Args:
        columns: All that the file holds.
        read: Reads some of them.
        wanted: The user's choice.
        segments: Whether a break comes before each segment, by its first row. `read` may add to it.
    """
    channels, others = find_channels(columns)
    names = names_of([channel.column for channel in channels])
    positions = _positions(channels, names, wanted)
    chosen, chosen_names = [channels[at] for at in positions], [names[at] for at in positions]
    rate = _shared_rate(chosen, chosen_names, is_asked=wanted is not None)
    passed = {
        name: _why_no_vibration(channel) or "not chosen"
        for at, (name, channel) in enumerate(zip(names, channels, strict=True))
        if at not in positions
    }
    left_out = [(columns[at].name or f"column {at + 1}", others[at]) for at in sorted(others)]
    # Where one table holds several rates, the slower columns end in empty cells.
    is_padded = (
        rate is not None
        and chosen[0].column.length is None
        and any(own and own.hz != rate.hz for own in (channel.rate for channel in channels))
    )
    breaks = sorted({sample for channel in chosen for sample in channel.column.breaks})
    stated = dict.fromkeys(breaks, True) if segments is None else segments
    return Stream(
        tuple(chosen_names),
        rate,
        lambda: _blocks(chosen, read, stated, breaks, is_padded),
        breaks=breaks,
        notes=_notes(passed if wanted is None else {}, chosen[0].timing.is_backwards),
        units=tuple(_bare_unit(channel.column.unit) for channel in chosen),
        left_out=[*left_out, *passed.items()],
        started=start_in_clock(chosen[0], columns),
    )


def _notes(passed: Mapping[str, str], is_backwards: bool) -> list[Note]:
    """Say which channels were passed over unasked, and whether the rows are read backwards."""
    notes = []
    if unusual := {name: cause for name, cause in passed.items() if cause != TIME}:
        named = listing([f"{name} ({cause})" for name, cause in unusual.items()], MANY)
        text = f"Left out as no vibration: {named}"
        notes.append(Note(ReadingNote.SIDE_CHANNELS, text, channels=unusual))
    if is_backwards:
        text = "Its time runs backwards, so it is read from its last row to its first"
        notes.append(Note(ReadingNote.TIME_BACKWARDS, text))
    return notes


def _bare_unit(unit: str) -> str:
    return re.sub(r"^[\[(](.*)[\])]$|^-$", r"\1", unit)


def _why_no_vibration(channel: Channel) -> str:
    axis = channel.column.other_axis
    return f"a function of {axis}" if axis else channel.side


def _positions(channels: Sequence[Channel], names: list[str], wanted: Wanted) -> list[int]:
    """Return the positions of the channels to read, or refuse one that cannot be read."""
    if wanted is None:
        positions = _default_positions(channels, names)
    else:
        positions = _asked_positions(channels, names, wanted)
    for at in positions:
        column = channels[at].column
        if column.other_axis:
            raise ValueError(
                f"holds a spectrum or other function of {column.other_axis} ({names[at]}), not a "
                "time signal: export the waveform"
            )
        if column.fault:
            others = f"; {option('channels')} can choose the rest" if len(channels) > 1 else ""
            raise ValueError(column.fault + others)
    return positions


def _default_positions(channels: Sequence[Channel], names: list[str]) -> list[int]:
    """Return the positions of the vibration, or else of the spectra, which are refused by name."""
    if vibration := [at for at, channel in enumerate(channels) if not _why_no_vibration(channel)]:
        check_count(len(vibration))
        return vibration
    if spectra := [at for at, channel in enumerate(channels) if channel.column.other_axis]:
        return spectra
    if not channels:
        raise ValueError(NO_SIGNAL)
    sides = [f"{name} ({channel.side})" for name, channel in zip(names, channels, strict=True)]
    raise ValueError(
        f"holds no vibration, only {listing(sides, MANY)}: "
        f"to read one, name it in {option('channels')}"
    )


def _asked_positions(
    channels: Sequence[Channel], names: list[str], wanted: Sequence[str | int]
) -> list[int]:
    aliases = [
        f"ch{at}" if channel.column.is_renamed else channel.column.path
        for at, channel in enumerate(channels)
    ]
    asked = [place for item in wanted for place in _places(item, channels, [*names, *aliases])]
    return choose(names, asked, aliases)


def _places(item: str | int, channels: Sequence[Channel], known: list[str]) -> list[str | int]:
    """Return the positions in the group or struct that `item` names, if it names no channel."""
    text = str(item).strip().casefold()
    if text.isdecimal() or text in (name.strip().casefold() for name in known):
        return [item]
    inside: list[str | int] = [
        at
        for at, channel in enumerate(channels)
        if f"/{text}/" in f"/{channel.column.path.casefold()}/"
    ]
    return [at for at in inside if not channels[int(at)].side] or inside or [item]


def _shared_rate(chosen: Sequence[Channel], names: list[str], is_asked: bool) -> Rate | None:
    """Return the rate of channels that are one recording, and refuse those that are not."""
    rates = [channel.rate for channel in chosen]
    known = [rate.hz for rate in rates if rate]
    starts = [channel.start for channel in chosen if channel.start is not None]
    spread = max(starts) - min(starts) if starts else 0
    columns = [channel.column for channel in chosen]
    owners = {column.group if column.row is None else (column.path,) for column in columns}
    if known and max(known) > min(known) * (1 + _SAME_RATE):
        cause = "have different rates, so are not"
    elif known and spread * known[0] > _SAME_START:
        lengths = [column.length / known[0] for column in columns if column.length]
        apart = "do not overlap in time" if lengths and spread >= max(lengths) else "do not align"
        cause = f"start {spread:g} s apart and {apart}, so are not"
    elif len({column.length for column in columns}) > 1:
        cause = "differ in length, so are not"
    elif len(owners) > 1 and not is_asked:
        cause = "may not be"
    else:
        given = [rate for rate in rates if rate is not None]
        return max(given, key=lambda rate: (bool(rate), bool(rate.doubt)), default=None)
    found = listing([_offer(*pair) for pair in zip(names, chosen, strict=True)], MANY)
    raise ValueError(
        f"holds channels that {cause} one recording: {found}; choose with {option('channels')}"
    )


def _offer(name: str, channel: Channel) -> str:
    facts = []
    if channel.column.length:
        facts.append(f"{channel.column.length} samples")
    if rate := channel.rate:
        facts.append(f"at {rate.hz:g} Hz")
    return f"{name} ({' '.join(facts)})" if facts else name


def _blocks(
    chosen: Sequence[Channel],
    read: ReadColumns,
    segments: Mapping[int, bool],
    breaks: list[int],
    is_padded: bool,
) -> Iterator[np.ndarray]:
    """Yield the channels' samples, and read their clocks along with them to fill in `breaks`."""
    positions, followed = [channel.position for channel in chosen], []
    for clock in {id(channel.timing.clock): channel.timing.clock for channel in chosen}.values():
        if clock:
            span = slice(len(positions), len(positions) + len(clock.weights))
            followed.append((clock, span, JumpFinder(clock.unit, clock.is_counter)))
            positions += clock.weights
    blocks = read(positions)
    if chosen[0].timing.is_backwards:
        refusal = "has time that runs backwards, and is too large to turn round: sort it by time"
        blocks = iter([[values[::-1] for values in read_whole(blocks, refusal)]])
    jumps: set[int] = set()
    for block in blocks:
        if is_padded:
            block = np.compress(~np.isnan(block).all(axis=0), block, axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            for clock, span, finder in followed:
                jumps.update(finder.find(clock.times(block[span])))  # type: ignore[arg-type]
        if jumps or segments:
            # A segment's own header knows better than a time column that starts again with it.
            breaks[:] = sorted(at for at in {*jumps, *segments} if segments.get(at, True))
        yield block[0][None] if len(chosen) == 1 else np.asarray(block[: len(chosen)])
