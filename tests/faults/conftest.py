import signal

import pytest


@pytest.fixture
def ctrl_c_works():
    """A shell starts background jobs with Ctrl-C ignored, and a command would inherit that."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)
