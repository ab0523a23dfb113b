"""Look at a few recordings before any work, to learn what the rest must be like."""

from bisect import bisect
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice

from torchentropy.data.pipeline.batches import TakeSlot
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
from torchentropy.data.pipeline.spans import OpenSource
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.sources.source import Source

FIRST_LOOK, SECOND_LOOK, MOST_KINDS = 10, 400, 16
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
    """The schema for `sources`, which is `stored` if there is one, and the headers behind it.

    Raises:
        MismatchError: A whole label differs, or the sample shows that there is no majority.
    """
    seen: dict[int, Header | Failure] = {}

    def look_at(positions: Collection[int]) -> list[Header]:
        """Look at these too, and return all headers so far in the order of the input."""
        new = sorted(set(positions) - seen.keys())
        size = min(_JOB_FILES, len(new) // FIRST_LOOK + 1)
        jobs = ([sources[at] for at in new[i : i + size]] for i in range(0, len(new), size))
        results = (
            one for some in readers.map(partial(_look, _sight, windowing), jobs) for one in some
        )
        seen.update(zip(new, results, strict=True))
        return [one for _, one in sorted(seen.items()) if isinstance(one, Header)]

    members: dict[str | None, list[int]] = {}
    for at, source in enumerate(sources):
        members.setdefault(source.label, []).append(at)
    unseen = [own for label, own in members.items() if not stored or label not in stored_labels]
    headers = look_at([] if stored else [*_spread(sources, FIRST_LOOK), *_kinds(sources)])
    depth = 1
    while unseen:  # Each new label's first usable recording.
        headers = look_at([at for own in unseen for at in own[:depth]])
        unseen = [
            own
            for own in unseen
            if depth < len(own) and all(isinstance(seen[at], Failure) for at in own[:depth])
        ]
        depth *= 2

    schema = stored or majority_schema(headers, windowing.channels is not None)
    if schema is None or all(schema.fits(one.form) for one in headers):
        return schema, headers
    if not stored:
        headers = look_at(_spread(sources, SECOND_LOOK))
        schema = majority_schema(headers, schema.positional) or schema
        if len(seen) == len(sources):
            require_majority(headers, schema)
        elif len(spread := _spread_headers(sources, seen)) > SECOND_LOOK // 2:
            require_majority(spread, schema, SAMPLE_MAJORITY)
    doubtful = unmatched_labels(headers, schema, stored_labels)
    headers = look_at([at for label in doubtful for at in members[label]])
    require_every_label(headers, schema, stored_labels)
    return schema, headers


def estimate_windows(
    sources: Sequence[Source], sizes: Sequence[int], windowing: Windowing, readers: Readers
) -> tuple[float, tuple[str, ...]]:
    """About how many windows the sources have, from reading a few through, and their channels."""
    sample = _spread(sources, SECOND_LOOK)
    sample = sample[: bisect([*accumulate(sizes[at] for at in sample)], _COUNTED_BYTES) + 1]
    jobs = ([sources[at]] for at in sample)
    results = zip(sample, readers.map(partial(_look, _count, windowing), jobs), strict=True)
    counted = [(sizes[at], one) for at, (one,) in results if not isinstance(one, Failure)]
    if not counted:
        return 0, ()
    share = sum(size for size, _ in counted) / sum(sizes)
    return sum(count for _, (count, _) in counted) / share, counted[0][1][1]


def _look(
    glance: Callable[[Source, Windowing], Result], windowing: Windowing, job: Job, run: Run
) -> list[Result | Failure]:
    return list(run(partial(_reader_task, glance, job, windowing)))


def _reader_task(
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


def _sight(source: Source, windowing: Windowing) -> Header:
    with OpenSource(source, windowing) as opened:
        return opened.header()


def _count(source: Source, windowing: Windowing) -> tuple[int, tuple[str, ...]]:
    with OpenSource(source, windowing) as opened:
        return windowing.count(opened.length()), opened.form.channels


def _spread(sources: Sequence[Source], count: int) -> list[int]:
    """About `count` positions across the sources, at steps that no pattern in them can match."""
    if len(sources) <= count:
        return list(range(len(sources)))
    return [int(step * _GOLDEN_RATIO % 1 * len(sources)) for step in range(count)]


def _spread_headers(sources: Sequence[Source], seen: dict[int, Header | Failure]) -> list[Header]:
    sample = (seen[at] for at in sorted(set(_spread(sources, SECOND_LOOK))))
    return [one for one in sample if isinstance(one, Header)]


def _kinds(sources: Sequence[Source]) -> list[int]:
    """One source of each kind. Instruments mostly differ by format, and by what is stated."""
    kinds: dict[tuple[object, ...], int] = {}
    for at, source in enumerate(sources):
        suffix = source.name.rpartition(".")[2].lstrip("0123456789")[:8]
        kinds.setdefault((suffix, source.rate, source.resample, source.channels), at)
    return list(islice(kinds.values(), MOST_KINDS))
