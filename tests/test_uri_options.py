"""Which settings a store's client gets. No client is made, so nothing is sent."""

import os

import pytest

from raycert import InputError, locations

OWN = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_REGION": "of-the-user"}
ON_AWS = {"AWS_REGION": "of-the-user"}
HERE = "endpoint_override=127.0.0.1:2"


@pytest.fixture
def settings_of(monkeypatch):
    monkeypatch.setattr(locations, "_S3", dict)
    monkeypatch.setattr(locations, "_s3", locations._s3.__wrapped__)
    monkeypatch.setattr(locations.fs, "resolve_s3_region", lambda bucket: f"of-{bucket}")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)

    def settings(options, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return locations.resolve(f"s3://bucket/key?{options}")[0]

    return settings


@pytest.mark.parametrize(
    ("options", "variables", "expected"),
    [
        ("region=typed", {}, {"region": "typed", "endpoint_override": None}),
        ("region=typed", ON_AWS, {"region": "typed"}),
        ("region=typed", OWN, {"region": "typed", "endpoint_override": "http://127.0.0.1:1"}),
        ("", ON_AWS, {"region": "of-bucket"}),
        ("region=&endpoint_override=", ON_AWS, {"region": "of-bucket"}),
        ("region=", OWN, {"region": "of-the-user"}),
        (HERE, {}, {"region": "us-east-1"}),
        (HERE, OWN, {"endpoint_override": "127.0.0.1:2", "scheme": None}),
        ("scheme=https", OWN, {"endpoint_override": "127.0.0.1:1", "scheme": "https"}),
        ("anonymous=True", {}, {"anonymous": True}),
        ("anonymous=1", {}, {"anonymous": True}),
        ("anonymous=0", {}, {"anonymous": False}),
        ("", {}, {"anonymous": False}),
    ],
)
def test_what_a_uri_sets_holds(settings_of, options, variables, expected):
    found = settings_of(options, variables)
    assert {name: found.get(name) for name in expected} == expected


def test_an_unclear_anonymous_is_not_taken_for_false(settings_of):
    with pytest.raises(InputError, match="'anonymous' to true or false"):
        settings_of("anonymous=yes", {})
