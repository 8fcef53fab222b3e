"""The page of `run --continuous` and of `ui`, and a server that goes away."""

from urllib.parse import urlsplit

from playwright.sync_api import Page, expect
from screen import button, cells, expect_state, node, open_tab
from sites import launch

from lakes import Lake

PIPELINE = "CREATE STREAMING TABLE clicks AS SELECT * FROM STREAM read_files('clicks', format => 'json')"


def test_a_continuous_run_has_a_page_behind_a_token(page: Page, lake: Lake) -> None:
    lake.define(PIPELINE)
    lake.land("clicks/0.json", [{"id": 1}])
    with launch(lake, "run", "pipeline.sql", "--continuous") as site:
        page.goto(site.origin)
        expect(page.get_by_label("Token")).to_be_visible()
        page.goto(site.printed_address)
        page.get_by_role("navigation", name="Main").get_by_role("link", name="running pipeline").click()
        expect_state(page, "Running")
        lake.land("clicks/1.json", [{"id": 2}, {"id": 3}])
        expect(node(page, "clicks")).to_contain_text("3 rows")


def test_ui_shows_a_finished_run(page: Page, lake: Lake) -> None:
    lake.define(PIPELINE)
    lake.land("clicks/0.json", [{"id": 1}, {"id": 2}])
    lake.run()
    with launch(lake, "ui", "--no-browser") as site:
        page.goto(site.printed_address)
        expect_state(page, "Done")
        expect(node(page, "clicks")).to_contain_text("2 rows")
        expect(node(page, "clicks").get_by_role("img", name="done")).to_be_visible()
        expect(button(page, "Start")).to_have_count(0)
        open_tab(page, "Events")
        assert "update ended" in [row[2] for row in cells(page, "Events")]
        page.goto(site.address("tables", "clicks", "preview"))
        assert sorted(row[0] for row in cells(page, "Preview")) == ["1", "2"]


def test_the_page_outlives_a_restart_of_the_server(page: Page, lake: Lake) -> None:
    lake.land("clicks/0.json", [{"id": 1}])
    with launch(lake, "serve", "--port", "0", "--allow-unauthenticated") as site:
        site.deploy("clicks", PIPELINE)
        page.goto(site.printed_address)
        expect_state(page, "Idle")
    expect(page.get_by_text("The server does not answer. Trying")).to_be_visible()

    services = ["serve", "catalog", "--port", str(urlsplit(site.origin).port), "--allow-unauthenticated"]
    with launch(lake, *services) as site:
        site.deploy("clicks", f"{PIPELINE}; CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM clicks")
        expect(node(page, "total")).to_be_visible()
        expect(page.get_by_text("The server does not answer. Trying")).to_be_hidden()
