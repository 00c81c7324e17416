"""The server's guards, and what it keeps when it is killed."""

import re
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import requests

from tests.processes import call, until
from tests.samples import blobs
from tests.web.browsing import saved

X, _, truth = blobs(600)


def client(address, **defaults):
    root, _, token = address.partition("#token=")

    def send(name, method="POST", headers=(), **options):
        headers = {"Authorization": f"Bearer {token}", **dict(headers)}
        return requests.request(
            method, root + name, headers=headers, timeout=60, **defaults, **options
        )

    until(lambda: send("next").ok)
    return send


def test_guards(serving, command):
    np.save("X.npy", X)
    with serving("X.npy --shape 2x4") as (address, _):
        send = client(address)

        def status(*arguments, **options):
            return send(*arguments, **options).status_code

        for name, method in ("labels.csv", "GET"), ("picture/0/0", "GET"), ("state", "POST"):
            tokens = {}, {"Authorization": "Bearer x"}, {"Authorization": ""}
            assert [status(name, method, own) for own in tokens] == [200, 403, 403]
        assert status("", "GET", {"Host": "example.test"}) == 403
        label = {"json": {"row": 0, "label": "a", "is_new": True}}
        for headers in ({"Origin": "http://example.test"}, {"Sec-Fetch-Site": "cross-site"}):
            assert status("label", headers=headers, **label) == 403
        assert status("label", data=b" " * 70_000) == 413
        for fields in {"row": 600, "label": "a"}, {"row": 0, "label": "a"}, {"tab": 1}:
            assert status("label", json=fields) == 409
        assert status("label_many", json={"rows": [0], "label": "a", "is_new": True}) == 409
        assert {status(f"picture/{name}/0", "GET") for name in ("600", "-1", "..%2FX.npy")} == {404}
        assert not Path("labels.csv").exists()
        assert "in use by another" in command("label X.npy --no-browser", status=2).err
    assert Path("log").read_text().count(address.partition("=")[2]) == 1


def test_off_loopback_it_needs_tls(serving, command):
    np.save("X.npy", X)
    assert "--certificate" in command("label X.npy --host 192.0.2.1", 2).err
    assert "https://" in command("label X.npy --proxy http://example.test", 2).err
    assert "certificate" in command("label X.npy --certificate X.npy", 2).err
    line = "req -x509 -newkey rsa:2048 -nodes -subj /CN=page -addext subjectAltName=IP:127.0.0.1"
    call("openssl", *line.split(), "-out", "page.pem", "-keyout", "key.pem")
    with serving("X.npy --certificate page.pem --private-key key.pem") as (address, _):
        assert address.startswith("https://") and client(address, verify="page.pem")("state").ok


@pytest.mark.slow
def test_a_kill_at_any_moment_loses_no_label_that_was_shown_as_saved(serving):
    np.save("X.npy", X)
    shown = {}

    def work(send):
        with suppress(requests.RequestException):
            card = send("next").json()["result"]["card"]
            while card:
                fields = {
                    "row": card["row"],
                    "label": f"class {truth[card['row']]}",
                    "is_new": True,
                }
                card = send("label", json=fields).json()["result"]["card"]
                shown[str(fields["row"])] = fields["label"]

    for more in 7, 30, 61, 100:
        with serving("X.npy --people a,b,c") as (_, process):
            senders = map(client, re.findall(r"http\S+", Path("log").read_text()))
            threads = [threading.Thread(target=work, args=(send,)) for send in senders]
            for thread in threads:
                thread.start()
            until(lambda count=more: len(shown) > count)
            process.kill()
            for thread in threads:
                thread.join()
        assert shown.items() <= saved().items()
