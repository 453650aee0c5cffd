"""Fetching from the Hugging Face hub, whose cache keeps one copy of each file on a node."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from raycert.errors import InputError
from raycert.sampling.models.request import Request
from raycert.sweep.hub import repository_of


class Source(NamedTuple):
    """Where `from_pretrained` finds a model. All its files come from one commit."""

    name: str
    commit: str | None  # None for a folder
    first_file: str


def source_of(request: Request, *first_files: str) -> Source:
    """The model holds one of `first_files`, and fetching that tells which commit is meant."""
    from huggingface_hub import errors, hf_hub_download

    repository = repository_of(request.build)
    assert repository is not None
    revision = repository.revision or request.args.get("revision")
    for file in first_files:
        if repository.is_folder:
            if Path(repository.name, file).is_file():
                return Source(os.path.abspath(repository.name), None, file)  # noqa: PTH100
            continue
        with fetching(request):
            try:
                path = Path(hf_hub_download(repository.name, file, revision=revision))
            except errors.EntryNotFoundError as error:
                is_out_of_reach = isinstance(error, errors.LocalEntryNotFoundError)
                if is_out_of_reach and file == first_files[-1]:
                    raise
                continue
        commit = path.parents[file.count("/")].name  # the cache has it as snapshots/COMMIT/file
        return Source(repository.name, commit, file)
    raise InputError(
        f"{request.build} holds no {' or '.join(first_files)}: name a model that "
        f"{repository.library}' save_pretrained wrote"
    )


def loaded(kind: Any, source: Source, request: Request, **options: Any) -> Any:
    """A network, all of whose weights come from its files."""
    with fetching(request):
        network, report = kind.from_pretrained(
            source.name, **options | {"revision": source.commit, "output_loading_info": True}
        )
    if absent := sorted(map(str, [*report["missing_keys"], *report["mismatched_keys"]])):
        raise InputError(
            f"{request.build} has no weights for {absent[0]}, which would be random: name a model "
            "that was trained for this task"
        )
    return network


@contextmanager
def fetching(request: Request) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot fetch {request.build} ({cause}): check the name, or fill the Hugging Face "
            "cache on a machine that can reach it"
        ) from error


@contextmanager
def quietly(library: Any) -> Iterator[None]:
    """Without the library's bars and warnings, which would break up the submit's own lines."""
    log = library.utils.logging
    level, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.set_verbosity(level)
        if had_bars:
            log.enable_progress_bar()
