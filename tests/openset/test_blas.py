import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from kinsift.openset.numerics.blas import one_blas_thread


def threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_callers_that_overlap_leave_the_setting_as_it_was():
    np.eye(2) @ np.eye(2)
    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
