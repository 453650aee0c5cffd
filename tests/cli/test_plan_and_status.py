import json
import re
import subprocess
import sys

import pytest

from tests.projects import LINEAR, Project
from tests.runs import raycert


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def words(result):
    return " ".join(result.stdout.split())


def test_plan_shows_the_work_left_and_writes_nothing(project):
    assert "3,840 draws left" in words(raycert("plan", project.file))
    assert not project.output.exists()
    project.submit(dataset={"limit": 9})
    assert "960 draws left" in words(raycert("plan", project.change(dataset={"limit": 12}).file))


@pytest.mark.parametrize(
    ("n", "radius", "expected"),
    [
        # 0.001 ** (1 / n) must pass Phi(radius / sigma): n > 39.99 at 1, 218,104.9 at 4.
        (10, 0.25, "cannot be certified at n = 10; it takes n = 40"),
        (100_000, 1.0, "cannot be certified at n = 100,000; it takes n = 218,105"),
        (10, [0.25, 2], "0.25 and above cannot be certified at n = 10; 0.25 takes n = 40"),
        (100_000, 2.0, "cannot be certified at any allowed n"),
    ],
)
def test_a_radius_out_of_reach_is_said_before_sampling(tmp_path, n, radius, expected):
    project = Project(tmp_path, 1).change(
        noise=[{"measure": "gaussian", "sigma": 0.25}],
        sampling={"n": n},
        certify={"certificates": "neyman_pearson", "radii": {"l2": radius}},
    )
    assert expected in words(raycert("plan", project.file))
    assert expected in raycert("submit", project.file, "--inline").stderr.splitlines()[0]


@pytest.mark.parametrize(
    ("sampling", "pays"),
    [({"n": 1e5}, True), ({"n": 300}, False), ({"n": 1e5, "scheme": "adaptive"}, False)],
)
def test_plan_points_to_the_adaptive_scheme_where_it_pays(project, sampling, pays):
    shown = words(raycert("plan", project.change(sampling=sampling).file))
    assert ("scheme: adaptive" in shown) == pays


def test_probe_shows_accuracy_and_time_without_a_run(project):
    shown = words(raycert("plan", project.file, "--probe"))
    assert re.search(r"sigma=0.5 100.0% \d\d.\d% .*Expected time", shown)
    assert not project.output.exists()


def test_probe_refuses_what_submit_would(project):
    project.save_data(project.x, project.y + 1)
    ended = raycert("plan", project.file, "--probe")
    assert (ended.exit_code, "Refused: linear" in ended.stdout) == (2, True)


def test_a_bad_dataset_gets_its_line(project):
    ended = raycert("plan", project.change(dataset={"bounds": [0, 1]}).file)
    assert ended.exit_code == 2
    assert re.match(r"Error: .*sweep.yaml, line 3: dataset: ", ended.stderr)


def test_status(project):
    project.submit()
    project.submit(noise=[{"measure": "gaussian", "sigma": 1}])
    found = json.loads(raycert("status", project.output, "--json").stdout)
    assert (found["complete"], found["examples_done"], found["superseded_cells"]) == (True, 12, 1)
    assert (found["cells"][0]["draws"], found["last_attempt"]["outcome"]) == (3840, "complete")
    assert "Complete: 12 of 12" in raycert("status", project.output).stdout


@pytest.mark.parametrize("command", ["status", "plan", "submit"])
def test_a_wrong_path_is_bad_input(tmp_path, command):
    for path in (tmp_path, tmp_path / "absent"):
        ended = raycert(command, path)
        assert (ended.exit_code, str(path) in ended.stderr) == (2, True)


@pytest.mark.slow
def test_reading_needs_neither_torch_nor_ray_and_inline_needs_no_ray(project):
    script = """
import sys
from raycert.cli.main import main
for line in sys.argv[1:]:
    main(line.split(), standalone_mode=False)
print(sorted({"torch", "ray"} & set(sys.modules)))
"""

    def heavy_imports(*lines):
        command = [sys.executable, "-c", script, *lines]
        ended = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout.splitlines()[-1]

    assert heavy_imports("submit sweep.yaml --inline") == "['torch']"
    reading = "--help", "plan sweep.yaml", "status run", "certify run", "report run"
    assert heavy_imports(*reading) == "[]"


def test_what_builders_print_stays_out_of_the_results(tmp_path):
    data = "def data():\n    print('downloaded')\n    return torch.zeros(2, 4), torch.zeros(2)\n"
    project = Project(tmp_path, model=f"{LINEAR}\nprint('imported')\n{data}")
    project.sweep["dataset"] = {"build": "model.py:data"}
    result = raycert("submit", project.change().file, "--inline")
    assert result.stdout.startswith("Certified accuracy")
    assert {"imported", "downloaded"} <= set(result.stderr.split())
