"""Limits BLAS to one thread."""

from functools import cache
from typing import Any


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """Limit BLAS until the result is used as a context and left. More threads would change the last bits."""
    return _thread_pools().limit(limits=1, user_api="blas")
