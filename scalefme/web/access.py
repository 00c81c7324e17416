"""Who can reach the page: where it listens, and each person's token."""

import ipaddress
import os
import secrets
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from scalefme.errors import InputError

_LOCAL_NAMES = ("127.0.0.1", "localhost", "[::1]")  # at any port, which a tunnel may change
_MOST_PEOPLE, _LONGEST_NAME = 200, 60


def checked_people(text: str | None) -> tuple[str, ...]:
    """The names of a team, from a list with commas."""
    if text is None:
        return ()
    names = tuple(" ".join(name.split()) for name in text.split(","))
    if not all(name.isprintable() and 0 < len(name) <= _LONGEST_NAME for name in names):
        raise InputError(f"Each person needs a name of 1 to {_LONGEST_NAME} characters.")
    if len({name.casefold() for name in names}) < len(names) or len(names) > _MOST_PEOPLE:
        raise InputError(f"A team has up to {_MOST_PEOPLE} people, whose names must differ.")
    return names


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Access:
    """Off loopback, tokens and data travel only under TLS: its own, or that of a `proxy`."""

    people: tuple[str, ...] = ()
    host: str = "127.0.0.1"
    certificate: str | None = None
    key: str | None = None
    proxy: str | None = None  # the address at which people reach it
    _tokens: dict[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.proxy and not self.proxy.startswith("https://"):
            raise InputError(f"The proxy's address must begin with https://; got {self.proxy!r}.")
        if not (_is_loopback(self.host) or self.certificate or self.proxy):
            raise InputError(
                f"On {self.host}, others could read the tokens and the data. Give "
                "certificate=... and private_key=..., or proxy=... if a proxy provides TLS."
            )
        if self.certificate or self.key:
            try:
                context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
                context.load_cert_chain(self.certificate or "", self.key, password="")
            except OSError as error:
                raise InputError(f"Cannot use that certificate and its key: {error}") from None
        self._tokens.update({name: secrets.token_urlsafe(24) for name in self.people or [""]})

    @cached_property
    def _name(self) -> str:
        host = socket.getfqdn() if self.host in ("0.0.0.0", "::") else self.host
        return f"[{host}]" if ":" in host else host

    def listen(self, port: int) -> socket.socket:
        """Listen at `port`, or at a free port if that is 0."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, port), family=family)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise InputError(f"Cannot listen on port {port} of {self.host}: {cause}.") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or answers wait for 40 ms
        return listener

    def addresses(self, port: int) -> dict[str, str]:
        """Each person's. A browser never sends the part after #, so no log or Referer gets it."""
        own = f"http{'s' * bool(self.certificate)}://{self._name}:{port}"
        root = (self.proxy or own).rstrip("/")
        return {name: f"{root}/#token={token}" for name, token in self._tokens.items()}

    def is_foreign(self, headers: Mapping[str, str], changes: bool) -> bool:
        """Whether a request comes from another site's page, or through another site's name."""
        host = headers.get("host", "")
        is_private = _is_loopback(self.host) and not (self.proxy or self.certificate)
        if is_private and not {host, host.rpartition(":")[0]} & {*_LOCAL_NAMES, self._name}:
            return True
        origins = {f"http://{host}", f"https://{host}", "/".join((self.proxy or "").split("/")[:3])}
        is_own = headers.get("origin", f"http://{host}") in origins
        return changes and not (
            is_own and headers.get("sec-fetch-site", "same-origin") == "same-origin"
        )

    def person(self, headers: Mapping[str, str]) -> str | None:
        """Whose token a request carries. It is "" without a team."""
        given = headers.get("authorization", "").removeprefix("Bearer ").encode()
        own = (
            n for n, token in self._tokens.items() if secrets.compare_digest(given, token.encode())
        )
        return next(own, None)
