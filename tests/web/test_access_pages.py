from playwright.sync_api import expect

from granting import STAFF, answer
from reservoir.access.grants import Terms, grant
from reservoir.access.owners import add_owner
from reservoir.access.principal import OWNER
from reservoir.access.tokens import principal_of
from reservoir.access.users import add_user, principal_named
from support import unique
from vaults import load_rows


def test_an_administrator_adds_and_removes_a_user(owner, site):
    name = unique("dana")
    page = owner.open("/access/users")
    owner.button("Add a user").click()
    page.get_by_label("Name", exact=True).fill("no name")
    owner.button("Add").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be a name")
    page.get_by_label("Name", exact=True).fill(name)
    owner.button("Add").click()

    token = page.get_by_role("dialog", name=f"A token for {name}").locator("pre").inner_text()
    assert principal_of(site, token).name == name

    owner.open("/access/users")
    owner.button(f"Remove {name}").click()
    owner.button("Remove").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert principal_of(site, token) is None


def test_a_tables_owner_grants_it_on_terms_and_revokes_it(user, site):
    table, reader = unique("staff"), unique("reader")
    load_rows(site, table, STAFF)
    add_user(site, OWNER, reader)
    add_owner(site, OWNER, user.name, table)
    page = user.open("/access")
    user.button("Grant access").click()
    terms = {
        "User or group": reader,
        "Table or view": table,
        "Only these columns": "name",
        "Only rows": "pay > 250",
    }
    for label, value in terms.items():
        page.get_by_label(label).fill(value)
    user.button("Grant").click()

    expect(user.row(table)).to_contain_text("columns name; where pay > 250")
    assert answer(site, f"from {table}", principal_named(site, reader)) == [{"name": "cy"}]

    user.button(f"Revoke {table}").click()
    user.button("Revoke").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    user.open(f"/access/audit?subject={table}&action=revoke")
    expect(user.row(f"from {reader}")).to_be_visible()


def test_a_user_sees_only_their_own_grants_tokens_and_events(user, site):
    table, other = unique("staff"), unique("other")
    load_rows(site, table, STAFF)
    add_user(site, OWNER, other)
    grant(site, OWNER, other, table, Terms())
    grant(site, OWNER, user.name, table, Terms(where="pay > 250"))

    for path, own in {"/access": table, "/access/tokens": "first", "/access/audit": "sign in"}.items():
        page = user.open(path)
        expect(user.row(own)).to_have_count(1)
        assert other not in page.content()
        assert "pay > 250" not in page.content()
        assert user.link("Users").count() == user.button("Grant access").count() == 0
