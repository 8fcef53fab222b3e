"""Writing pipelines and statements."""

from playwright.sync_api import Page, expect
from screen import button, cells, expect_state, node, open_tab, rows, run_statement
from sites import Site


def test_a_new_pipeline_from_a_mistake_to_its_first_update(page: Page, site: Site) -> None:
    site.lake.land("pets/0.json", [{"name": "Rex", "legs": 4}, {"name": "Tweety", "legs": 2}])
    page.goto(site.address("pipelines"))
    button(page, "New pipeline").click()
    page.get_by_label("Name", exact=True).fill("pets")
    page.get_by_label("Base path").fill(str(site.lake.folder))
    button(page, "Add a parameter").click()
    page.get_by_label("Key of a parameter").fill("folder")
    page.get_by_label("Value of a parameter").fill("pets")
    sql = page.get_by_label("Pipeline SQL")
    sql.fill("CREATE STREAMING TABLE pets AS SELECT * FROM STREAM read_files('${folder}', format => 'json')")
    button(page, "Add a file").click()
    page.get_by_label("File name").fill("gold.sql")
    page.keyboard.press("Enter")
    mistaken = "-- Counts legs.\nCREATE MATERIALIZED VIEW legs\nAS SELECT '🐕é' AS mark, sum(legs) AS legs FROM petz"
    sql.fill(mistaken)
    button(page, "pipeline.sql").click()

    button(page, "Deploy").click()
    expect(page.get_by_role("alert")).to_contain_text("gold.sql:3:")
    expect(button(page, "gold.sql")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".line").nth(2).locator("mark")).to_have_text("petz")
    expect(page.locator(".callout")).to_contain_text("`pets`")
    assert "pets" not in site.pipelines()

    for key in ["ArrowRight"] * 3 + ["Delete", "s"]:
        page.keyboard.press(key)
    expect(sql).to_have_value(mistaken.replace("petz", "pets"))
    expect(page.locator(".line")).to_have_text(mistaken.replace("petz", "pets").split("\n"))
    page.keyboard.press("Control+Enter")
    assert [row[:2] for row in cells(page, "Plan")] == [["pets", "Create"], ["legs", "Create"]]

    button(page, "Deploy").click()
    button(page, "Start").click()
    expect_state(page, "Done")
    assert site.rows("SELECT legs FROM legs") == [["6"]]


def test_an_edit_lasts_until_it_is_deployed_or_discarded(page: Page, site: Site) -> None:
    first = "CREATE MATERIALIZED VIEW draft_one AS SELECT 1 AS id;"
    second = f"{first}\nCREATE MATERIALIZED VIEW draft_two AS SELECT * FROM draft_one;"
    site.deploy("draft", first)
    page.goto(site.address("pipelines", "draft", "source"))
    sql = page.get_by_label("Pipeline SQL")
    sql.fill("nonsense")
    button(page, "Discard changes").click()
    button(page, "Discard").click()
    expect(sql).to_have_value(first)

    sql.fill(second)
    open_tab(page, "Graph")
    expect(page.locator(".node")).to_have_count(1)
    open_tab(page, "Source")
    expect(sql).to_have_value(second)
    button(page, "Deploy").click()
    expect(page.get_by_text("Deployed. The next update")).to_be_visible()
    expect(button(page, "Discard changes")).to_be_hidden()
    open_tab(page, "Graph")
    expect(node(page, "draft_two")).to_be_visible()

    page.goto(site.address("new"))
    page.get_by_label("Name", exact=True).fill("draft")
    sql.fill(first)
    button(page, "Deploy").click()
    expect(page.get_by_role("dialog")).to_contain_text("There is already a pipeline draft")
    button(page, "Cancel").click()
    assert site.call("GetPipeline", pipeline="draft")["definition"]["files"][0]["text"] == second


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
