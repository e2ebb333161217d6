"""The limit of BLAS to one thread while a learner runs.

The learners' matrices are too small to gain from BLAS threads. Floating-point sums, and therefore
the learned rules, would also depend on the number of threads.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

_lock = Lock()
_active_limit = ExitStack()
_holder_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, as a context manager or a decorator.

    The limit applies to the whole process. Contexts may nest or overlap on several threads, so
    they are counted: the first sets the limit, and the last restores the original value.
    """
    global _holder_count
    with _lock:
        if not _holder_count:
            limit = threadpool_limits(limits=1, user_api="blas")
            _active_limit.callback(limit.restore_original_limits)
            _release_blas_control()
        _holder_count += 1
    try:
        yield
    finally:
        with _lock:
            _holder_count -= 1
            if not _holder_count:
                _active_limit.close()
                _release_blas_control()


def _release_blas_control() -> None:
    """Allow other threads to change the limit, without changing it.

    Once a thread has set a limit on OpenBLAS, threadpoolctl ignores all other threads until that
    thread leaves a `threadpool_limits` context.
    """
    with threadpool_limits(limits=None):
        pass
