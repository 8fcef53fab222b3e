"""The SQL console."""

import csv

from playwright.sync_api import Page, expect
from screen import button, cells, rows, run_statement
from sites import Site


def test_the_console(page: Page, site: Site) -> None:
    page.goto(site.address("sql"))
    first = "SELECT 9007199254740993 AS big, '' AS blank, CAST(NULL AS STRING) AS missing, 'NULL' AS word"
    run_statement(page, first)
    assert cells(page, "Result") == [["9007199254740993", "", "NULL", "NULL"]]
    expect(page.locator(".null")).to_have_count(1)

    run_statement(page, "SELECT 1\nFROM nowhere_at_all")
    expect(page.get_by_role("alert")).to_contain_text("nowhere_at_all")
    expect(page.locator(".line").nth(1).locator("mark")).to_have_text("nowhere_at_all")

    run_statement(page, "SELECT id FROM range(1500)")
    expect(page.get_by_text("Only the first 1,000 rows")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(1000)
    with page.expect_download() as download:
        button(page, "Download these rows only").click()
    assert download.value.suggested_filename == "result-first-1000-rows.csv"

    statement = page.get_by_label("Statement", exact=True)
    statement.fill("DROP TABLE nothing;\nSELECT 'selected'")
    page.keyboard.press("Shift+Home")
    page.keyboard.press("Control+Enter")
    expect(rows(page, "Result")).to_have_text(["selected"])

    page.reload()
    button(page, first).click()
    expect(statement).to_have_value(first)


def test_a_statement_can_be_cancelled(page: Page, site: Site) -> None:
    page.goto(site.address("sql"))
    run_statement(page, "SELECT max(md5(CAST(id AS STRING))) FROM range(1000000000)")
    button(page, "Cancel").click()
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    run_statement(page, "SELECT 'still here'")
    assert cells(page, "Result") == [["still here"]]


def test_names_are_picked_from_the_tables(page: Page, site: Site) -> None:
    site.rows("CREATE TABLE attic.`old box` AS SELECT 'hat' AS `select`")
    page.goto(site.address("sql"))
    page.get_by_label("Filter tables").fill("OLD B")
    button(page, "Columns of attic.old box").click()
    statement = page.get_by_label("Statement", exact=True)
    statement.fill("SELECT")
    button(page, "select string").click()
    page.keyboard.type(" FROM ")
    button(page, "attic.old box").click()
    expect(statement).to_have_value("SELECT `select` FROM `attic`.`old box`")
    page.keyboard.press("Control+Enter")
    assert cells(page, "Result") == [["hat"]]


def test_text_stays_text_in_a_download(page: Page, site: Site) -> None:
    texts = ["=1+1", " @SUM(A1)", "-2+3", "+33 (1) 23-45", "=", 'é,"x"', ""]
    values = ", ".join(f"('{text}', -1)" for text in texts)
    query = f"SELECT * FROM VALUES {values}, (NULL, NULL) AS t(`=name`, n)"
    page.goto(site.address("sql"))
    run_statement(page, query)
    with page.expect_download() as download:
        button(page, "Download CSV").click()
    content = download.value.path().read_bytes().decode()
    assert content.startswith('\ufeff"\'=name","n"\r\n"\'=1+1",-1\r\n')

    exported = site.lake.folder / "exported.csv"
    run_statement(page, f"COPY ({query}) TO '{exported}'")
    expect(page.locator(".notice")).to_contain_text("a spreadsheet would run as a formula")
    assert list(csv.reader(content[1:].splitlines())) == list(csv.reader(exported.read_text().splitlines()))
