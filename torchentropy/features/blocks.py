"""Blocks: the groups of columns that an `Extractor` sets side by side."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from torch import Tensor

from torchentropy import backends
from torchentropy.backends.operations import Entropies, shortest_window
from torchentropy.features.columns import Column, channel_columns
from torchentropy.functional.inputs import check, check_pair
from torchentropy.methods import Configurable, Measure, View, Whole, probes


@dataclass(frozen=True)
class Block(Configurable, ABC):
    """A group of feature columns. Its fields are its JSON config, and `name` starts its columns."""

    @abstractmethod
    def columns(self, channels: Sequence[str]) -> Sequence[Column | str]:
        """The columns, or just their names, such as `DE.node0`. The extractor adds the block's."""

    @abstractmethod
    def check(self, length: int) -> None:
        """Raise a ValueError that states what is needed if windows of `length` are too short."""

    @abstractmethod
    def compute(self, windows: Tensor, center: bool, backend: str) -> Tensor:
        """Map a non-empty chunk of (windows, channels, time) to (windows, columns).

        The windows come as the caller gave them: any real dtype, any strides, not yet centred, and
        perhaps not finite. A series that is not finite must give NaN.
        """

    def backend_name(self, windows: Tensor, center: bool, backend: str) -> str:
        """The back end that `compute` would use for such windows."""
        return "torch"

    def _probe_calls(self) -> list[probes.Call]:
        def compute(window: Tensor, center: bool) -> Tensor:
            return self.compute(window.float(), center, "torch")

        return [partial(compute, center=True), partial(compute, center=False)]

    def _takes_probe(self, length: int) -> bool:
        try:
            self.check(length)
        except ValueError:
            return False
        return True


@dataclass(frozen=True)
class Entropy(Block):
    """A measure of each series of a view. An `Extractor` makes one from `(view, measure)`."""

    view: View
    measure: Measure

    def __post_init__(self) -> None:
        check_pair(self.view, self.measure)

    @property
    def name(self) -> str:
        if isinstance(self.view, Whole):
            return self.measure.name
        return f"{self.view.name}-{self.measure.name}"

    def columns(self, channels: Sequence[str]) -> list[Column]:
        groups = [None] if self.measure.multivariate else channels
        return channel_columns(groups, self.view.labels, self.view.paths)

    def check(self, length: int) -> None:
        if length < self._shortest:
            check(Entropies(self.view, self.measure), length)

    @cached_property
    def _shortest(self) -> int:
        return shortest_window(Entropies(self.view, self.measure))

    @cached_property
    def _operations(self) -> dict[bool, Entropies]:
        """By `center`. They are kept, since hashing a new one takes longer than a window does."""
        return {center: Entropies(self.view, self.measure, center) for center in (False, True)}

    def compute(self, windows: Tensor, center: bool, backend: str) -> Tensor:
        return backends.run(backend, self._operations[center], windows).flatten(1)

    def backend_name(self, windows: Tensor, center: bool, backend: str) -> str:
        return backends.choose(backend, self._operations[center], windows).NAME
