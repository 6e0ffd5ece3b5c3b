import os

from reservoir_deploy.services import RoleService
from support import wait_until


def test_an_added_copy_that_cannot_start_is_shown_and_retried_but_ends_nothing(project):
    hold = os.open(project.root, os.O_RDONLY)
    copy = RoleService(project, "refuser", 1, (), hold, None)
    copy.is_added = True
    try:
        copy.step(may_run=True)
        assert not copy.is_listed

        wait_until(lambda: copy.step(may_run=True) or copy.status().restarts == 2)

        assert copy.is_listed
        assert [found.problem for found in copy.problems()] == ["The moon is full. Wait a week."]
        copy.is_leaving = True
        copy.step_down()
        assert (copy.state, copy.is_listed) == ("stopped", False)
    finally:
        copy.kill()
        os.close(hold)
