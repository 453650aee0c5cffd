"""`transformers:NAME` and `diffusers:NAME`: a model on the Hugging Face hub, or in a folder."""

import re
from typing import Any, NamedTuple

from raycert import usercode

_ON_THE_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")


class Repository(NamedTuple):
    library: str
    name: str  # owner/model, or a folder
    revision: str | None = None
    is_folder: bool = False


def repository_of(build: str) -> Repository | None:
    if usercode.kind(build) not in usercode.HUB_LIBRARIES:
        return None
    library, _, name = build.partition(":")
    if found := _ON_THE_HUB.fullmatch(name):
        return Repository(library, found[1], found[2])
    return Repository(library, name, is_folder=True)


def folder_of(build: str) -> str | None:
    repository = repository_of(build)
    return repository.name if repository and repository.is_folder else None


def pinned(build: str, commit: str | None) -> str:
    """`build` at this commit. Only a model on the hub has one."""
    return f"{build.partition('@')[0]}@{commit}" if commit else build


def without_revisions(content: Any) -> Any:
    """A sweep's keys as they were before a submit pinned its hub models."""
    if not isinstance(content, dict):
        return content
    return {
        key: value.partition("@")[0] if _is_hub_build(key, value) else without_revisions(value)
        for key, value in content.items()
    }


def _is_hub_build(key: str, value: Any) -> bool:
    return key == "build" and str(value).partition(":")[0] in usercode.HUB_LIBRARIES
