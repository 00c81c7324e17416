"""Locks between processes, which a killed process gives up by itself."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_ENOTSUPP = 524  # Linux's own code, which some network file systems pass on to programs
_NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, _ENOTSUPP}


@contextmanager
def lock_file(path: str, wait: bool = False) -> Iterator[bool]:
    """Lock `path`, and yield False if someone else holds it. With `wait`, wait for them instead.

    The file is made here and removed at the end, so `path` must never be a user's file. On a file
    system that has no locks, this yields True and protects nothing.
    """
    from filelock import FileLock, Timeout  # only here, since workers never need it

    # A soft lock could outlive a killed process. Another thread may be the one that ends a job.
    lock = FileLock(path, fallback_to_soft=False, thread_local=False)
    is_ours = True
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        is_ours = False
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    try:
        yield is_ours
    finally:
        if is_ours:
            # Removing it after the release could take it from its next holder. Before the release
            # it is safe, since filelock starts again when the file that it has locked is gone.
            with suppress(OSError):
                os.remove(path)
            lock.release()
