"""The process-wide caches of decoded pixels."""

from rulekb.tiles import create_block_cache

tile_cache = create_block_cache(48 * 2**20)
"""Holds the tiles of tiled TIFFs."""

strip_cache = create_block_cache(256 * 2**20)
"""Holds strips and whole images, which every window along a row needs again."""
