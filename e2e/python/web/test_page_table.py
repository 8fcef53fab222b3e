"""A table's page, and the list of tables."""

import re

from playwright.sync_api import Page, expect
from screen import button, cells, open_tab, rows
from sites import Site


def test_declaration_schema_and_preview(page: Page, shop: Site) -> None:
    page.goto(shop.address("tables"))
    page.get_by_label("Filter tables").fill("ORDERS_r")
    expect(rows(page, "Tables")).to_have_count(1)
    assert cells(page, "Tables")[0][:3] == ["orders_raw", "shop", "8"]
    page.get_by_role("link", name="orders_raw").click()
    page.get_by_role("region", name="Lineage").get_by_role("link", name="orders", exact=True).click()

    expect(page.locator(".comment")).to_have_text("Orders that can be trusted")
    expect(page.locator("main header")).to_contain_text("Fresh")
    expect(page.get_by_role("region", name="SQL")).to_contain_text("EXPECT (cents > 0) ON VIOLATION QUARANTINE")
    expect(page.get_by_role("region", name="Storage and properties")).to_contain_text("teamcheckout")
    assert cells(page, "Columns") == [
        ["id", "bigint", "The number on the receipt"],
        ["country", "string", ""],
        ["cents", "bigint", ""],
    ]

    open_tab(page, "Preview")
    assert sorted(cells(page, "Preview")) == shop.rows("SELECT * FROM orders ORDER BY id")
    button(page, "Query").click()
    button(page, "Run").click()
    assert len(cells(page, "Result")) == 6


def test_pass_rates_and_quarantined_rows(page: Page, shop: Site) -> None:
    page.goto(shop.address("tables", "orders", "quality"))
    assert [row[:5] for row in cells(page, "Expectations")] == [
        ["has_id", "87.5%", "7", "1", "Dropped"],
        ["positive", "87.5%", "7", "1", "Quarantined"],
    ]
    expect(page.get_by_role("img", name="positive: from 0% to 20%")).to_be_visible()
    page.get_by_label("Period").select_option("By day")
    expect(page.get_by_role("img", name="positive: from").locator(".slot").last).to_have_attribute(
        "title", re.compile(r"1 of \d rows")
    )
    [quarantined] = cells(page, "Quarantined rows")
    assert {"-40", "[positive]"} <= set(quarantined)

    page.goto(shop.address("tables", "totals", "quality"))
    expect(rows(page, "Expectations")).to_contain_text(["is_large in priced"])


def test_batches_say_why_a_view_was_recomputed(page: Page, shop: Site) -> None:
    [[reason]] = shop.rows("SELECT reason FROM system.batches WHERE dataset = 'revenue' ORDER BY batch DESC LIMIT 1")
    assert reason
    page.goto(shop.address("tables", "revenue", "batches"))
    expect(page.locator(".notice", has_text="Last recomputed")).to_contain_text(reason)
    assert [row[2] for row in cells(page, "Batches")] == ["full", "full"]

    page.goto(shop.address("tables", "orders_raw", "batches"))
    expect(page.get_by_role("img", name="Rows written by each batch: from 3 to 5")).to_be_visible()
    expect(page.get_by_text("Last recomputed")).to_have_count(0)


def test_growth_follows_every_kind_of_change(page: Page, site: Site) -> None:
    table = "farm.`big barn`"
    changes = [
        f"CREATE TABLE {table} AS SELECT id FROM range(10)",
        f"DELETE FROM {table} WHERE id < 3",
        f"INSERT INTO {table} VALUES (20), (21)",
        f"UPDATE {table} SET id = 50 WHERE id = 5",
        f"OPTIMIZE {table}",
        f"INSERT OVERWRITE {table} VALUES (1)",
        f"RESTORE TABLE {table} TO VERSION AS OF 1",
    ]
    for change in changes:
        site.rows(change)

    page.goto(site.address("tables", "farm.big barn", "history"))
    assert [row[0] for row in cells(page, "Versions")] == list("6543210")
    points = page.get_by_role("img", name="Rows at each version").locator(".slot")
    assert points.evaluate_all("points => points.map(point => parseInt(point.title))") == [10, 7, 9, 9, 9, 1, 7]


def test_each_repair_opens_a_statement_that_runs(page: Page, site: Site) -> None:
    site.lake.land("mended/0.json", [{"some_column": "some value"}])
    site.deploy(
        "mended", "CREATE STREAMING TABLE mended AS SELECT * FROM STREAM read_files('mended', format => 'json')"
    )
    site.update("mended")
    statement = page.get_by_label("Statement", exact=True)
    for choice, keyword in [
        ("Reload a file", "RELOAD"),
        ("Replace some rows", "REPLACE"),
        ("Erase rows", "ERASE"),
        ("Read the source again", "CHECKPOINT"),
        ("Make a copy", "SHALLOW"),
        ("Rename", "RENAME"),
    ]:
        page.goto(site.address("tables", "mended"))
        button(page, "Repair").click()
        page.get_by_role("radio", name=choice).check()
        button(page, "Open in the console").click()
        expect(page.locator(".code-area .code-keyword", has_text=keyword)).to_be_visible()
        site.rows(statement.input_value().replace("path/of/the/file", "0.json").replace("corrected_rows", "mended"))
    assert site.rows("SELECT count(*) FROM mended_new") == site.rows("SELECT count(*) FROM mended_copy") == [["1"]]


def test_what_does_not_exist(page: Page, site: Site) -> None:
    site.deploy("unborn", "CREATE MATERIALIZED VIEW unborn AS SELECT 41 + 1 AS answer")
    page.goto(site.address("tables", "unborn"))
    expect(page.get_by_text("This table does not exist yet")).to_be_visible()
    expect(page.get_by_role("region", name="SQL")).to_contain_text("41 + 1")

    page.goto(site.address("tables", "never`'"))
    expect(page.get_by_text("There is no table never`'.")).to_be_visible()
    page.goto(site.address("pipelines", "unbron"))
    expect(page.get_by_role("alert")).to_contain_text("there is no pipeline `unbron`")
    page.goto(f"{site.origin}/#/%zz")
    expect(page.get_by_text("There is nothing at this address.")).to_be_visible()
