"""The one path from sources to what is made of their windows. Every entry point takes it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from torchentropy.data.pipeline import schema
from torchentropy.data.pipeline.batches import Batch, Ending, read_batches
from torchentropy.data.pipeline.reader_pool import Job, Readers, Run, file_sizes, job_lengths
from torchentropy.data.pipeline.records import Failure, Record, with_flags
from torchentropy.data.pipeline.schema import Expectation, Form, Sighting, Standard
from torchentropy.data.pipeline.survey import survey
from torchentropy.data.pipeline.windowing import Cutting
from torchentropy.data.quality.marks import examine
from torchentropy.data.sources.source import Source

S = TypeVar("S")
#: Keeps what is wanted of a batch, and of its windows' marks, in a sink.
Add = Callable[[S, Batch, np.ndarray], None]


class Taken(NamedTuple, Generic[S]):
    """A recording whose windows are in `sink`, from number `first` on."""

    record: Record
    sink: S
    first: int


class Intake:
    """Reads sources to one standard, and fails the odd ones by name.

    Attributes:
        standard: None if no source is usable and none was given.
        cutting: With the band that the sources need, if that was left open.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        cutting: Cutting,
        open_readers: Callable[[list[int]], AbstractContextManager[Readers]],
        standard: Standard | None = None,
        stored_labels: Collection[str | None] = (),
    ) -> None:
        self.sources, self.cutting = sources, cutting
        self.sizes = file_sizes(sources)
        self._opened = open_readers(self.sizes)
        self.standard, self._is_given, self._labels = standard, bool(standard), stored_labels
        self._sightings: list[Sighting] = []
        # The latest form that fitted. It stands for the recordings that repeat it.
        self._usual = Sighting("", None, Form((), None))
        self._odd = 0

    def __enter__(self) -> "Intake":
        """Start the readers, and refuse a mixed archive as far as a look at some files shows it."""
        self.readers = self._opened.__enter__()
        try:
            is_alone = not self.standard and len(self.sources) == 1
            if not is_alone and not isinstance(self.standard, Expectation):
                self.standard, sightings = survey(
                    self.sources, self.cutting, self.readers, self.standard, self._labels
                )
                if self.standard and self.cutting.band is None and not self._is_given:
                    rates = [
                        (one.file_rate, one.form.rate)
                        for one in sightings
                        if self.standard.fits(one.form)
                    ]
                    self.cutting = replace(self.cutting, band=schema.common_band(rates))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.__exit__(None, None, None)

    def jobs(
        self, new_sink: Callable[[], S], add: Add[S], with_places: bool = False
    ) -> Iterator[list[Taken[S] | Failure]]:
        """Yield the outcomes of the sources in order, a job's at a time.

        Each job gets a new sink, in which `add` keeps what is wanted of each of its batches.

        Raises:
            MismatchError: The first look missed that too many recordings differ.
        """
        edges = pairwise(accumulate(job_lengths(self.sizes), initial=0))
        jobs = (list(self.sources[first:stop]) for first, stop in edges)
        task = partial(_take, self.cutting, self.standard, with_places, new_sink, add)
        for outcomes in self.readers.map(task, jobs):
            yield [self._admit(outcome) for outcome in outcomes]
        if self.standard and not isinstance(self.standard, Expectation):
            self._require_majority()
            fitting = filter(self.standard.fits, {one.form: None for one in self._sightings})
            schema.warn_of_names(fitting, self.standard)

    def _admit(self, outcome: Taken[S] | Sighting | Failure) -> Taken[S] | Failure:
        if isinstance(outcome, Failure):
            return outcome
        if isinstance(outcome, Sighting):
            return self._reject(outcome)
        if isinstance(self.standard, Expectation):
            return outcome
        record = outcome.record
        if (record.channels, record.rate, record.units) != self._usual.form:
            sighting = Sighting(record.name, record.label, record.form, record.file_rate)
            # The readers' standard may lack a rate or names that earlier recordings have given.
            standard = self.standard or Standard.of([sighting.form], bool(self.cutting.channels))
            assert standard
            order = standard.order(record.channels, record.units)
            if not standard.has_rate(record.rate) or order != tuple(range(len(record.channels))):
                return self._reject(sighting)
            self.standard, self._usual = standard.completed_by(sighting.form), sighting
        self._sightings.append(self._usual)
        return outcome

    def _reject(self, sighting: Sighting) -> Failure:
        assert self.standard
        self._sightings.append(sighting)
        self._odd += 1
        if self._odd > (1 - schema.MAJORITY) * len(self.sources) + 1:
            self._require_majority()
        others = "the store" if self._is_given else "the other recordings"
        difference = self.standard.difference(sighting.form, others)
        return Failure(sighting.name, f"it {difference}, so its features would not be comparable")

    def _require_majority(self) -> None:
        if self.standard and self._odd and not self._is_given:
            schema.require_majority(self._sightings, self.standard)


def storable(sources: Sequence[Source]) -> list[Source]:
    """The sources, with escapes for any bytes of a name or label that are not text."""

    def escaped(text: Any) -> Any:
        return text and text.encode(errors="backslashreplace").decode()

    return [
        source
        if f"{source.name}{source.label}".isascii()
        else replace(source, name=escaped(source.name), label=escaped(source.label))
        for source in sources
    ]


def _take(
    cutting: Cutting,
    standard: Standard | None,
    with_places: bool,
    new_sink: Callable[[], S],
    add: Add[S],
    job: Job,
    run: Run,
) -> list[Taken[S] | Sighting | Failure]:
    sink, count = new_sink(), 0
    endings: list[Ending] = []
    flagged: list[tuple[int, np.ndarray]] = []
    for item in run(partial(read_batches, job, cutting, standard, with_places=with_places)):
        if isinstance(item, Batch):
            # Here and not in the readers, which start far sooner without numba.
            marks, codes = examine(item.samples, item.starts, cutting.window)
            flagged += [(count, codes)] * bool(codes.any())
            count += len(marks)
            add(sink, item, marks)
        else:
            endings = item
    return [
        Taken(_with_flags(end, first, flagged), sink, first) if isinstance(end, Record) else end
        for end, first in endings
    ]


def _with_flags(record: Record, first: int, flagged: list[tuple[int, np.ndarray]]) -> Record:
    """`flagged` has the codes of some batches, each with the number of its first window."""
    if not flagged:
        return record
    codes = np.zeros((len(record.channels), record.windows), np.uint8)
    for start, some in flagged:
        low, high = max(first, start), min(first + record.windows, start + some.shape[1])
        if low < high:
            codes[:, low - first : high - first] = some[:, low - start : high - start]
    return with_flags(record, codes)
