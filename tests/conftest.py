import os

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def kidney():
    import outlive as ol

    return ol.datasets.load("kidney")
