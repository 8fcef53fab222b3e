"""Starting, stopping and following updates."""

import itertools

from playwright.sync_api import Page, expect
from screen import button, cells, entries, expect_state, node, open_tab, panel, rows
from sites import Site

NOTE_TABLE_READS = """{
    const real = fetch;
    self.tableReads = [];
    self.fetch = (url, options) => {
        if (options.body.includes('system.tables')) tableReads.push(performance.now());
        return real(url, options);
    };
}"""


def deploy_counter(site: Site, name: str, rule: str = "") -> None:
    site.lake.land(f"{name}/0.json", [{"id": 1}, {"id": 2}])
    site.deploy(
        name,
        f"""CREATE STREAMING TABLE {name}_in {rule} AS SELECT * FROM STREAM read_files('{name}', format => 'json');
            CREATE MATERIALIZED VIEW {name}_count AS SELECT count(*) AS n FROM {name}_in""",
    )


def test_start_refresh_and_full_refresh(page: Page, site: Site) -> None:
    deploy_counter(site, "manual")
    page.goto(site.address("pipelines", "manual"))
    expect_state(page, "Idle")
    button(page, "Start").click()
    expect_state(page, "Done")
    expect(node(page, "manual_in")).to_contain_text("2 rows")

    site.lake.land("manual/1.json", [{"id": 3}])
    node(page, "manual_in").click()
    button(panel(page), "Refresh").click()
    expect(node(page, "manual_in")).to_contain_text("3 rows")
    expect_state(page, "Done")
    assert site.rows("SELECT n FROM manual_count") == [["2"]]

    (site.lake.folder / "manual/0.json").unlink()
    button(panel(page), "Full refresh").click()
    page.get_by_role("dialog").get_by_role("checkbox").check()
    button(page, "Rebuild").click()
    expect(node(page, "manual_in")).to_contain_text("1 row")
    expect_state(page, "Done")
    assert site.rows("SELECT n FROM manual_count") == [["1"]]

    open_tab(page, "Updates")
    expect(page.locator("summary")).to_contain_text(["Done"] * 3)
    page.locator("summary").last.click()
    assert [row[:3] for row in cells(page, "Work done")] == [["manual_in", "1", "2"], ["manual_count", "1", "1"]]


def test_a_continuous_update_is_followed_until_it_is_stopped(page: Page, site: Site) -> None:
    deploy_counter(site, "endless")
    page.add_init_script(NOTE_TABLE_READS)
    page.goto(site.address("pipelines", "endless"))
    button(page, "Run continuously").click()
    expect_state(page, "Running")
    expect(button(page, "Full refresh")).to_be_disabled()
    site.lake.land("endless/1.json", [{"id": 3}])
    expect(node(page, "endless_in")).to_contain_text("3 rows")

    button(page, "Stop").click()
    expect_state(page, "Stopped")
    assert site.pipelines()["endless"]["state"] == "STATE_STOPPED"
    assert min(later - earlier for earlier, later in itertools.pairwise(page.evaluate("tableReads"))) >= 2990


def test_a_failure_of_someone_elses_update_is_shown_in_full(page: Page, site: Site) -> None:
    deploy_counter(site, "strict", "(CONSTRAINT small EXPECT (id < 3) ON VIOLATION FAIL UPDATE)")
    site.lake.land("strict/1.json", [{"id": 99, "note": "a long story " * 12}])
    page.goto(site.address("pipelines", "strict"))
    expect_state(page, "Idle")
    site.update("strict", ending="STATE_FAILED")

    expect_state(page, "Failed")
    problem = site.call("WatchUpdate", pipeline="strict")["tables"][0]["problem"]
    assert "small" in problem["message"]
    expect(page.get_by_role("alert")).to_contain_text(problem["message"])
    expect(page.get_by_role("alert")).to_contain_text(problem["help"])
    expect(node(page, "strict_count").get_by_role("img", name="skipped")).to_be_visible()
    node(page, "strict_in").click()
    expect(panel(page)).to_contain_text("1 row broke it in a batch that failed")

    events = [event for message in site.stream("WatchEvents", pipeline="strict") for event in message["events"]]
    [failure] = [event["message"] for event in events if event["eventType"] == "flow_failed"]
    open_tab(page, "Events")
    expect(rows(page, "Events")).to_have_count(len(events))
    page.get_by_label("Level").select_option("Errors")
    page.get_by_label("Filter events").fill("small")
    assert [row[1:] for row in cells(page, "Events")] == [["Error", "flow failed", "strict_in", failure]]
    assert page.locator("td .message").evaluate(
        "p => p.scrollWidth <= p.clientWidth && p.scrollHeight <= p.clientHeight"
    )

    open_tab(page, "Updates")
    page.locator("summary", has_text="Failed").click()
    expect(page.get_by_role("table", name="Events")).to_contain_text(failure)
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Events").click()
    expect(rows(page, "Events").filter(has_text="flow failed").first).to_contain_text("strict")


def test_last_runs_and_quarantined_rows(page: Page, site: Site) -> None:
    rules = """(CONSTRAINT small EXPECT (id < 9) ON VIOLATION FAIL UPDATE, -- ON VIOLATION DROP ROW
                CONSTRAINT `is one` EXPECT (id = 1) ON VIOLATION QUARANTINE)"""
    deploy_counter(site, "picky", rules)
    site.update("picky")
    site.lake.land("picky/1.json", [{"id": 9}])
    site.update("picky", ending="STATE_FAILED")
    site.lake.land("picky/1.json", [{"id": 3}, {"id": 4}])
    site.update("picky")

    page.goto(site.address("pipelines"))
    runs = rows(page, "Pipelines").filter(has_text="picky").get_by_role("link", name="Last runs")
    expect(runs.get_by_role("img")).to_have_count(3)
    assert runs.evaluate("link => [...link.children].map(run => run.title.split(',')[0])") == ["Done", "Failed", "Done"]
    runs.click()
    page.locator("summary").first.click()
    assert cells(page, "Work done")[0][4] == "2 quarantined"

    open_tab(page, "Graph")
    expect(node(page, "picky_in")).to_contain_text("2 quarantined")
    node(page, "picky_in").click()
    failed, first = entries(page, "Earlier updates")
    assert "`small`" in failed
    assert first.endswith("1 row1 quarantined")
    assert "is one25%1 passed, 3 quarantined" in entries(page, "Expectations")
    expect(page.locator("main")).not_to_contain_text("dropped")


def test_parameters_for_one_run_and_a_rollback(page: Page, site: Site) -> None:
    for query in ["'${word}' AS word", "upper('${word}') AS word"]:
        files = [{"path": "echo.sql", "text": f"CREATE MATERIALIZED VIEW echo AS SELECT {query}"}]
        site.call("Deploy", definition={"name": "echo", "files": files, "configuration": {"word": "usual"}})
    page.goto(site.address("pipelines", "echo", "deployments"))
    button(page, "Roll back to 1").click()
    button(page, "Roll back").click()
    expect(rows(page, "Deployments")).to_contain_text(["Rolled back to 1", "Edited echo.sql", "The first definition"])

    button(page, "Start with parameters").click()
    page.get_by_label("Value of a parameter").fill("special")
    button(page, "Add a parameter").click()
    page.keyboard.type("wrod")
    page.keyboard.press("Enter")
    expect(page.get_by_text("does not use the parameter `wrod`")).to_be_visible()
    expect_state(page, "Done")
    assert site.rows("SELECT word FROM echo") == [["special"]]
    assert site.call("GetPipeline", pipeline="echo")["definition"]["configuration"] == {"word": "usual"}


def test_schedule_and_delete(page: Page, site: Site) -> None:
    deploy_counter(site, "yearly")
    page.goto(site.address("pipelines", "yearly"))
    button(page, "Schedule").click()
    page.get_by_label("Cron expression").fill("now and then")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_be_visible()
    page.get_by_label("Cron expression").fill("0 6 1 7 *")
    page.get_by_label("Time zone").fill("Europe/Paris")
    page.keyboard.press("Enter")
    expect(page.locator(".subtitle")).to_contain_text("Next run")
    assert site.pipelines()["yearly"]["schedule"] == {"cron": "0 6 1 7 *", "timeZone": "Europe/Paris"}

    button(page, "Delete the pipeline").click()
    page.keyboard.press("Escape")
    assert "yearly" in site.pipelines()
    button(page, "Delete the pipeline").click()
    button(page, "Delete").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Pipelines")
    expect(page.get_by_role("link", name="yearly")).to_have_count(0)
    assert "yearly" not in site.pipelines()
    assert {row[0] for row in cells(page, "Services")} == {"catalog", "ingest", "transform", "merge"}


def test_a_hidden_tab_asks_nothing(page: Page, shop: Site) -> None:
    def set_hidden(is_hidden: bool) -> None:
        script = """value => {
            Object.defineProperty(document, 'hidden', {value, configurable: true});
            document.dispatchEvent(new Event('visibilitychange'));
        }"""
        page.evaluate(script, is_hidden)

    page.clock.install()
    page.goto(shop.address("pipelines", "shop"))
    expect(node(page, "orders")).to_contain_text("6 rows")
    set_hidden(True)
    page.evaluate("() => { const real = fetch; self.calls = 0; self.fetch = (...all) => (calls++, real(...all)); }")
    page.clock.run_for("05:00")
    assert page.evaluate("calls") == 0

    with page.expect_request(lambda request: "system.tables" in (request.post_data or "")):
        set_hidden(False)


def test_the_home_page_shows_a_table_that_has_failed_while_the_rest_runs(page: Page, site: Site) -> None:
    deploy_counter(site, "limping", "(CONSTRAINT small EXPECT (id < 2) ON VIOLATION FAIL UPDATE)")
    site.call("StartUpdate", pipeline="limping", trigger="TRIGGER_CONTINUOUS")
    page.goto(site.address())
    expect(rows(page, "Pipelines").filter(has_text="limping")).to_contain_text("Runninglimping_in failed")
    site.call("StopUpdate", pipeline="limping")
