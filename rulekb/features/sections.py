"""Nodes that read a feature map in another section of a stack.

Several sections read the map of each section, so it is computed in blocks, which are cached.
"""

from functools import partial

import numpy as np

from rulekb.features.arena import Arena
from rulekb.features.graph import (
    FeatureMap,
    Node,
    OutputRequest,
    compute_pixel_window,
    compute_sample_window,
    compute_total_radius,
    evaluate_bands,
)
from rulekb.model.pixels import Array, Pixels, Window, get_full_window
from rulekb.model.stacks import Section
from rulekb.tiles import TILE_SIZE, create_block_cache

_get_cached_block = create_block_cache(384 * 2**20)


def share_between_sections(node: Node, max_offset: int) -> Node:
    """Return an equivalent of `node` that is cached for sections up to `max_offset` away."""
    radius = compute_total_radius([node])
    return Node(_fetch_section, [], node, radius, max_offset, 0, stride=node.stride, radius=radius)


def shift_section(node: Node, offset: int) -> Node:
    """Return `node`, a result of `share_between_sections`, at `offset` sections away."""
    arguments = *node.arguments[:-1], offset
    return Node(_fetch_section, [], *arguments, stride=node.stride, radius=node.radius)


def _fetch_section(
    request: OutputRequest, node: Node, radius: int, max_offset: int, offset: int
) -> Array:
    """`node` is an argument and not an input, because it is evaluated on other pixels."""
    pixels, arena, out = request.pixels, request.arena or Arena(), None
    if not isinstance(pixels, Section):  # A single image is its own neighbour.
        return _compute_block(node, pixels, request.window, arena)
    for block in _list_blocks(pixels, request, radius):
        # No other thread needs the farthest section yet. Starting there keeps threads from waiting.
        for section in pixels.get_neighbour(max_offset), pixels.get_neighbour(offset):
            compute = partial(_compute_block, node, section, block, arena)
            array = _get_cached_block((section.cache_key, node.key, block), compute)
        out = request.allocate_output(len(array)) if out is None else out
        overlap = block.intersection(request.window)
        block_map = FeatureMap(array, node.stride, block.top, block.left)
        out[:, *overlap.slices_within(request.window)] = block_map.view(overlap)
    assert out is not None
    return out


def _list_blocks(section: Section, request: OutputRequest, radius: int) -> list[Window]:
    """Return the blocks of samples that cover `request`, for a node of total `radius`."""
    stride, size = request.stride, TILE_SIZE // request.stride
    if section.stack.loaded_area:
        window, margin = section.stack.loaded_area
        return [compute_sample_window(window, stride, section.shape, margin - radius)]
    top, left, bottom, right = request.window
    aligned = Window(
        top - top % size, left - left % size, bottom + -bottom % size, right + -right % size
    )
    all_samples = compute_sample_window(get_full_window(section), stride, section.shape)
    return list(aligned.intersection(all_samples).iter_tiles(size))


def _compute_block(node: Node, pixels: Pixels, block: Window, arena: Arena) -> Array:
    """Return the samples of `node` in `block`, in an array that is not from `arena`."""
    out = None
    for band, maps in evaluate_bands(
        [node], pixels, compute_pixel_window(block, node.stride), arena
    ):
        out = np.empty((len(maps[node].array), *block.shape), np.float32) if out is None else out
        sample_window = compute_sample_window(band, node.stride, pixels.shape)
        out[:, *sample_window.slices_within(block)] = maps[node].view(sample_window)
    assert out is not None
    return out
