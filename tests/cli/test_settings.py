"""--set and --output act as the same change to the file would."""

import json
from io import BytesIO
from zipfile import ZipFile

import pytest

from raycert import open_run
from raycert.cluster.upload import Upload
from raycert.errors import InputError
from raycert.sweep.reader import read_sweep
from raycert.sweep.settings import SweepFile
from tests.projects import Project, counts
from tests.runs import raycert

SWEEP = """
output: run
dataset: {path: data.npz, limit: 5}
models:
  net_0.25: &net {build: lenet, args: {width: 1}, noise: {measure: laplace, b: 1}}
  twin: *net
noise:
  - {measure: gaussian, sigma: 0.5}
"""
GATE = "--norm", "l2", "--radius", 0, "--min-accuracy", 0.1


@pytest.fixture
def read(tmp_path):
    (tmp_path / "data.npz").touch()

    def reading(*settings, text=SWEEP, output=None):
        (tmp_path / "sweep.yaml").write_text(text)
        return read_sweep(SweepFile(str(tmp_path / "sweep.yaml"), settings, output))

    return reading


@pytest.mark.parametrize(
    ("setting", "old", "new"),
    [
        ("sampling.n=1e4", "output", "sampling: {n: 10000}\noutput"),
        (" noise.sigma = 2/255 ", "sigma: 0.5", "sigma: 2/255"),
        ("noise[0].sigma=[1, 2]", "sigma: 0.5", "sigma: [1, 2]"),
        ("noise.0.levels=255", "sigma: 0.5", "sigma: 0.5, levels: 255"),
        ("noise={measure: split, std: 1}", "gaussian, sigma: 0.5", "split, std: 1"),
        ("dataset.limit=null", ", limit: 5", ""),
        ("models.twin=null", "  twin: *net\n", ""),
        ("output=2026-03-01", "output: run", "output: '2026-03-01'"),
        ("output=my run: #3=x", "output: run", "output: 'my run: #3=x'"),
        ("output='null'", "output: run", "output: 'null'"),
        ("certify.within_bounds=true", "output", "certify: {within_bounds: true}\noutput"),
    ],
)
def test_a_setting_is_the_same_edit_to_the_file(read, setting, old, new):
    assert read(setting).model_dump() == read(text=SWEEP.replace(old, new)).model_dump()
    assert read(setting).model_dump() != read().model_dump()


def test_a_name_may_hold_points_and_an_alias_keeps_its_own_values(read):
    models = read("models.net_0.25.args.width=-2.5", "models.net_0.25.noise.b=3").models
    assert [model.args["width"] for model in models.values()] == [-2.5, 1]
    assert [model.noise[0].b for model in models.values()] == [(3,), (1,)]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sampling.n", "takes KEY=VALUE"),
        ("sampling.n=", "has no value"),
        ("sampling..n=1", "is no key"),
        ("sampling.n=many", "^the command line: sampling.n: 'many' is not a usable number"),
        ("smapling.n=1", "^the command line: smapling: .*did you mean 'sampling'"),
        ("noise={measure: gausian, sigma: 1}", "^the command line: noise.measure: 'gausian'"),
        ("noise[1].sigma=1", "list of 1"),
        ("output.folder=x", "'output' holds one value"),
        ("models.twim=null", "no 'twim' to remove: did you mean 'twin'"),
        ("noise.sigma=[1, 2", "--set noise.sigma.*brackets"),
        ("noise=[!!python/name:os.system '']", "--set noise"),
    ],
)
def test_a_bad_setting_is_named(read, setting, message):
    with pytest.raises(InputError, match=message):
        read(setting)


def test_a_mistake_in_the_file_keeps_its_line(read):
    with pytest.raises(InputError, match=r"sweep.yaml, line 3: dataset.limit"):
        read("dataset.every=2", text=SWEEP.replace("limit: 5", "limit: x"))


def test_output_starts_at_the_working_folder_and_a_setting_at_the_file(read, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    assert read(output="a").output == str(here / "a")
    assert read(output="s3://bucket/a").output == "s3://bucket/a"
    assert read("output=a").output == str(tmp_path / "a")
    (here / "data.npz").touch()
    assert read().dataset.path == str(tmp_path / "data.npz")
    with pytest.raises(InputError, match="give the absolute path"):
        read("dataset.path=data.npz")
    with pytest.raises(InputError, match="--output is empty"):
        read(output="")


@pytest.mark.parametrize("path", ["${OUT}/run", "$OUT/run", "s3://b/${JOB:-1}", "a_$(date)"])
def test_a_variable_in_a_path_is_refused(read, path):
    with pytest.raises(InputError, match=r"line 2: output: \$.* not expanded.*--set KEY=VALUE"):
        read(text=SWEEP.replace("output: run", f"output: '{path}'"))


def test_a_dollar_that_is_no_variable_stays(read, tmp_path):
    (tmp_path / "${OUT}").mkdir()
    for path in ("${OUT}/run", "cost$5", "a$b"):
        assert read(f"output={path}").output == str(tmp_path / path)
    assert read("models.twin.weights=w${std}.pt", "models.twin.normalize=none")


def test_a_job_takes_its_settings_along_and_refuses_a_relative_output(tmp_path):
    file = str(Project(tmp_path).file)
    upload = Upload(SweepFile(file, ("sampling.n=7",), "/shared/run"))
    sent = json.loads(ZipFile(BytesIO(upload.archive())).read("sweep.json"))["sweep"]
    assert (sent["sampling"], sent["output"]) == ({"n0": 20, "n": 7}, "/shared/run")
    with pytest.raises(InputError, match="job's temporary folder"):
        Upload(SweepFile(file, (), "run"))


def test_each_command_takes_them(tmp_path):
    project, run = Project(tmp_path), tmp_path / "task"
    edited = counts(project.submit(noise=[{"measure": "gaussian", "sigma": 0.25}]))
    del project.sweep["output"]
    project.sweep["noise"][0]["sigma"] = 0.5
    project.file.write_text(json.dumps(project.sweep))
    setting = "--set", "noise.sigma=0.25"

    assert "sigma=0.25" in raycert("plan", project.file, *setting, "--output", run).stdout
    assert raycert("submit", project.file, "--inline", *setting, "--output", run).exit_code == 0
    assert counts(open_run(run)) == edited
    assert raycert("verify", run, "--sweep", project.file, *setting).exit_code == 0
    assert raycert("verify", run, "--sweep", project.file).exit_code == 2
    assert "--sweep FILE" in raycert("verify", run, *setting).stderr
    predicted = raycert("predict", run, tmp_path / "data.npz", "--sweep", project.file, *setting)
    assert predicted.exit_code == 0


@pytest.mark.parametrize("mistake", ["--set=sampling.n=many", "--set=sampling", "--inlin"])
@pytest.mark.parametrize(
    ("command", "naming"),
    [(["submit"], "--output="), (["submit"], "--set=output="), (["check", *GATE], "--output=")],
)
def test_a_refusal_is_recorded_in_the_run_that_was_named(tmp_path, mistake, command, naming):
    project = Project(tmp_path)
    project.submit(output="task")
    project.submit(output="run")
    task = tmp_path / "task"
    assert raycert(*command, project.file, mistake, f"{naming}{task}").exit_code == 2
    assert [raycert("check", run, *GATE).exit_code for run in (task, project.output)] == [3, 0]


def test_check_and_train_take_them(tmp_path):
    project, run = Project(tmp_path), tmp_path / "task"
    flags = "--set", "dataset.limit=9", "--output", run
    assert raycert("check", project.file, "--inline", *GATE, *flags).exit_code == 0
    assert open_run(run).cells["examples"].to_pylist() == [9]
    assert not project.output.exists()
    assert raycert("check", run, *GATE, *flags).exit_code == 2

    training = [
        "models.linear.weights=made.safetensors",
        "models.linear.normalize=none",
        "dataset.stop=6",
        "train={dataset: {path: data.npz, start: 6, bounds: [-100, 100]}, epochs: 1}",
    ]
    trained = raycert("train", project.file, *(f"--set={each}" for each in training))
    assert trained.stdout == f"{tmp_path / 'made.safetensors'}\n"
