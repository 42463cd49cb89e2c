import pytest

from warpwood.joins import aggregates
from warpwood.joins.cpu import windows
from warpwood.trees.search_tree.cpu import windows as summaries


@pytest.fixture
def pl():
    return pytest.importorskip("polars")


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


@pytest.fixture
def small_tasks(monkeypatch, many_threads):
    """A few rows are cut up among threads as many are."""
    for module in (aggregates, windows, summaries):
        monkeypatch.setattr(module, "GRAIN", 20)
