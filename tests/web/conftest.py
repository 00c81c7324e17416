import re
import shutil
import sys
from contextlib import contextmanager

import pytest

from tests.processes import running, until


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Needs Debian's chromium.")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    yield page
    page.close()
    assert not errors


@pytest.fixture
def serving(tmp_path, monkeypatch):
    """Start the command as a process. Gives its address, and the process."""
    monkeypatch.chdir(tmp_path)

    @contextmanager
    def start(line="", env=None):
        (log := tmp_path / "log").write_text("")
        words = [sys.executable, "-m", "scalefme", "label", "--no-browser", *line.split()]
        with running(log, *words, env=env) as process:
            until(lambda: "#token" in log.read_text() or process.poll() is not None)
            found = re.search(r"https?://127\.0\.0\.1:\d+/\S+", log.read_text())
            assert found, log.read_text()
            yield found[0], process

    return start
