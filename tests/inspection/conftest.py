import matplotlib
import pytest
from matplotlib import pyplot

from ndftree.inspection._plots import _style

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _figures(monkeypatch):
    """Keep the reports' pictures small, and close the figures that a test opens."""
    monkeypatch.setattr(_style, "_DOTS_PER_INCH", 36)
    yield
    pyplot.close("all")
