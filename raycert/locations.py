"""Local paths and object-store URIs, reached the same way."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import pyarrow as pa
from pyarrow import fs

from raycert.errors import InputError, RaycertError

SCHEMES = ("s3://", "gs://")
OPTIONS = ("endpoint_override", "scheme", "region", "anonymous")
CONNECT_SECONDS = 5
REQUESTS_AT_ONCE = 64
HASHED_AT_ONCE = 2**24  # bytes; in a store, each read is a request
# Arrow does the retrying. These only say for how long.
GCS_RETRY_SECONDS = 15  # Arrow's default is 15 minutes
LONG_GCS_RETRY_SECONDS = 100
LONG_S3_ATTEMPTS = 12  # also about 100 s, because AWS doubles its pause from 50 ms

_long_retries = False


class StoreError(RaycertError, OSError):
    """An object store is out of reach, or refuses. It may go better in a moment."""


def use_long_retries() -> None:
    """Make this process wait out a store's outage. A worker that gave up would fail an example."""
    global _long_retries
    _long_retries = True


def is_uri(location: str) -> bool:
    return location.startswith(SCHEMES)


def resolve(location: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds `location`, and its path there. Keys are never URL-decoded."""
    if not is_uri(location):
        local = Path(os.path.expanduser(location))  # noqa: PTH111 (pathlib's raises on '~runs')
        return fs.LocalFileSystem(), local.absolute().as_posix()
    base, _, query = location.partition("?")
    scheme, _, path = base.partition("://")
    bucket, *key = path.rstrip("/").split("/")
    typed = dict(parse_qsl(query, keep_blank_values=True))
    # Neither message repeats what may be a secret.
    if "@" in bucket or ":" in bucket:
        raise InputError("a URI may not hold credentials or a port: put them in the environment")
    if not typed.keys() <= set(OPTIONS):
        raise InputError(f"{base}: after '?', a URI may only set {', '.join(OPTIONS)}")
    if {"", ".", ".."} & {bucket, *key}:
        raise InputError(f"{base} has an empty, '.' or '..' part: write {scheme}://BUCKET/FOLDER")
    options = {name: value for name, value in typed.items() if value}
    anonymous = options.pop("anonymous", "false").lower()
    if anonymous not in ("true", "1", "false", "0"):
        raise InputError(f"{base}: after '?', set 'anonymous' to true or false")
    is_anonymous = anonymous in ("true", "1")
    if scheme == "s3":
        return _s3(bucket, is_anonymous, **_with_aws_variables(options)), path.rstrip("/")
    return _gcs(bucket, is_anonymous, **options), path.rstrip("/")


def exists(location: str) -> bool:
    filesystem, path = resolve(location)
    if not is_uri(location):
        return Path(path).exists()  # Arrow cannot look up a name that is not UTF-8
    return bool(filesystem.get_file_info(path).type != fs.FileType.NotFound)


def open_file(location: str) -> pa.NativeFile:
    """A seekable binary reader."""
    return open_path(*resolve(location))


def open_path(filesystem: fs.FileSystem, path: str) -> pa.NativeFile:
    """A name on a disk need not be UTF-8, and Arrow takes such a one only as bytes."""
    is_on_disk = isinstance(filesystem, fs.LocalFileSystem)
    return filesystem.open_input_file(os.fsencode(path) if is_on_disk else path)


def sha256(location: str) -> str:
    return sha256_at(*resolve(location))


def sha256_at(filesystem: fs.FileSystem, path: str) -> str:
    state = hashlib.sha256()
    with open_path(filesystem, path) as file:
        while chunk := file.read(HASHED_AT_ONCE):
            state.update(chunk)
    return state.hexdigest()


def _with_aws_variables(options: dict[str, str]) -> dict[str, str]:
    """What a URI sets always holds, and AWS's variables fill in. Arrow finds the credentials."""
    endpoint = (
        options.get("endpoint_override")
        or os.getenv("AWS_ENDPOINT_URL_S3")
        or os.getenv("AWS_ENDPOINT_URL")
    )
    if not endpoint:
        return options  # on AWS the variables name the user's region, which may not be the bucket's
    if "scheme" in options:
        endpoint = endpoint.rpartition("://")[2]  # or the endpoint's own scheme would win
    region = os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or "us-east-1"
    return {"region": region} | options | {"endpoint_override": endpoint}


@cache  # a new client means new connections, and on AWS a look-up of the bucket's region
def _s3(bucket: str, anonymous: bool, region: str | None = None, **options: str) -> "_S3":
    if region is None:
        try:
            region = fs.resolve_s3_region(bucket)
        except OSError as error:
            raise StoreError(
                f"cannot find s3://{bucket} on AWS ({error}): check its name and the network, end "
                "the URI in '?region=REGION', or set AWS_ENDPOINT_URL for another store"
            ) from error
    if _long_retries:
        options["retry_strategy"] = fs.AwsDefaultS3RetryStrategy(LONG_S3_ATTEMPTS)
    # A client gets as many connections as Arrow may start threads, or else 25.
    pa.set_io_thread_count(max(REQUESTS_AT_ONCE, pa.io_thread_count()))
    return _S3(
        anonymous=anonymous,
        region=region,
        connect_timeout=CONNECT_SECONDS,
        allow_delayed_open=True,  # a small file is one request, and leaves no upload half done
        **options,
    )


@cache
def _gcs(bucket: str, anonymous: bool, region: str | None = None, **options: str) -> "_Gcs":
    limit = timedelta(seconds=LONG_GCS_RETRY_SECONDS if _long_retries else GCS_RETRY_SECONDS)
    return _Gcs(anonymous=anonymous, retry_time_limit=limit, **options)


class _Explained:
    """The calls that raycert makes on an object store, with a remedy in each error."""

    scheme: str
    settings: str  # what a user should check, besides the bucket and the network

    def get_file_info(self, path: str | fs.FileSelector) -> Any:
        return self._call("get_file_info", path)

    def open_input_file(self, path: str) -> Any:
        return self._call("open_input_file", path)

    def delete_file(self, path: str) -> Any:
        return self._call("delete_file", path)

    @contextmanager
    def open_output_stream(self, path: str, **options: Any) -> Iterator[pa.NativeFile]:
        # Closing the stream is what sends the request, so its errors need explaining too.
        with self._explaining(path), self._call("open_output_stream", path, **options) as stream:
            yield stream

    def _call(self, method: str, path: Any, **options: Any) -> Any:
        with self._explaining(getattr(path, "base_dir", path)):
            return getattr(super(), method)(path, **options)

    @contextmanager
    def _explaining(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, StoreError):
            raise
        except (OSError, pa.ArrowException) as error:
            # Arrow wraps the store's own words: "... operation: WORDS (Request ID: ...)".
            said = str(error).rpartition(" operation: ")[2].partition(" (Request ID")[0]
            cause = " ".join(said.split()).rstrip(".")
            if "ACCESS_DENIED" in str(error):
                cause = "access denied"  # the answer to a HEAD request has no text
            raise StoreError(
                f"cannot use {self.scheme}://{path} ({cause}): check the bucket's name, the "
                f"network, and {self.settings}"
            ) from error


class _S3(_Explained, fs.S3FileSystem):  # type: ignore[misc]
    scheme = "s3"
    settings = "the AWS credentials and endpoint (AWS_ENDPOINT_URL)"


class _Gcs(_Explained, fs.GcsFileSystem):  # type: ignore[misc]
    scheme = "gs"
    settings = "GOOGLE_APPLICATION_CREDENTIALS"
