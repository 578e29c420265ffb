import numpy as np  # noqa: F401  (loads BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from sweep.process.threads import limit_to_one_thread


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_thread_limit_is_restored_when_the_last_context_exits_in_any_order():
    first, second = limit_to_one_thread(), limit_to_one_thread()
    with threadpool_limits(3):
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == {3}
