import pytest

from hubspoke.kube.survey import Survey
from hubspoke.spoke import preflight
from sandbox.clouds.aws import Aws


@pytest.fixture
def aws(monkeypatch):
    """A stand-in AWS with no control planes, which boto3 in this process reaches as the operator."""
    cloud = Aws()
    for name, value in cloud.env.items():
        monkeypatch.setenv(name, value)
    yield cloud
    cloud.close()


@pytest.fixture
def empty_hub(monkeypatch):
    """No cluster is asked anything: the hub holds nothing, and has whatever is written to it."""
    monkeypatch.setattr(Survey, "list", lambda *_, **__: [])
    monkeypatch.setattr(Survey, "secret", lambda *_: None)
    monkeypatch.setattr(Survey, "get", lambda *_: {"metadata": {}})
    monkeypatch.setattr(Survey, "lacks_namespace", lambda _: False)
    monkeypatch.setattr(preflight, "check", lambda *_: None)
