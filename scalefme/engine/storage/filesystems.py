"""File systems by URL, where object stores differ from disks."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import has_magic

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from scalefme.errors import InputError, InstallationError, StorageError

NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


def filesystem(url: str | os.PathLike) -> tuple[AbstractFileSystem, str]:
    """The file system of a path or URL, and the path inside it."""
    try:
        # A cached listing would hide what other processes have written since.
        return url_to_fs(str(url), use_listings_cache=False)
    except ImportError as error:
        protocol = str(url).partition("://")[0].replace("https", "http")
        raise InstallationError(f"{error}. Run: pip install 'fsspec[{protocol}]'") from None
    except ValueError as error:
        raise InputError(f"Cannot use {url}: {error}") from None


def is_local(fs: AbstractFileSystem) -> bool:
    return "file" in fs.protocol


def is_bucket(fs: AbstractFileSystem) -> bool:
    """Whether `fs` has neither folders nor atomic renames."""
    return fs.async_impl


def absolute_url(path: str | os.PathLike) -> str:
    """A form of `path` that does not depend on a worker's current folder."""
    fs, inner = filesystem(path)
    return inner if is_local(fs) else fs.unstrip_protocol(inner)


def check_writable_name(url: str | os.PathLike) -> None:
    fs, path = filesystem(url)
    if is_bucket(fs) and has_magic(path):  # fsspec would copy and delete all that it matches
        raise InputError(f"Cannot write to {url}: in a bucket, choose a name without * ? and [.")


def make_folder(fs: AbstractFileSystem, path: str) -> None:
    if is_bucket(fs):  # where this would only create a misspelt bucket
        return
    with suppress(FileNotFoundError, FileExistsError):  # a job that ends may remove an empty parent
        return fs.makedirs(path, exist_ok=True)
    fs.makedirs(path, exist_ok=True)


@contextmanager
def reaching(url: str | os.PathLike) -> Iterator[None]:
    """Name the place and the remedy when S3 fails. Its errors have many types, and name neither."""
    try:
        yield
    except Exception as error:
        if not str(url).startswith("s3://") or isinstance(error, ImportError):
            raise
        named = StorageError(
            f"Cannot use {url}: {str(error).rstrip('.')}. Check the bucket's name, and "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL in the environment."
        )
        named.errno = getattr(error, "errno", None)  # tells a busy store from a wrong name
        raise named from None


def no_room(message: str) -> StorageError:
    error = StorageError(message)
    error.errno = errno.ENOSPC  # by which a command knows that it is no mistake of the user's
    return error


@contextmanager
def writing_to(place: str | os.PathLike, remedy: str) -> Iterator[None]:
    """Name the place when its disk is full, which the system's error does not."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM or isinstance(error, StorageError):
            raise
        raise no_room(f"Cannot write to {place}: {os.strerror(error.errno)}. {remedy}") from None


def exists(url: str | os.PathLike) -> bool:
    fs, path = filesystem(url)
    with reaching(url):
        return fs.exists(path)


def files_below(fs: AbstractFileSystem, folder: str) -> list[str]:
    """Every file at any depth. Unlike fsspec, it follows links to folders, but no circle."""
    if not is_local(fs):
        return fs.find(folder)

    def walk(path: str, above: frozenset[str]) -> Iterator[str]:
        if (real := os.path.realpath(path)) not in above:
            for entry in list(os.scandir(path)):
                name = f"{path}/{entry.name}"
                yield from walk(name, above | {real}) if entry.is_dir() else [name]

    return sorted(walk(folder.rstrip("/"), frozenset()))


def file_marks(details: dict) -> tuple:
    """What changes with a file's content, among the details that a file system gives."""
    return tuple(map(details.get, ("size", "mtime", "ETag", "LastModified", "generation")))


def stamp_of(url: str) -> str | None:
    """A name that changes with any file at or below `url`. None where files cannot be listed."""
    fs, path = filesystem(url)
    if "http" in fs.protocol:
        return None
    with reaching(url):
        files = fs.find(path, detail=True)
    marks = repr([(name, file_marks(files[name])) for name in sorted(files)])
    return hashlib.blake2b(marks.encode(errors="replace"), digest_size=10).hexdigest()


def check_unchanged(url: str, stamp: str | None) -> None:
    if stamp_of(url) != stamp:
        raise StorageError(f"{url} changed while it was being read: run again once it is at rest.")
