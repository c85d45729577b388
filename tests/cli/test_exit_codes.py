"""Every way of running out of memory gives the same message and exit code 1."""

import errno

import pytest

from tests.helpers import run_cli


def make_wrapped_loader_error():
    error = ImportError("Failed to load PyTorch C extensions")
    error.__cause__ = OSError("libcublas.so: failed to map segment from shared object")
    return error


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        ImportError("libtorch_cuda.so: failed to map segment from shared object"),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
        OSError("[WinError 1455] The paging file is too small for this operation to complete"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes"),
        make_wrapped_loader_error(),
    ],
    ids=repr,
)
def test_failed_allocation_is_reported_as_out_of_memory(error, monkeypatch, capsys):
    def raise_error(name):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr("pkgutil.resolve_name", raise_error)
        assert run_cli("demo") == 1
    assert "Out of memory" in capsys.readouterr().err
