from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public networks and data sets beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no shared/data beside the checkout")
    return folder
