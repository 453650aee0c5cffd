import shutil

import pytest

from tests.runs import Chosen, make_run, spread


@pytest.fixture(scope="session")
def names():
    """Model names that mean something to one format or another."""
    return [
        "<b>a_b & 50%</b>",
        "=1+1",
        r"_$\oops{x}^2$ #1 ~|",
        "[bold]*a*--`b`[/]",
        "\x1b[31mred\nline",
    ]


@pytest.fixture(scope="session")
def awkward_run(tmp_path_factory, names):
    """Each of `names` as a model, and the first at two noise levels with a failure."""
    cells = [Chosen(spread(20, seed=seed), model=name) for seed, name in enumerate(names)]
    cells.append(Chosen([*spread(19), "<script>alert(1)</script>"], model=names[0], scale=1.0))
    folder = tmp_path_factory.mktemp("awkward")
    make_run(folder, *cells, certificates="neyman_pearson", radii={"l2": [0, 0.5], "linf": [0.1]})
    return folder


@pytest.fixture(scope="session")
def program():
    """Finds a program on PATH, or skips the test."""
    return lambda name: shutil.which(name) or pytest.skip(f"needs {name} on PATH")
