import numpy as np

from rulekb.model.pixels import Window
from rulekb.tiles import Tile, group_points_by_tile, list_tiles, map_tiles


def test_tiles_come_back_in_order_page_by_page():
    tiles, fractions = list_tiles([Window(0, 0, 3, 5), Window(0, 0, 2, 2)], 4), []
    results = map_tiles(
        lambda tile: tile, tiles, 2, lambda stage, fraction: fractions.append(fraction)
    )
    assert list(results) == [Tile(0, (0, 0, 3, 4)), Tile(0, (0, 4, 3, 5)), Tile(1, (0, 0, 2, 2))]
    assert fractions == [1 / 3, 2 / 3, 1]


def test_points_are_grouped_by_their_tile():
    groups = group_points_by_tile(np.array([9, 1, 2, 0]), np.array([0, 1, 3, 5]), 4)
    assert [(window, indices.tolist()) for window, indices in groups] == [
        ((1, 1, 3, 4), [1, 2]),
        ((0, 5, 1, 6), [3]),
        ((9, 0, 10, 1), [0]),
    ]
