"""Tokens, roles, other sites, and text that looks like markup or SQL."""

import functools
import json
import threading
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import Page, expect
from screen import button, cells, expect_state, node, open_tab, panel, rows, run_statement
from sites import Site, launch

from lakes import Lake

TOKENS = {role: f"{role}+token/0123456789=" for role in ["reader", "writer", "admin", "worker"]}
MARKUP = "<img src=x onerror=alert(1)><b id=planted>"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    lake = Lake(tmp_path_factory.mktemp("guarded"))
    (lake.folder / "tokens").write_text("".join(f"{role} {token}\n" for role, token in TOKENS.items()))
    with launch(lake, "serve", "--port", "0", "--tokens", "tokens", token=TOKENS["admin"]) as site:
        site.deploy("vault", "CREATE MATERIALIZED VIEW gold AS SELECT 7 AS bars")
        yield site


@pytest.fixture
def other_port(tmp_path: Path) -> Iterator[int]:
    """A web server on loopback that is not Alluvium."""
    (tmp_path / "index.html").write_text("<!doctype html><title>Another site</title>")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def test_a_reader_signs_in_looks_and_signs_out(page: Page, guarded: Site) -> None:
    page.goto(guarded.address("pipelines", "vault"))
    for token, complaint in [("not-a-token-of-this-server", "does not know that token"), ("clé", "only ASCII")]:
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    page.get_by_label("Token").fill(TOKENS["reader"])
    page.keyboard.press("Enter")

    expect(node(page, "gold")).to_be_visible()
    expect(button(page, "Start")).to_be_disabled()
    expect(button(page, "Start")).to_have_attribute("title", "This needs the role writer.")
    open_tab(page, "Source")
    expect(page.get_by_label("Pipeline SQL")).not_to_be_editable()
    page.get_by_role("link", name="SQL console").click()
    run_statement(page, "SELECT 1")
    assert cells(page, "Result") == [["1"]]
    run_statement(page, "CREATE TABLE by_reader (id INT)")
    expect(page.get_by_role("alert")).to_contain_text("writer")

    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_token_in_the_address_is_taken_out_of_it(page: Page, guarded: Site) -> None:
    page.goto(f"{guarded.origin}/#token={TOKENS['writer']}")
    button(page, "Start").click()
    expect_state(page, "Done")
    assert page.url == guarded.address("pipelines", "vault")
    assert (page.evaluate("localStorage.length"), page.context.cookies()) == (0, [])

    page.reload()
    open_tab(page, "Source")
    expect(button(page, "Validate")).to_be_enabled()
    for name in ["Preview", "Diff", "Test", "Deploy", "Start with parameters", "Delete the pipeline"]:
        expect(button(page, name)).to_be_disabled()

    page.goto(f"{guarded.origin}/#token={TOKENS['admin']}")
    expect(button(page, "Delete the pipeline")).to_be_enabled()
    assert "token" not in page.url


@pytest.mark.parametrize("host", ["127.0.0.1", "foreign.test"])
def test_another_site_cannot_call_the_server(page: Page, site: Site, other_port: int, host: str) -> None:
    site.deploy("precious", "CREATE MATERIALIZED VIEW precious AS SELECT 1 AS id")
    page.goto(f"http://{host}:{other_port}/")
    target, body = f"{site.origin}/api/v1/DeletePipeline", json.dumps({"pipeline": "precious"})

    with page.expect_response(target) as plain:
        page.evaluate(
            "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).catch(() => {})", [target, body]
        )
    assert plain.value.status == 403
    as_json = """([url, body]) => fetch(url, {method: 'POST', headers: {'Content-Type': 'application/json'}, body})
        .then(() => 'answered', () => 'refused')"""
    assert page.evaluate(as_json, [target, body]) == "refused"
    assert "precious" in site.pipelines()


def test_a_foreign_host_name_is_refused(page: Page, site: Site) -> None:
    assert page.goto(site.origin.replace("127.0.0.1", "foreign.test")).status == 403
    assert page.goto(site.origin.replace("127.0.0.1", "localhost")).status == 200
    expect(page.get_by_role("link", name="SQL console")).to_be_visible()


def test_users_text_stays_text(page: Page, site: Site) -> None:
    def expect_as_text(selector: str) -> None:
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        expect(page.locator("#planted, img[src=x]")).to_have_count(0)

    name = MARKUP + "' OR '' = '\\ ${x} /#%`"
    site.lake.land("markup/0.json", [{"text": MARKUP}])
    site.deploy(
        name,
        f"""CREATE STREAMING TABLE `odd $ one` (CONSTRAINT `{MARKUP}` EXPECT (true))
            COMMENT '{MARKUP}' TBLPROPERTIES ('{MARKUP}' = '{MARKUP}')
            AS SELECT text AS `{MARKUP}` FROM STREAM read_files('markup', format => 'json');
            CREATE MATERIALIZED VIEW odd_two (CONSTRAINT never EXPECT (false) ON VIOLATION FAIL UPDATE)
            AS SELECT * FROM `odd $ one`""",
    )
    site.update(name, ending="STATE_FAILED")

    page.goto(site.address("pipelines"))
    rows(page, "Pipelines").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    expect_as_text("[role=alert]")
    open_tab(page, "Updates")
    expect(page.locator("summary")).to_contain_text(["Failed"])
    expect(page.locator("summary")).to_have_count(1)
    for tab, selector in [("Events", "tbody"), ("Source", ".code-copy")]:
        open_tab(page, tab)
        expect_as_text(selector)
    open_tab(page, "Graph")
    node(page, "odd $ one").click()
    for selector in [".inspector", ".inspector [aria-label=Expectations]", ".inspector [aria-label=Columns]"]:
        expect_as_text(selector)
    panel(page).get_by_role("link", name="Open table").click()
    for selector in [".comment", "pre.code", "tbody", ".listing dt code:has-text('img')"]:
        expect_as_text(selector)
    open_tab(page, "Preview")
    assert cells(page, "Preview") == [[MARKUP]]
    expect_as_text("thead")
    open_tab(page, "Quality")
    expect_as_text("tbody")
