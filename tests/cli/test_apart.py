"""However the process that samples ends, the command decides its own exit code."""

import os
from functools import partial

import pytest

from raycert.cli.apart import run_apart
from raycert.errors import RaycertError


def test_an_exit_that_no_handler_sees_is_an_error():
    with pytest.raises(RaycertError, match="ended abruptly"):
        run_apart(partial(os._exit, 1))
