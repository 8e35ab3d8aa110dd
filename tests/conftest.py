import signal
from pathlib import Path

import pytest

from pyomo_realistic.search.solving import CONTRADICTION


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public networks and data sets beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no shared/data beside the checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_broken_proof(caplog):
    """Any test fails in which a verified point beats a bound. One that breaks a proof on purpose clears the log."""
    yield
    assert not [record for record in caplog.get_records("call") if record.getMessage() == CONTRADICTION]
