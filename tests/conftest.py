import numpy as np
import pytest
from hypothesis import settings

import ndftree
from ndftree._core import _kernels

# test_napari.py runs these in a process of their own.
collect_ignore = ["napari_plugin/in_napari"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a table's file."""

    def read(contents, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return ndftree.io.read_table(path, **options)

    return read


@pytest.fixture(scope="module", params=_kernels.supported_instruction_sets())
def instruction_set(request):
    before = _kernels.instruction_set()
    _kernels.use_instruction_set(request.param)
    yield request.param
    _kernels.use_instruction_set(before)
