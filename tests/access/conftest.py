import pytest

from granting import User, with_staff


@pytest.fixture
def project(offline_project):
    return with_staff(offline_project)


@pytest.fixture
def alice(project):
    return User(project)
