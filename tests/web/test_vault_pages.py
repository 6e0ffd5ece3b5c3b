from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from browsing import MARKUP
from flow_support import write_flow
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from support import unique
from vaults import day, load_rows, write_model

ODD_KEY = "a/b?c=d&e #+é"


@pytest.fixture(scope="module")
def shop(site):
    own = SimpleNamespace(**{name: unique(name) for name in ("buyer", "item", "sale", "pay")})
    towns = [(1, "Oslo"), (2, MARKUP), (3, "Bergen")]
    load_rows(
        site, own.buyer, [{"id": ODD_KEY, "at": day(at), "town": town, "pay": 4321} for at, town in towns]
    )
    load_rows(
        site, own.sale, [{"id": ODD_KEY, "sku": 7}, {"id": ODD_KEY, "sku": None}, {"id": "other", "sku": 7}]
    )
    model = f"""
hubs:
  {own.buyer}: {{key: id, from: {own.buyer}}}
  {own.item}: {{key: sku, from: {own.sale}}}
links:
  {own.sale}: {{from: {own.sale}, hubs: {{{own.buyer}: id, {own.item}: sku}}}}
satellites:
  {own.buyer}: {{of: {own.buyer}, from: {own.buyer}, columns: [town], effective: at}}
  {own.pay}: {{of: {own.buyer}, from: {own.buyer}, columns: [pay], effective: at}}
"""
    write_model(site, model, file := f"{own.buyer}.yml")
    yield own
    (site.root / "vault" / file).unlink()


def test_the_diagram_leads_to_a_keys_timeline_and_on_to_its_related_keys(owner, shop):
    page = owner.open("/vault?check=data")
    expect(page.get_by_role("alert").filter(has_text=f"link_{shop.sale}")).to_contain_text("other")
    page.get_by_role("group", name="The model").get_by_role("link", name=f"hub_{shop.buyer}").click()
    expect(owner.link(ODD_KEY)).to_be_visible()
    owner.settle()
    page.get_by_label("id", exact=True).fill(ODD_KEY)
    page.keyboard.press("Enter")

    changes = page.get_by_role("listitem").filter(has_text=f"sat_{shop.buyer}")
    expect(changes.locator("time")).to_have_text([f"2024-01-0{at} 00:00:00" for at in (4, 3, 2)])
    expect(changes.locator("dd")).to_have_text([f"{MARKUP} → Bergen", f"Oslo → {MARKUP}", "Oslo"])
    expect(owner.link("History")).to_have_count(2)

    owner.link("7").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{shop.item.capitalize()} 7")
    owner.row(ODD_KEY).get_by_role("link", name="History").click()
    expect(page.get_by_role("heading", name="What it joins")).to_be_visible()
    expect(owner.open(f"/vault/hub_{shop.buyer}/history?key=x").get_by_role("alert")).to_contain_text(
        "no key"
    )


def test_a_timeline_holds_only_what_its_reader_may_query(user, site, shop):
    page = user.open(f"/vault/hub_{shop.buyer}")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(user.link(ODD_KEY)).to_have_count(0)
    page.get_by_label("id", exact=True).fill(ODD_KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").filter(has_text="may not read all of")).to_be_visible()

    grant(site, OWNER, user.name, shop.buyer, Terms(masks=("pay",)))
    user.open(page.url)

    expect(page.get_by_role("list", name="Timeline")).to_contain_text("Bergen")
    expect(page.get_by_text("Left out")).to_contain_text(f"sat_{shop.pay}, link_{shop.sale}")
    expect(page.get_by_text("4321", exact=True)).to_have_count(0)


def test_a_flow_shows_its_diagram_or_its_mistakes(owner, user, site, shop):
    name = unique("flow")
    text = f"""
        extract:
          buyers: {{dimensions: id, changes: at, attributes: [town]}}
        load:
          {name}: {{dimension: buyers, history: type 2}}
        mappings:
          extract:
            buyers: {{table: {shop.buyer}}}
    """
    file = write_flow(site, text, name).path
    page = owner.open("/flows")
    expect(owner.row(name)).to_contain_text("sound")
    owner.link(name).click()
    expect(page.get_by_role("group", name="The flow").locator("strong")).to_have_text(["buyers", name])
    expect(page.get_by_text("Described by town")).to_be_visible()
    owner.link("Logical view").click()
    expect(page.get_by_role("heading", name="Job steps")).to_be_visible()
    owner.link("Lineage").click()
    expect(page.get_by_role("cell", name=f"{shop.buyer}.town", exact=True).first).to_be_visible()
    expect(user.open(f"/flows/{name}").get_by_role("alert")).to_contain_text("may not see flow")

    write_flow(site, text.replace("[town]", "[twon]"), name)
    expect(owner.open(f"/flows/{name}").get_by_role("alert")).to_contain_text(f"flows/{name}.yml:2")
    file.unlink()
