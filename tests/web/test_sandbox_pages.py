import pytest
from playwright.sync_api import expect

from browsing import MARKUP
from jobs_support import fill
from reservoir.access.grants import list_grants
from reservoir.access.principal import OWNER, sandbox_grantee
from reservoir.access.users import add_user
from reservoir_deploy.sandbox.requests import find_sandbox
from support import unique


@pytest.fixture
def tables(site):
    names = [unique("orders"), unique("wages")]
    for name in names:
        fill(site, name, id=[1, 2], card=["11", "22"], note=["a", "b"])
    return names


def test_an_owner_answers_table_by_table_and_the_member_runs_the_sandbox(owner, user, site, tables):
    name, (orders, wages) = unique("study"), tables
    add_user(site, OWNER, helper := unique("helper"))
    page = user.open(f"/request-sandbox?table={orders}&table={wages}")
    page.get_by_label("Purpose").fill(MARKUP)
    page.get_by_label("Name", exact=True).fill("no name")
    user.button("Send the request").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot name a sandbox")
    page.get_by_label("Name", exact=True).fill(name)
    user.button("Send the request").click()
    expect(page.get_by_text(MARKUP)).to_be_visible()
    expect(user.button("Approve all")).to_have_count(0)

    theirs = owner.open(f"/sandboxes/{name}")
    owner.button("Approve part").click()
    first, second = (theirs.get_by_role("group", name=table) for table in tables)
    second.get_by_role("combobox").click()
    theirs.get_by_role("option", name="Deny it").click()
    second.get_by_label("Reason").fill("Too personal")
    owner.button("Send the answer").click()
    expect(theirs.get_by_role("alert")).to_contain_text(f"Nothing limits {orders}")
    first.get_by_label("Only these columns").fill("id, card")
    first.get_by_label("Mask these columns").fill("card")
    first.get_by_label("Last day").fill("2099-01-31")
    owner.button("Send the answer").click()
    expect(user.row(wages)).to_contain_text("Too personal")
    expect(user.row(orders)).to_contain_text("granted")
    [given] = list_grants(site, OWNER, sandbox_grantee(name))
    assert (given.resource, given.terms.columns, given.terms.masks) == (orders, ("id", "card"), ("card",))
    assert given.terms.until.year == 2099

    expect(theirs.locator(".q-dialog")).to_have_count(0)
    owner.button(f"Change {orders}").click()
    expect(theirs.get_by_label("Mask these columns")).to_have_value("card")
    theirs.get_by_label("Only rows where").fill("id = 1")
    owner.button("Send the answer").click()
    expect(owner.row(orders)).to_contain_text(
        "columns id, card; where id = 1; masking card; until 2099-01-31"
    )

    owner.button("Add a collaborator").click()
    theirs.get_by_label("User", exact=True).fill(helper)
    owner.button("Add").click()
    expect(user.button(f"Remove {helper}")).to_be_visible()
    user.button("Modelling").click()
    expect(user.button("Modelling")).to_have_attribute("aria-current", "step")
    user.button("Stop").click()
    user.button("Stop the sandbox").click()
    expect(user.button("Start")).to_be_visible()
    assert find_sandbox(site, OWNER, name).stopped
