"""The one path from sources to what is made of their windows. Every entry point takes it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from torchentropy.data.pipeline.batches import Batch, read_batches
from torchentropy.data.pipeline.reader_pool import Job, Readers, Run, job_lengths, likely_sizes
from torchentropy.data.pipeline.records import Failure, Record, RecordRows, Rows, with_flags
from torchentropy.data.pipeline.schema import (
    MAJORITY,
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

#: Where a job's rows are kept.
Sink = TypeVar("Sink", bound=Rows)
#: Keeps what is wanted of a batch, and of its windows' marks, in a sink.
Add = Callable[[Sink, Batch, np.ndarray], None]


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
        self.sources, self.windowing, self.schema = sources, windowing, schema
        self._sizes = likely_sizes(sources)
        self._opened = open_readers(self._sizes)
        self._stored_labels = stored_labels
        self._is_given = schema is not None
        self._is_fixed = schema is not None and schema.is_fixed
        self._headers: list[Header] = []
        self._fitting: dict[Header, None] = {}
        # The latest header that fitted. It stands for the recordings that repeat it.
        self._usual = Header(())
        self._odd_count = 0

    def __enter__(self) -> "Pipeline":
        """Start the readers, and refuse a mixed archive as far as a look at some files shows it."""
        self.readers = self._opened.__enter__()
        is_alone = not self.schema and len(self.sources) == 1
        try:
            if not is_alone and not self._is_fixed:
                self._survey()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.__exit__(None, None, None)

    def jobs(
        self, new_sink: Callable[[], Sink], add: Add[Sink], with_places: bool = False
    ) -> Iterator[list[RecordRows | Failure]]:
        """Yield the outcomes of the sources in order, a job's at a time.

        Each job gets a new sink, in which `add` keeps what is wanted of each of its batches.

        Raises:
            MismatchError: The first look missed that too many recordings differ.
        """
        edges = pairwise(accumulate(job_lengths(self._sizes, self.readers.job_bytes), initial=0))
        jobs = (Job(self.sources[first:stop]) for first, stop in edges)
        task = partial(_do_job, self.windowing, self.schema, with_places, new_sink, add)
        for outcomes in self.readers.map(task, jobs):
            yield [self._admit(outcome) for outcome in outcomes]
        if self.schema and not self._is_fixed:
            self._require_majority()
            warn_of_names(filter(self.schema.fits, self._fitting), self.schema)

    def _survey(self) -> None:
        """Settle the schema from a look at some files, and the band if that was left open."""
        self.schema, headers = survey(
            self.sources, self.windowing, self.readers, self.schema, self._stored_labels
        )
        if self.schema and self.windowing.band is None and not self._is_given:
            fitting = filter(self.schema.fits, headers)
            band = common_band((header.file_rate, header.rate) for header in fitting)
            self.windowing = replace(self.windowing, band=band)

    def _admit(self, outcome: RecordRows | Header | Failure) -> RecordRows | Failure:
        """Let a recording complete the schema, or turn one that does not fit into a failure."""
        if isinstance(outcome, Header):
            return self._reject(outcome)
        if isinstance(outcome, Failure) or self._is_fixed:
            return outcome
        record, last = outcome.record, self._usual
        # Field by field, since making a header shows in the time for many small files.
        if (record.channels, record.rate, record.units) != (last.channels, last.rate, last.units):
            header = record.header
            # The readers' schema may lack a rate or names that earlier recordings have given.
            schema = self.schema or Schema.of([header], bool(self.windowing.channels))
            assert schema
            order = schema.order(header.channels, header.units)
            if not schema.has_rate(header.rate) or order != tuple(range(len(header.channels))):
                return self._reject(header)
            self.schema, self._usual = schema.completed_by(header), header
            self._fitting[header] = None
        self._headers.append(self._usual)
        return outcome

    def _reject(self, header: Header) -> Failure:
        assert self.schema
        self._headers.append(header)
        self._odd_count += 1
        if self._odd_count > (1 - MAJORITY) * len(self.sources) + 1:
            self._require_majority()
        others = "the store" if self._is_given else "the other recordings"
        difference = self.schema.difference(header, others)
        return Failure(header.name, f"it {difference}, so its features would not be comparable")

    def _require_majority(self) -> None:
        if self.schema and self._odd_count and not self._is_given:
            require_majority(self._headers, self.schema)


def storable(sources: Sequence[Source]) -> list[Source]:
    """Return the sources with escapes for any bytes of a name or label that are not text."""

    def escaped(text: Any) -> Any:
        return text and text.encode(errors="backslashreplace").decode()

    return [
        source
        if f"{source.name}{source.label}".isascii()
        else replace(source, name=escaped(source.name), label=escaped(source.label))
        for source in sources
    ]


def _do_job(
    windowing: Windowing,
    schema: Schema | None,
    with_places: bool,
    new_sink: Callable[[], Sink],
    add: Add[Sink],
    job: Job,
    run: Run,
) -> list[RecordRows | Header | Failure]:
    """Have a reader read a job's sources, keep their rows in one sink, and flag their records."""
    sink, count = new_sink(), 0
    flagged: list[tuple[int, np.ndarray]] = []
    outcomes: list[RecordRows | Header | Failure] = []
    for item in run(partial(read_batches, job, windowing, schema, with_places=with_places)):
        if isinstance(item, Batch):
            # Here and not in the readers, which start far sooner without numba.
            marks, codes = examine(item.samples, item.starts, windowing.window)
            if codes.any():
                flagged.append((count, codes))
            count += len(marks)
            add(sink, item, marks)
            continue
        for outcome, first in item:  # The last item, after every batch.
            if isinstance(outcome, Record):
                record = _with_batch_flags(outcome, first, flagged) if flagged else outcome
                outcomes.append(RecordRows(record, sink, first))
            else:
                outcomes.append(outcome)
    return outcomes


def _with_batch_flags(record: Record, first: int, flagged: list[tuple[int, np.ndarray]]) -> Record:
    """Add to a record, whose windows start at number `first`, the flags that its batches showed.

    `flagged` has the codes of some batches, each with the number of its first window.
    """
    codes = np.zeros((len(record.channels), record.windows), np.uint8)
    for start, batch_codes in flagged:
        low, high = max(first, start), min(first + record.windows, start + batch_codes.shape[1])
        if low < high:
            codes[:, low - first : high - first] = batch_codes[:, low - start : high - start]
    return with_flags(record, codes)
