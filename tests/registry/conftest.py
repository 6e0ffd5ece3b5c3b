import pytest

from registry_support import Api
from reservoir.registry import topic
from support import unique


@pytest.fixture
def api(registry_url):
    with Api(registry_url) as client:
        yield client


@pytest.fixture
def subject():
    return unique("subject")


@pytest.fixture
def schemas_topic(monkeypatch):
    """Gives registries run inside this process a topic of their own on the shared broker."""
    monkeypatch.setattr(topic, "TOPIC", unique("_schemas"))
    return topic.TOPIC
