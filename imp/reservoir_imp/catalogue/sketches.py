"""Summaries of any number of values in bounded space, to which more can be added. Few values stay exact."""

import math
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
EXACT = 8192  # distinct values up to which all are counted
KEPT = 1024  # the frequent values that are counted beyond that
POINTS = 2048  # that stand for one level of a distribution
BITS = 16  # HyperLogLog then has a standard error of 0.4%
_REST = 64 - BITS


class Counts(NamedTuple):
    values: np.ndarray  # ascending, each once
    counts: np.ndarray

    @staticmethod
    def of(values: Array) -> "Counts":
        ordered = np.sort(values)
        starts = _starts(ordered)
        return Counts(ordered[starts], np.diff(starts, append=len(ordered)))

    @staticmethod
    def joined(parts: "list[Counts]") -> "Counts":
        if len(parts := [part for part in parts if len(part.values)] or parts[:1]) == 1:
            return parts[0]
        values, counts = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        order = np.argsort(values, kind="stable")  # which merges ordered runs in linear time
        starts = _starts(values := values[order])
        return Counts(values[starts], np.add.reduceat(counts[order], starts))

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def at(self, shares: Array) -> Array:
        """The least values that these shares of all values do not exceed."""
        reached = np.cumsum(self.counts)
        return np.asarray(self.values[np.searchsorted(reached, np.ceil(shares * reached[-1]))])

    def thinned(self) -> "Counts":
        """With fewer values, of the same total. No rank moves by more than half of 1 / POINTS of it."""
        if len(self.values) <= EXACT:
            return self
        values = self.at((np.arange(POINTS) + 0.5) / POINTS)
        starts = _starts(values)
        return Counts(values[starts], np.diff(np.append(starts, POINTS) * self.total // POINTS))

    def most_frequent(self, number: int) -> "tuple[Counts, int]":
        """So many of them, the lesser value first among equals, and the highest count that is left out."""
        if len(self.values) <= number:
            return self, 0
        cut = int(np.sort(self.counts)[-number - 1])
        kept = self.counts > cut
        kept[np.flatnonzero(self.counts == cut)[: number - kept.sum()]] = True
        return Counts(self.values[kept], self.counts[kept]), cut


def _starts(ordered: Array) -> Array:
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return np.flatnonzero(first)


def _nothing() -> Counts:
    return Counts(np.zeros(0, np.int64), np.zeros(0, np.int64))


class Frequencies(msgspec.Struct):
    """How many distinct values there are, and which are frequent. A value is any 8 bytes."""

    seen: Counts = msgspec.field(default_factory=_nothing)
    slack: int = 0  # no count is too low by more than this
    registers: np.ndarray | None = None  # None while `seen` holds every value

    def add(self, more: Counts) -> None:
        if self.registers is None:
            if len(more.values) <= EXACT and len((both := Counts.joined([self.seen, more])).values) <= EXACT:
                self.seen = both
                return
            self.registers = np.zeros(2**BITS, np.uint8)
            _mark(self.registers, self.seen.values)
        _mark(self.registers, more.values)
        if len(more.values):
            places = np.minimum(np.searchsorted(more.values, self.seen.values), len(more.values) - 1)
            known = more.values[places] == self.seen.values
            counts = more.counts.copy()
            counts[places[known]] += self.seen.counts[known]
            best, cut = Counts(more.values, counts).most_frequent(KEPT)
            others = Counts(self.seen.values[~known], self.seen.counts[~known])
            self.seen, last_cut = Counts.joined([best, others]).most_frequent(KEPT)
            self.slack += max(cut, last_cut)

    def distinct(self) -> int:
        return len(self.seen.values) if self.registers is None else max(_estimate(self.registers), EXACT + 1)

    def top(self, number: int) -> Counts:
        """The most frequent first. A value joins them only when more of it is added."""
        order = np.argsort(-self.seen.counts, kind="stable")[:number]
        return Counts(self.seen.values[order], self.seen.counts[order])


def _mark(registers: Array, values: Array) -> None:
    for start in range(0, len(values), 32_768):  # so that each pass stays in the processor's cache
        mixed = values[start : start + 32_768].view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:  # SplitMix64
            mixed ^= mixed >> shift
            mixed *= np.uint64(factor)
        mixed ^= mixed >> 31
        exponents = (mixed >> BITS).view(np.int64).astype(np.float64).view(np.int64) >> 52
        ranks = np.minimum(1023 + _REST - exponents, _REST + 1).astype(np.uint8)
        np.maximum.at(registers, (mixed & (2**BITS - 1)).view(np.int64), ranks)


def _estimate(registers: Array) -> int:
    """Ertl's estimator, which unlike the classic one has no bias at any count."""
    size, ranks = len(registers), np.bincount(registers)
    empty = float(ranks[0]) / size
    unused = empty + sum(empty ** (2**power) * 2 ** (power - 1) for power in range(1, 40))
    used = float((ranks[1:] * 0.5 ** np.arange(1, len(ranks))).sum())
    return round(size * size / (2 * math.log(2)) / (size * unused + used))


class Distribution(msgspec.Struct):
    """Of finite numbers."""

    count: int = 0
    mean: float = 0
    squares: float = 0  # of the differences from the mean
    least: int | float = math.inf
    greatest: int | float = -math.inf
    exact: bool = True
    levels: list[Counts] = []  # each over twice the next, so a value is thinned only log(count) times

    def add(self, more: Counts) -> None:
        if not (count := more.total):
            return
        self.least = min(self.least, more.values[0].item())
        self.greatest = max(self.greatest, more.values[-1].item())
        self._add_moments(more, count)
        while True:
            self.exact &= len(more.values) <= EXACT
            more = more.thinned()
            if not self.levels or (not self.exact and self.levels[-1].total > 2 * more.total):
                break
            more = Counts.joined([self.levels.pop(), more])
        self.levels.append(more)

    def _add_moments(self, more: Counts, count: int) -> None:
        with np.errstate(all="ignore"):  # the squares of the largest doubles are infinite
            values, weights = more.values.astype(np.float64), more.counts.astype(np.float64)
            mean = float(np.einsum("i,i", values, weights)) / count
            values -= mean
            squares = float(np.einsum("i,i,i", values, values, weights))
        shift, share = mean - self.mean, count / (self.count + count)
        self.squares += squares + (shift * shift * self.count * share if self.count else 0)
        self.mean += shift * share
        self.count += count

    @property
    def points(self) -> Counts:
        return Counts.joined(self.levels)


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_packed)


def _packed(array: Array) -> tuple[str, str, bytes]:
    """Most counts fit a byte."""
    natural = array.dtype.kind == "i" and len(array) and array.min() >= 0
    narrow = array.astype(np.min_scalar_type(array.max())) if natural else array
    return array.dtype.str, narrow.dtype.str, narrow.tobytes()


def array_of(kind: type, stored: Any) -> Array:
    """A `dec_hook` for what `encode` gives."""
    return np.frombuffer(stored[2], stored[1]).astype(stored[0])
