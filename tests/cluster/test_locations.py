"""Object stores, against moto's server."""

import pytest

import raycert
from raycert import locations
from raycert.store.folder import RunFolder
from tests import runs
from tests.cluster import rig


def test_a_key_is_taken_as_typed(bucket, s3_server):
    RunFolder(f"{bucket}/a b/50%25 #é/").write("x.bin", b"votes")
    stored = s3_server.client().get_object(Bucket=bucket[5:], Key="a b/50%25 #é/x.bin")
    assert stored["Body"].read() == b"votes"
    assert locations.exists(f"{bucket}/a b/50%25 #é/x.bin")
    assert not locations.exists(f"{bucket}/a b/50% #é/x.bin")


def test_a_tilde_that_names_no_user_is_part_of_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert locations.resolve("~runs/a")[1] == f"{tmp_path}/~runs/a"


def test_one_client_serves_a_bucket(bucket):
    assert locations.resolve(f"{bucket}/a")[0] is locations.resolve(f"{bucket}/b/c")[0]


def test_a_uri_may_name_its_own_endpoint(bucket, s3_server, monkeypatch):
    RunFolder(bucket).write("x", b"")
    host = s3_server.variables["AWS_ENDPOINT_URL"].removeprefix("http://")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{rig.free_port()}")
    assert locations.exists(f"{bucket}/x?endpoint_override={host}&scheme=http")


@pytest.mark.parametrize(
    "uri",
    ["s3://", "s3:///a", "s3://b//a", "gs://b/../a", "s3://k:hunter2@b/a", "s3://b?x=hunter2"],
)
@pytest.mark.usefixtures("bucket")
def test_a_malformed_uri_is_the_users_mistake(uri):
    with pytest.raises(raycert.InputError) as caught:
        raycert.open_run(uri)
    assert "hunter2" not in str(caught.value)


def test_a_missing_bucket_is_named(bucket, project):
    sweep = rig.write_sweep(project / "sweep.yaml", f"{bucket}-typo/run")
    result = runs.raycert("submit", sweep, "--inline")
    assert result.exit_code == 1
    assert f"cannot use {bucket}-typo/run" in result.stderr
    assert "bucket does not exist): check the bucket's name" in result.stderr


def test_an_unreachable_s3_gets_its_remedy(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{rig.free_port()}")
    with pytest.raises(raycert.RaycertError, match=r"cannot use s3://.*connect.*AWS_ENDPOINT_URL"):
        raycert.open_run(f"{bucket}/run")


def test_an_unreachable_gcs_gets_its_remedy(monkeypatch):
    monkeypatch.setattr(locations, "GCS_RETRY_SECONDS", 1)
    options = f"anonymous=true&scheme=http&endpoint_override=127.0.0.1:{rig.free_port()}"
    with pytest.raises(raycert.RaycertError, match=r"cannot use gs://b/run.*GOOGLE_APPLICATION"):
        raycert.open_run(f"gs://b/run?{options}")
