import pytest

from raycert import InputError
from raycert.training import on_cluster


def test_a_node_that_does_not_see_the_drivers_folder_trains_nothing(tmp_path):
    with pytest.raises(InputError, match="does not share the folder"):
        on_cluster._task(None, None, tmp_path / "the driver's marker", 0, print)
