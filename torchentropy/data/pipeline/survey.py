"""Look at a few recordings before any work, to learn what the rest must be like."""

from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, islice

from torchentropy.data.pipeline.batches import TakeSlot
from torchentropy.data.pipeline.conforming import ConformedRecording
from torchentropy.data.pipeline.reader_pool import Job, Readers, Result, Run
from torchentropy.data.pipeline.records import Failure
from torchentropy.data.pipeline.schema import (
    Header,
    Schema,
    majority_schema,
    require_every_label,
    require_majority,
    unmatched_labels,
)
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.sources.source import Source

# How many files are looked at first, and how many once some are found to differ.
FIRST_LOOK, SECOND_LOOK = 10, 400
MOST_KINDS = 16
# A sample with no majority this large leaves no doubt about the whole.
SAMPLE_MAJORITY = 0.8
_JOB_FILES = 8
_COUNTED_BYTES = 64 << 20
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def survey(
    sources: Sequence[Source],
    windowing: Windowing,
    readers: Readers,
    stored: Schema | None,
    stored_labels: Collection[str | None],
) -> tuple[Schema | None, list[Header]]:
    """Find the schema for `sources`, which is `stored` if there is one, and the headers behind it.

    Raises:
        MismatchError: A whole label differs, or the sample shows that there is no majority.
    """
    sample = _Sample(sources, windowing, readers)
    members: dict[str | None, list[int]] = {}
    for position, source in enumerate(sources):
        members.setdefault(source.label, []).append(position)
    if stored:
        new_labels = [own for label, own in members.items() if label not in stored_labels]
    else:
        new_labels = list(members.values())
        sample.add([*_spread(sources, FIRST_LOOK), *_one_of_each_kind(sources)])
    sample.add_first_usable(new_labels)

    schema = stored or majority_schema(sample.headers(), windowing.channels is not None)
    if schema is None or all(map(schema.fits, sample.headers())):
        return schema, sample.headers()
    if not stored:
        schema = _second_look(sources, sample, schema)
    doubtful = unmatched_labels(sample.headers(), schema, stored_labels)
    sample.add(position for label in doubtful for position in members[label])
    require_every_label(sample.headers(), schema, stored_labels)
    return schema, sample.headers()


def estimate_windows(
    sources: Sequence[Source], sizes: Sequence[int], windowing: Windowing, readers: Readers
) -> tuple[float, tuple[str, ...]]:
    """Estimate how many windows the sources have, by reading a few, and give their channels."""
    positions = _spread(sources, SECOND_LOOK)
    totals = list(accumulate(sizes[position] for position in positions))
    positions = positions[: bisect(totals, _COUNTED_BYTES) + 1]
    jobs = (Job([sources[position]]) for position in positions)
    results = chain.from_iterable(readers.map(partial(_look, _count_windows, windowing), jobs))
    counted_bytes = windows = 0
    channels: tuple[str, ...] = ()
    for position, result in zip(positions, results, strict=True):
        if not isinstance(result, Failure):
            count, own_channels = result
            counted_bytes += sizes[position]
            windows += count
            channels = channels or own_channels
    if not counted_bytes:
        return 0, ()
    return windows / (counted_bytes / sum(sizes)), channels


class _Sample:
    """The sources that have been looked at so far, by their positions in the input."""

    def __init__(self, sources: Sequence[Source], windowing: Windowing, readers: Readers) -> None:
        self._sources, self._readers = sources, readers
        self._task = partial(_look, _read_header, windowing)
        self._seen: dict[int, Header | Failure] = {}

    @property
    def is_whole(self) -> bool:
        return len(self._seen) == len(self._sources)

    def add(self, positions: Iterable[int]) -> None:
        """Look at the sources at these positions, unless that has been done."""
        new = sorted(set(positions) - self._seen.keys())
        sources = [self._sources[position] for position in new]
        size = min(_JOB_FILES, len(new) // FIRST_LOOK + 1)
        jobs = (Job(sources[first : first + size]) for first in range(0, len(new), size))
        results = chain.from_iterable(self._readers.map(self._task, jobs))
        self._seen.update(zip(new, results, strict=True))

    def add_first_usable(self, groups: list[list[int]]) -> None:
        """Look further and further into each group of positions, until one of it has a header."""
        depth = 1
        while groups:
            self.add(position for group in groups for position in group[:depth])
            groups = [
                group for group in groups if depth < len(group) and not self.headers(group[:depth])
            ]
            depth *= 2

    def headers(self, positions: Iterable[int] | None = None) -> list[Header]:
        """Return the headers at these positions, or all of them, in the order of the input."""
        chosen = self._seen.keys() if positions is None else set(positions)
        results = (self._seen[position] for position in sorted(chosen))
        return [result for result in results if isinstance(result, Header)]


def _second_look(sources: Sequence[Source], sample: _Sample, schema: Schema) -> Schema:
    """Settle the schema on a larger sample, and refuse sources that plainly have no majority."""
    spread = _spread(sources, SECOND_LOOK)
    sample.add(spread)
    schema = majority_schema(sample.headers(), schema.positional) or schema
    if sample.is_whole:
        require_majority(sample.headers(), schema)
    elif len(unbiased := sample.headers(spread)) > SECOND_LOOK // 2:
        require_majority(unbiased, schema, SAMPLE_MAJORITY)
    return schema


def _look(
    glance: Callable[[Source, Windowing], Result], windowing: Windowing, job: Job, run: Run
) -> list[Result | Failure]:
    """Have a reader apply `glance` to each source of a job."""
    return list(run(partial(_glance_at_each, glance, job, windowing)))


def _glance_at_each(
    glance: Callable[[Source, Windowing], Result],
    job: Job,
    windowing: Windowing,
    take_slot: TakeSlot,
) -> Iterator[Result | Failure]:
    for source in job:
        try:
            yield glance(source, windowing)
        except Exception as error:  # It is met again when it is read, and reported then.
            yield Failure.of(source, error)


def _read_header(source: Source, windowing: Windowing) -> Header:
    with ConformedRecording(source, windowing) as recording:
        recording.require_window()
        return recording.header


def _count_windows(source: Source, windowing: Windowing) -> tuple[int, tuple[str, ...]]:
    with ConformedRecording(source, windowing) as recording:
        return windowing.count(recording.length()), recording.header.channels


def _spread(sources: Sequence[Source], count: int) -> list[int]:
    """Choose about `count` positions across the sources, at steps that no pattern can match."""
    if len(sources) <= count:
        return list(range(len(sources)))
    return [int(step * _GOLDEN_RATIO % 1 * len(sources)) for step in range(count)]


def _one_of_each_kind(sources: Sequence[Source]) -> list[int]:
    """Choose a source of each kind. Instruments mostly differ by format, and by what is stated."""
    kinds: dict[tuple[object, ...], int] = {}
    for position, source in enumerate(sources):
        suffix = source.name.rpartition(".")[2].lstrip("0123456789")[:8]
        kinds.setdefault((suffix, source.rate, source.resample, source.channels), position)
    return list(islice(kinds.values(), MOST_KINDS))
