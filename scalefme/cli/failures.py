"""How the command line words an error of the library's, and which exit status it gives."""

import errno
import re
import shlex

from scalefme.cli.data_options import DATA_FLAGS
from scalefme.cli.flags import PARAMETER_NAMES
from scalefme.errors import NoWorkersError


class ClusterFailure(Exception):
    """No mistake of the user's: the same command may succeed if it is run again."""


BAD_INPUT, MACHINE_FAILED, STOPPED = 2, 1, 130
# A full or broken disk, no memory, and what s3fs makes of throttling and a server's own errors.
_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOMEM, errno.EMFILE}
_FAULTS |= {errno.EBUSY, errno.ETIMEDOUT, errno.ESTALE, getattr(errno, "EREMOTEIO", errno.EIO)}


def exit_status(error: BaseException) -> int:
    is_fault = isinstance(error, ClusterFailure | MemoryError | NoWorkersError)
    return MACHINE_FAILED if is_fault or getattr(error, "errno", None) in _FAULTS else BAD_INPUT


_FLAGS = {name: "--" + name.replace("_", "-") for name in (*PARAMETER_NAMES, "key", "output")}
_FLAGS |= {
    "y": "--labels",
    "classes": "--classes",
    "hints": "--hints",
    "batch": "--batch-column",
    "overwrite": "--overwrite",
    "workdir": "--workdir",
    "check": "--check/--no-check",
    "certificate": "--certificate",
    "private_key": "--private-key",
    "proxy": "--proxy",
}
_COMMANDS = {
    "MultiLabelFME": "use `scalefme fit multilabel`",
    "FMERegressor": "use `scalefme fit regression`",
}
_ESTIMATOR = re.compile(rf"use ({'|'.join(_COMMANDS)})")
_VALUE = r"""\.\.\.|True|False|\d+|"[^"]*"|'[^']*'"""
_ARGUMENT = re.compile(
    r"""(?<!\S)'[^']*'"""  # users' own text, which stays as it is
    r"""|open_dataset\(columns=\{(?P<column>'[^']*'|"[^"]*"): '(?P<kind>[\w-]+)'\}\)"""
    rf"|open_dataset\((?P<option>\w+)=(?P<choice>{_VALUE})\)"
    rf"|(?<![\w/.-])(?P<name>\w+)(=(?P<value>{_VALUE})|(?P<bare>(?![\w/=-]|\.\w)))"
)


def _flag_with(flag: str, value: str) -> str:
    on, _, off = flag.partition("/")
    return {"...": on, "True": on, "False": off or on}.get(value) or f"{on} {value.strip(chr(34))}"


def _as_flag(match: re.Match) -> str:
    if match["column"]:
        return "--column " + shlex.quote(f"{match['column'][1:-1]}={match['kind']}")
    if match["option"]:
        return _flag_with(DATA_FLAGS[match["option"]], match["choice"])
    if (flag := _FLAGS.get(match["name"])) is None:
        return match[0]
    if match["value"]:
        return _flag_with(flag, match["value"])
    # Alone, "weights" or "method" may be a plain word.
    is_argument = "_" in match[0] or match.string[match.end() :].startswith(" must ")
    return flag if is_argument and match[0] not in ("y", "check") else match[0]


def with_flags(message: object) -> str:
    """The message on one line, with each Python argument that it names as its flag."""
    text = _ESTIMATOR.sub(lambda match: _COMMANDS[match[1]], " ".join(str(message).split()))
    return _ARGUMENT.sub(_as_flag, text)
