"""A head's Jobs API, over plain HTTP.

Ray's own client has no time-outs, and lets RAY_ADDRESS replace the address that it is given.
"""

import hashlib
import json
import os
import re
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from raycert.errors import InputError, RaycertError

ANSWER_SECONDS = 20
UPLOAD_SECONDS = 600

_URL = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w./:~%-]*)?", re.A | re.I)
_TOKEN_REMEDY = (
    "run 'ray get-auth-token' on the head, and put what it prints in RAY_AUTH_TOKEN or in "
    "~/.ray/auth_token here"
)


class NoAnswer(RaycertError):
    """The head is down, out of reach or overloaded."""


class NotReady(NoAnswer):
    """The head has only just started, and has done nothing with the request."""


class NotFound(RaycertError):
    """What answers has no such job, or is no head."""


class Head:
    def __init__(self, address: str) -> None:
        if "@" in address or "?" in address:
            raise InputError("an address may not hold credentials: use RAY_AUTH_TOKEN")
        if not _URL.fullmatch(address):
            raise InputError(
                f"'{address}' is no address: give the head's dashboard, as in http://HEAD:8265, "
                "or 'auto' on one of the cluster's nodes"
            )
        self.address = address.rstrip("/")
        self._token = _token()

    def jobs(self) -> list[dict[str, Any]]:
        return list(self._json("GET", "jobs/"))

    def job(self, name: str) -> dict[str, Any]:
        return dict(self._json("GET", f"jobs/{name}"))

    def log(self, name: str) -> str:
        return str(self._json("GET", f"jobs/{name}/logs")["logs"])

    def upload(self, archive: bytes) -> None:
        """Put a zip file at `package_uri(archive)`."""
        route = f"packages/{package_uri(archive).replace('://', '/')}"
        # Asking also keeps the head from discarding the package before the job starts.
        if self._request("GET", route) is None:
            self._request("PUT", route, archive, UPLOAD_SECONDS)

    def start(self, name: str, command: str, runtime_env: dict[str, Any]) -> None:
        request = {"submission_id": name, "entrypoint": command, "runtime_env": runtime_env}
        self._json("POST", "jobs/", json.dumps(request).encode())

    def _json(self, method: str, route: str, body: bytes | None = None) -> Any:
        answer = self._request(method, route, body)
        try:
            return json.loads(answer or b"")
        except ValueError:
            raise NotFound(
                f"{self.address} has no /api/{route}: check that it is a Ray dashboard "
                "(port 8265 by default)"
            ) from None

    def _request(
        self, method: str, route: str, body: bytes | None = None, seconds: float = ANSWER_SECONDS
    ) -> bytes | None:
        """The answer, or None for 404."""
        request = Request(f"{self.address}/api/{route}", body, method=method)
        request.add_header("Content-Type", "application/octet-stream")
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with urlopen(request, timeout=seconds) as answer:
                return bytes(answer.read())
        except HTTPError as error:
            with error:
                if error.code == HTTPStatus.NOT_FOUND:
                    return None
                raise self._refusal(error) from None
        except (OSError, HTTPException, OverflowError, UnicodeError) as error:
            cause = getattr(error, "reason", None) or type(error).__name__
            raise NoAnswer(
                f"no Ray head answers at {self.address} ({cause}): check that it is up, and that "
                "its dashboard port (8265 by default) is open or forwarded to this machine"
            ) from None

    def _refusal(self, error: HTTPError) -> RaycertError:
        if error.code == HTTPStatus.FORBIDDEN:
            return InputError(f"{self.address} rejects this machine's token: {_TOKEN_REMEDY}")
        if error.code == HTTPStatus.UNAUTHORIZED and self._token:
            return InputError(f"{self.address} takes no token: set RAY_AUTH_MODE=disabled here")
        if error.code == HTTPStatus.UNAUTHORIZED:
            return InputError(f"{self.address} asks for a token: {_TOKEN_REMEDY}")
        if error.code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return InputError(
                f"the upload is too large for {self.address} or a proxy before it: put the weights "
                "and data on storage that the cluster sees, and name them by URI"
            )
        last_line = error.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
        kind = NotReady if last_line.startswith("No available agent") else NoAnswer
        return kind(
            f"{self.address} answered {error.code} ({last_line!r}): try again, or read the "
            "head's dashboard.log"
        )


def package_uri(archive: bytes) -> str:
    return f"gcs://_ray_pkg_{hashlib.sha256(archive).hexdigest()[:40]}.zip"


def _token() -> str:
    """From the places where Ray's own commands look, in their order."""
    if os.getenv("RAY_AUTH_MODE", "").lower() == "disabled":
        return ""
    token, named = os.getenv("RAY_AUTH_TOKEN"), os.getenv("RAY_AUTH_TOKEN_PATH")
    file = Path(named or Path.home() / ".ray" / "auth_token")
    if not token and named and not file.is_file():
        raise InputError(f"RAY_AUTH_TOKEN_PATH names {named}, which is no file: correct it")
    if not token:
        token = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"the Ray token is not one line of plain text: {_TOKEN_REMEDY}")
    return token
