"""Distributed execution through joblib's Dask backend."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import joblib

from .exceptions import import_optional

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["dask_cluster"]


@contextmanager
def dask_cluster(address: str) -> Iterator[Client]:
    """Run all work with ``n_jobs=-1`` inside the ``with`` block on a Dask cluster.

    Workers need this package, and the recordings under the same paths. If a worker dies, Dask
    reschedules its tasks on another.

    Parameters
    ----------
    address : str
        The address of a running Dask scheduler.

    Yields
    ------
    distributed.Client
        The connected client, which is closed at the end of the block.
    """
    distributed = import_optional("distributed")
    with distributed.Client(address) as client, joblib.parallel_config(backend="dask"):
        yield client
