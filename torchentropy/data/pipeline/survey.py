"""Look at a few recordings before any work, to learn what the rest must be like."""

from bisect import bisect
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice

from torchentropy.data.pipeline import schema
from torchentropy.data.pipeline.batches import TakeSlot
from torchentropy.data.pipeline.reader_pool import Job, Readers, Result, Run
from torchentropy.data.pipeline.records import Failure
from torchentropy.data.pipeline.schema import Sighting, Standard
from torchentropy.data.pipeline.spans import OpenSource
from torchentropy.data.pipeline.windowing import Cutting
from torchentropy.data.sources.source import Source

FIRST_LOOK, SECOND_LOOK, MOST_KINDS = 10, 400, 16
# A sample with no majority this large leaves no doubt about the whole.
SAMPLE_MAJORITY = 0.8
_JOB_FILES = 8
_COUNTED_BYTES = 64 << 20
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def survey(
    sources: Sequence[Source],
    cutting: Cutting,
    readers: Readers,
    stored: Standard | None,
    stored_labels: Collection[str | None],
) -> tuple[Standard | None, list[Sighting]]:
    """The standard for `sources`, which is `stored` if there is one, and the sightings behind it.

    Raises:
        MismatchError: A whole label differs, or the sample shows that there is no majority.
    """
    seen: dict[int, Sighting | Failure] = {}

    def look_at(positions: Collection[int]) -> list[Sighting]:
        """Look at these too, and return all sightings so far in the order of the input."""
        new = sorted(set(positions) - seen.keys())
        size = min(_JOB_FILES, len(new) // FIRST_LOOK + 1)
        jobs = ([sources[at] for at in new[i : i + size]] for i in range(0, len(new), size))
        results = (
            one for some in readers.map(partial(_look, _sight, cutting), jobs) for one in some
        )
        seen.update(zip(new, results, strict=True))
        return [one for _, one in sorted(seen.items()) if isinstance(one, Sighting)]

    members: dict[str | None, list[int]] = {}
    for at, source in enumerate(sources):
        members.setdefault(source.label, []).append(at)
    unseen = [own for label, own in members.items() if not stored or label not in stored_labels]
    sightings = look_at([] if stored else [*_spread(sources, FIRST_LOOK), *_kinds(sources)])
    depth = 1
    while unseen:  # Each new label's first usable recording.
        sightings = look_at([at for own in unseen for at in own[:depth]])
        unseen = [
            own
            for own in unseen
            if depth < len(own) and all(isinstance(seen[at], Failure) for at in own[:depth])
        ]
        depth *= 2

    standard = stored or schema.elect(sightings, cutting.channels is not None)
    if standard is None or all(standard.fits(one.form) for one in sightings):
        return standard, sightings
    if not stored:
        sightings = look_at(_spread(sources, SECOND_LOOK))
        standard = schema.elect(sightings, standard.positional) or standard
        if len(seen) == len(sources):
            schema.require_majority(sightings, standard)
        elif len(spread := _spread_sightings(sources, seen)) > SECOND_LOOK // 2:
            schema.require_majority(spread, standard, SAMPLE_MAJORITY)
    doubtful = schema.unmatched_labels(sightings, standard, stored_labels)
    sightings = look_at([at for label in doubtful for at in members[label]])
    schema.require_every_label(sightings, standard, stored_labels)
    return standard, sightings


def estimate_windows(
    sources: Sequence[Source], sizes: Sequence[int], cutting: Cutting, readers: Readers
) -> tuple[float, tuple[str, ...]]:
    """About how many windows the sources have, from reading a few through, and their channels."""
    sample = _spread(sources, SECOND_LOOK)
    sample = sample[: bisect([*accumulate(sizes[at] for at in sample)], _COUNTED_BYTES) + 1]
    jobs = ([sources[at]] for at in sample)
    results = zip(sample, readers.map(partial(_look, _count, cutting), jobs), strict=True)
    counted = [(sizes[at], one) for at, (one,) in results if not isinstance(one, Failure)]
    if not counted:
        return 0, ()
    share = sum(size for size, _ in counted) / sum(sizes)
    return sum(count for _, (count, _) in counted) / share, counted[0][1][1]


def _look(
    glance: Callable[[Source, Cutting], Result], cutting: Cutting, job: Job, run: Run
) -> list[Result | Failure]:
    return list(run(partial(_errand, glance, job, cutting)))


def _errand(
    glance: Callable[[Source, Cutting], Result], job: Job, cutting: Cutting, take_slot: TakeSlot
) -> Iterator[Result | Failure]:
    for source in job:
        try:
            yield glance(source, cutting)
        except Exception as error:  # It is met again when it is read, and reported then.
            yield Failure.of(source, error)


def _sight(source: Source, cutting: Cutting) -> Sighting:
    with OpenSource(source, cutting) as opened:
        return opened.sighting()


def _count(source: Source, cutting: Cutting) -> tuple[int, tuple[str, ...]]:
    with OpenSource(source, cutting) as opened:
        return cutting.count(opened.length()), opened.form.channels


def _spread(sources: Sequence[Source], count: int) -> list[int]:
    """About `count` positions across the sources, at steps that no pattern in them can match."""
    if len(sources) <= count:
        return list(range(len(sources)))
    return [int(step * _GOLDEN_RATIO % 1 * len(sources)) for step in range(count)]


def _spread_sightings(
    sources: Sequence[Source], seen: dict[int, Sighting | Failure]
) -> list[Sighting]:
    sample = (seen[at] for at in sorted(set(_spread(sources, SECOND_LOOK))))
    return [one for one in sample if isinstance(one, Sighting)]


def _kinds(sources: Sequence[Source]) -> list[int]:
    """One source of each kind. Instruments mostly differ by format, and by what is stated."""
    kinds: dict[tuple[object, ...], int] = {}
    for at, source in enumerate(sources):
        suffix = source.name.rpartition(".")[2].lstrip("0123456789")[:8]
        kinds.setdefault((suffix, source.rate, source.resample, source.channels), at)
    return list(islice(kinds.values(), MOST_KINDS))
