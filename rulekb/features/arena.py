"""An allocator that reuses the memory of feature maps."""

import bisect
import math
from typing import NamedTuple

import numpy as np

from rulekb.model.pixels import Array

# All sizes count float32 values.
_MIN_POOLED_SIZE = 1 << 13  # Below this, the system allocator reuses memory just as well.
_MAX_SLAB_SIZE = 1 << 24
_CACHE_LINE_SIZE = 16
_MAPS_PER_SLAB = 32


class _Block(NamedTuple):
    """The values `start:stop` of the slab with the index `slab`."""

    slab: int
    start: int
    stop: int


class Arena:
    """A first-fit allocator of float32 arrays, for one thread at a time.

    Fresh memory costs more time than a filter does, because the operating system must clear each
    page. Maps are therefore cut from large slabs, which are reused for later maps and later tiles.
    """

    def __init__(self) -> None:
        self._slabs: list[Array] = []
        self._free_blocks: list[_Block] = []
        # Keyed by id(array). The array is stored too, so that its id cannot be reused.
        self._allocations: dict[int, tuple[Array, _Block]] = {}

    def allocate(self, shape: tuple[int, ...]) -> Array:
        """Return an uninitialised, contiguous array of `shape`."""
        value_count = math.prod(shape)
        if value_count < _MIN_POOLED_SIZE:
            return np.empty(shape, np.float32)
        size = value_count + -value_count % _CACHE_LINE_SIZE
        blocks = self._free_blocks
        index = next((i for i, block in enumerate(blocks) if block.stop - block.start >= size), -1)
        if index < 0:
            slab_size = max(size, min(_MAX_SLAB_SIZE, _MAPS_PER_SLAB * size))
            blocks.append(_Block(len(self._slabs), 0, slab_size))
            self._slabs.append(np.empty(slab_size, np.float32))
        slab, start, stop = blocks[index]
        blocks[index] = _Block(slab, start + size, stop)
        array = self._slabs[slab][start : start + value_count].reshape(shape)
        self._allocations[id(array)] = array, _Block(slab, start, start + size)
        return array

    def free(self, array: Array) -> None:
        """Make the memory of `array` available again, if it came from a slab of this arena."""
        if not (allocation := self._allocations.pop(id(array), None)):
            return
        slab, start, stop = allocation[1]
        blocks = self._free_blocks
        index = bisect.bisect(blocks, allocation[1])
        if index < len(blocks) and blocks[index].slab == slab and blocks[index].start == stop:
            stop = blocks.pop(index).stop
        if index and blocks[index - 1].slab == slab and blocks[index - 1].stop == start:
            index -= 1
            start = blocks.pop(index).start
        blocks.insert(index, _Block(slab, start, stop))
