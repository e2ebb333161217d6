from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from threadpoolctl import threadpool_info

from rulekb.learners.tables import learn_table
from rulekb.learners.threads import limit_blas_threads


def get_thread_counts():
    return {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"}


@pytest.fixture
def default_thread_counts():
    if (counts := get_thread_counts()) <= {1}:
        pytest.skip("BLAS already uses one thread")
    return counts


def test_limit_lasts_until_the_last_overlapping_context_ends(default_thread_counts):
    second_entered, first_exited = Event(), Event()

    def hold_limit():
        with limit_blas_threads():
            second_entered.set()
            assert first_exited.wait(30)
            return get_thread_counts()

    with ThreadPoolExecutor(1) as pool:
        with limit_blas_threads():
            second = pool.submit(hold_limit)
            assert second_entered.wait(30)
        first_exited.set()
        assert second.result() == {1}
    assert get_thread_counts() == default_thread_counts


def test_learner_holds_the_limit_and_restores_it_after_an_error(
    build_examples, default_thread_counts
):
    def cancel_learning(stage, fraction):
        assert get_thread_counts() == {1}
        raise InterruptedError

    with pytest.raises(InterruptedError):
        learn_table(build_examples([0, 1], x=[0, 1]), progress=cancel_learning)
    assert get_thread_counts() == default_thread_counts
