"""The one path from sources to what is made of their windows. Every entry point takes it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from torchentropy.data.pipeline.batches import Batch, Ending, read_batches
from torchentropy.data.pipeline.reader_pool import Job, Readers, Run, file_sizes, job_lengths
from torchentropy.data.pipeline.records import Failure, Record, with_flags
from torchentropy.data.pipeline.schema import (
    MAJORITY,
    Expectation,
    Form,
    Header,
    Schema,
    common_band,
    require_majority,
    warn_of_names,
)
from torchentropy.data.pipeline.survey import survey
from torchentropy.data.pipeline.windowing import Windowing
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


class Pipeline:
    """Reads sources to one schema, and fails the odd ones by name.

    Attributes:
        schema: None if no source is usable and none was given.
        windowing: With the band that the sources need, if that was left open.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        windowing: Windowing,
        open_readers: Callable[[list[int]], AbstractContextManager[Readers]],
        schema: Schema | None = None,
        stored_labels: Collection[str | None] = (),
    ) -> None:
        self.sources, self.windowing = sources, windowing
        self.sizes = file_sizes(sources)
        self._opened = open_readers(self.sizes)
        self.schema, self._is_given, self._labels = schema, bool(schema), stored_labels
        self._headers: list[Header] = []
        # The latest form that fitted. It stands for the recordings that repeat it.
        self._usual = Header("", None, Form((), None))
        self._odd = 0

    def __enter__(self) -> "Pipeline":
        """Start the readers, and refuse a mixed archive as far as a look at some files shows it."""
        self.readers = self._opened.__enter__()
        try:
            is_alone = not self.schema and len(self.sources) == 1
            if not is_alone and not isinstance(self.schema, Expectation):
                self.schema, headers = survey(
                    self.sources, self.windowing, self.readers, self.schema, self._labels
                )
                if self.schema and self.windowing.band is None and not self._is_given:
                    rates = [
                        (one.file_rate, one.form.rate)
                        for one in headers
                        if self.schema.fits(one.form)
                    ]
                    self.windowing = replace(self.windowing, band=common_band(rates))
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
        task = partial(_take, self.windowing, self.schema, with_places, new_sink, add)
        for outcomes in self.readers.map(task, jobs):
            yield [self._admit(outcome) for outcome in outcomes]
        if self.schema and not isinstance(self.schema, Expectation):
            self._require_majority()
            fitting = filter(self.schema.fits, {one.form: None for one in self._headers})
            warn_of_names(fitting, self.schema)

    def _admit(self, outcome: Taken[S] | Header | Failure) -> Taken[S] | Failure:
        if isinstance(outcome, Failure):
            return outcome
        if isinstance(outcome, Header):
            return self._reject(outcome)
        if isinstance(self.schema, Expectation):
            return outcome
        record = outcome.record
        if (record.channels, record.rate, record.units) != self._usual.form:
            header = Header(record.name, record.label, record.form, record.file_rate)
            # The readers' schema may lack a rate or names that earlier recordings have given.
            schema = self.schema or Schema.of([header.form], bool(self.windowing.channels))
            assert schema
            order = schema.order(record.channels, record.units)
            if not schema.has_rate(record.rate) or order != tuple(range(len(record.channels))):
                return self._reject(header)
            self.schema, self._usual = schema.completed_by(header.form), header
        self._headers.append(self._usual)
        return outcome

    def _reject(self, header: Header) -> Failure:
        assert self.schema
        self._headers.append(header)
        self._odd += 1
        if self._odd > (1 - MAJORITY) * len(self.sources) + 1:
            self._require_majority()
        others = "the store" if self._is_given else "the other recordings"
        difference = self.schema.difference(header.form, others)
        return Failure(header.name, f"it {difference}, so its features would not be comparable")

    def _require_majority(self) -> None:
        if self.schema and self._odd and not self._is_given:
            require_majority(self._headers, self.schema)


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
    windowing: Windowing,
    schema: Schema | None,
    with_places: bool,
    new_sink: Callable[[], S],
    add: Add[S],
    job: Job,
    run: Run,
) -> list[Taken[S] | Header | Failure]:
    sink, count = new_sink(), 0
    endings: list[Ending] = []
    flagged: list[tuple[int, np.ndarray]] = []
    for item in run(partial(read_batches, job, windowing, schema, with_places=with_places)):
        if isinstance(item, Batch):
            # Here and not in the readers, which start far sooner without numba.
            marks, codes = examine(item.samples, item.starts, windowing.window)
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
