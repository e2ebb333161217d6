from concurrent.futures import ThreadPoolExecutor
from time import sleep

import numpy as np

from rulekb.io.images.block_caches import strip_cache


def test_image_larger_than_the_cache_is_decoded_once_for_all_threads():
    key = object()
    decode_calls = []

    def decode_image():
        decode_calls.append(key)
        sleep(0.02)
        return np.broadcast_to(np.uint8(7), (1, 2**15, 2**15))

    with ThreadPoolExecutor(4) as pool:
        corners = list(pool.map(lambda _: strip_cache(key, decode_image)[0, -1, -1], range(8)))
    assert corners == [7] * 8
    assert len(decode_calls) == 1
