"""Finding the complexes that contain or overlap each other, without comparing every pair.

A set of rules is a bitset: an integer with one bit for each rule. The rules are processed in
blocks. For each block, an index on each attribute returns the bitset of the rules that contain or
intersect a given value set. The index uses parity: a rule holds at a value if an odd number of its
interval endpoints lie below that value.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import or_, xor

from rulekb.language.value_sets import Complex, ValueSet

_BLOCK_SIZE = 4096  # Bounds the memory of the indexes.


class _Endpoints:
    """The lower or the upper endpoints of the rules' intervals on one attribute.

    Each of `endpoints` is (value, the rule's bit, whether the rule has several intervals).
    `parity[i]` is the bitset of the rules with an odd number of endpoints in `values[:i]`.
    """

    def __init__(self, endpoints: Iterable[tuple[float, int, bool]]) -> None:
        rules_at: dict[float, int] = defaultdict(int)
        multi_interval_rules_at: dict[float, int] = defaultdict(int)
        for value, bit, has_several_intervals in endpoints:
            rules_at[value] |= bit
            if has_several_intervals:
                multi_interval_rules_at[value] |= bit
        self.values = sorted(rules_at)
        self.parity = list(accumulate((rules_at[value] for value in self.values), xor, initial=0))
        # Parity misses a rule with two endpoints in a range. A segment tree of unions finds those.
        self._union_tree = (
            [[multi_interval_rules_at[value] for value in self.values]]
            if multi_interval_rules_at
            else []
        )
        while self._union_tree and len(row := self._union_tree[-1]) > 1:
            self._union_tree.append(list(map(or_, row[::2], row[1::2])))

    def find_in_range(self, start: int, stop: int) -> int:
        """Return the bitset of the rules with an endpoint in `values[start:stop]`."""
        bitset = self.parity[start] ^ self.parity[stop]
        for row in self._union_tree:
            if start >= stop:
                break
            bitset |= (row[start] if start % 2 else 0) | (row[stop - 1] if stop % 2 else 0)
            start, stop = (start + 1) // 2, stop // 2
        return bitset


class _AttributeIndex:
    """A block's rules that test one attribute. Each of `tests` is (value set, rule's bit)."""

    def __init__(self, tests: list[tuple[ValueSet, int]]) -> None:
        self.rules = sum(bit for _, bit in tests)
        self.rules_with_missing = sum(bit for values, bit in tests if values.missing)
        self.lows, self.highs = (
            _Endpoints(
                (interval[side], bit, len(values.intervals) > 1)
                for values, bit in tests
                for interval in values.intervals
            )
            for side in (0, 1)
        )

    def find_containing(self, values: ValueSet) -> int:
        """Return the bitset of the rules that hold on all of `values`."""
        bitset = self.rules_with_missing if values.missing else self.rules
        for low, high in values.intervals:
            opened, closed = (
                bisect_right(self.lows.values, low),
                bisect_left(self.highs.values, low),
            )
            closing_inside = self.highs.find_in_range(closed, bisect_left(self.highs.values, high))
            bitset &= (self.lows.parity[opened] ^ self.highs.parity[closed]) & ~closing_inside
        return bitset

    def find_intersecting(self, values: ValueSet) -> int:
        """Return the bitset of the rules that hold on any of `values`."""
        bitset = self.rules_with_missing if values.missing else 0
        for low, high in values.intervals:
            opened, closed = (
                bisect_right(self.lows.values, low),
                bisect_left(self.highs.values, low),
            )
            opening_inside = self.lows.find_in_range(opened, bisect_right(self.lows.values, high))
            bitset |= (self.lows.parity[opened] ^ self.highs.parity[closed]) | opening_inside
        return bitset


def find_subsumed(complexes: Sequence[Complex]) -> dict[int, int]:
    """Map the index of each complex that another contains to the index of the first such other.

    Of two equal complexes, the earlier contains the later. A rule contains a complex if all its
    tests do, so the containing tests of all rules are counted at once in bit-sliced counters:
    `counts[d]` holds binary digit `d` of every rule's count.
    """
    containers: dict[int, int] = {}
    for start, block, indexes in _iter_blocks(complexes):
        digits = range(max(map(len, block)).bit_length())
        test_counts = [sum((len(c) >> d & 1) << i for i, c in enumerate(block)) for d in digits]
        for i, complex_ in enumerate(complexes):
            if i in containers:
                continue
            counts = [0] * len(digits)
            for name, values in complex_.items():
                carry = indexes[name].find_containing(values) if name in indexes else 0
                for d in digits:
                    counts[d], carry = counts[d] ^ carry, counts[d] & carry
            candidates = (1 << len(block)) - 1
            for count, test_count in zip(counts, test_counts, strict=True):
                candidates &= ~(count ^ test_count)
            for j in _iter_set_bits(candidates, start):
                if j < i or (j > i and complexes[j] != complex_):
                    containers[i] = j
                    break
    return containers


def find_overlapping(
    complexes: Sequence[Complex], classes: Sequence[str]
) -> Iterator[tuple[int, Iterator[int]]]:
    """Yield the index of a complex, with those of the earlier ones of other classes that it meets.

    `classes` holds the class of each complex. An index can be yielded once for each block.
    """
    for start, block, indexes in _iter_blocks(complexes):
        rules_by_class: dict[str, int] = defaultdict(int)
        for i in range(len(block)):
            rules_by_class[classes[start + i]] |= 1 << i
        for i in range(start, len(complexes)):
            candidates = ((1 << min(len(block), i - start)) - 1) & ~rules_by_class[classes[i]]
            for name, values in complexes[i].items():
                if name in indexes:
                    candidates &= indexes[name].find_intersecting(values) | ~indexes[name].rules
            if candidates:
                yield i, _iter_set_bits(candidates, start)


def _iter_blocks(
    complexes: Sequence[Complex],
) -> Iterator[tuple[int, Sequence[Complex], dict[str, _AttributeIndex]]]:
    """Yield each block's start index, its complexes, and its indexes by attribute name."""
    for start in range(0, len(complexes), _BLOCK_SIZE):
        block = complexes[start : start + _BLOCK_SIZE]
        tests = defaultdict(list)
        for i, complex_ in enumerate(block):
            for name, values in complex_.items():
                tests[name].append((values, 1 << i))
        yield start, block, {name: _AttributeIndex(pairs) for name, pairs in tests.items()}


def _iter_set_bits(bitset: int, offset: int) -> Iterator[int]:
    while bitset:
        lowest_bit = bitset & -bitset
        yield offset + lowest_bit.bit_length() - 1
        bitset ^= lowest_bit
