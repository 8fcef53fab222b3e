"""Writing and trying pipelines."""

import json

from playwright.sync_api import Page, expect
from screen import button, cells, expect_state, node, open_tab, rows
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


def test_validate_says_all_that_it_knows_and_no_more(page: Page, site: Site) -> None:
    kept = "CREATE MATERIALIZED VIEW sound AS SELECT 1 AS id;\n"
    site.deploy("sound", kept + "CREATE MATERIALIZED VIEW sound_old AS SELECT 2 AS id")
    site.update("sound")
    page.goto(site.address("pipelines", "sound", "source"))
    sql, valid = page.get_by_label("Pipeline SQL"), page.get_by_text("The pipeline is valid.")
    sql.fill(kept + "".join(f"CREATE MATERIALIZED VIEW sound_{x} AS SELECT {x} FROM sound;\n" for x in ["ip", "idd"]))
    button(page, "Validate").click()
    expect(page.get_by_role("alert")).to_contain_text(["pipeline.sql:2:", "pipeline.sql:3:"])
    expect(page.locator(".line mark")).to_have_text("ip")
    button(page, "Go to it").last.click()
    expect(page.locator(".line mark")).to_have_text("idd")

    (site.lake.folder / "silence").mkdir()
    sql.fill(kept + "CREATE STREAMING TABLE unheard AS SELECT x FROM STREAM read_files('silence', format => 'json')")
    button(page, "Validate").click()
    expect(rows(page, "Plan").filter(has_text="unheard")).to_contain_text("Not checked")
    expect(valid).to_have_count(0)

    sql.fill(kept)
    button(page, "Validate").click()
    expect(valid).to_be_visible()
    assert cells(page, "Plan")[-1][:2] == ["sound_old", "Leave behind"]


def test_an_edit_is_previewed_compared_and_tested(page: Page, site: Site) -> None:
    first = """CREATE STREAMING TABLE tried AS SELECT * FROM STREAM read_files('tried', format => 'json');
               CREATE MATERIALIZED VIEW tried_sum AS SELECT sum(n) AS total FROM tried"""
    site.lake.land("tried/0.json", [{"n": 1}, {"n": 2}])
    site.deploy("tried", first)
    site.update("tried")
    page.goto(site.address("pipelines", "tried", "source"))
    page.get_by_label("Pipeline SQL").fill(first.replace("sum(n) AS total", "10 * sum(n) AS total, max(n) AS most"))

    button(page, "Preview").click()
    page.get_by_label("Table", exact=True).fill("tried_sum")
    page.keyboard.press("Enter")
    assert cells(page, "Preview") == [["30", "2"]]

    button(page, "Diff").click()
    button(page, "Compare").click()
    assert cells(page, "Changes")[0] == ["tried_sum", "Changed", "most is added, as bigint", "1", "1"]
    assert cells(page, "Some changed rows of tried_sum") == [["Removed", "3"], ["Added", "30"]]

    button(page, "Test").click()
    batches = [{"given": {"tried": [{"n": 4}]}, "expect": {"tried_sum": [{"total": total}]}} for total in [40, 41]]
    tests = [{"name": name, "batches": [batch]} for name, batch in zip(["right", "wrong"], batches, strict=True)]
    page.get_by_label("Tests", exact=True).fill(json.dumps({"tests": tests}))
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("1 of 2 tests failed.")).to_be_visible()
    expect(rows(page, "Tests").filter(has_text="wrong")).to_contain_text("41")
    assert site.rows("SELECT * FROM tried_sum") == [["3"]]
