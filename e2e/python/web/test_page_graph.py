"""The graph: what it says, how it is laid out, and moving about in it."""

import itertools
import random
import re

import pytest
from playwright.sync_api import Page, expect
from screen import button, cells, entries, expect_state, node, open_tab, panel
from sites import Site

BOXES = """() => Object.fromEntries([...document.querySelectorAll('.node')].map(
    node => [node.dataset.name, node.getBoundingClientRect().toJSON()]))"""

# The points at which an edge passes under a node.
HIDDEN_POINTS = """() => {
    const nodes = [...document.querySelectorAll('.node')].map(
        node => [node.offsetLeft + 1, node.offsetTop, node.offsetWidth - 2, node.offsetHeight]);
    const isHidden = ({x, y}) => nodes.some(([left, top, w, h]) => x > left && x < left + w && y > top && y < top + h);
    const points = path => Array.from({length: 16}, (_, at) => path.getPointAtLength(path.getTotalLength() * at / 16));
    return [...document.querySelectorAll('.edge')].flatMap(points).filter(isHidden).length;
}"""


@pytest.fixture(scope="module")
def warehouse(site: Site) -> dict[str, list[str]]:
    """Deploys 100 tables in a jumbled order, and gives each one's inputs. They can be drawn without a crossing."""
    inputs: dict[str, list[str]] = {}
    for area in range(10):
        inputs |= {f"wh_raw_{area}_{part}": [] for part in range(3)}
        inputs |= {f"wh_clean_{area}_{part}": [f"wh_raw_{area}_{part}"] for part in range(3)}
        inputs[f"wh_joined_{area}"] = [f"wh_clean_{area}_{part}" for part in range(2)]
        inputs[f"wh_report_{area}"] = [f"wh_joined_{area}", f"wh_clean_{area}_2"]
        inputs[f"wh_daily_{area}"] = [f"wh_joined_{area}"]
        inputs[f"wh_shared_{area}"] = [f"wh_report_{area}"] + [f"wh_daily_{area - 1}"] * (area > 0)
    statements = [
        f"CREATE MATERIALIZED VIEW {name} AS "
        + (" UNION ALL ".join(f"SELECT id FROM {source}" for source in sources) or "SELECT 1 AS id")
        for name, sources in inputs.items()
    ]
    random.Random(1).shuffle(statements)
    site.deploy("warehouse", ";\n".join(statements))
    return inputs


def test_nodes_show_state_rows_freshness_and_dropped_rows(page: Page, shop: Site) -> None:
    requested: list[str] = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(shop.address("pipelines", "shop"))

    expect_state(page, "Done")
    expect(node(page, "orders_raw")).to_contain_text("8 rows")
    expect(node(page, "orders")).to_contain_text(re.compile(r"6 rows(just now|\d+ \w+ ago)2 dropped or quarantined"))
    expect(node(page, "orders").get_by_role("img", name="done")).to_be_visible()
    expect(node(page, "totals")).to_contain_text("stale")
    expect(page.locator(".node.outside")).to_contain_text("orders")
    expect(page.locator(".edge")).to_have_count(4)

    node(page, "revenue").click()
    expect(panel(page)).to_contain_text("Materialized view")
    expect(panel(page)).to_contain_text("Strategyfull")
    expect(page.locator(".node.faded")).to_have_text([re.compile("^totals")])

    node(page, "orders").click()
    assert entries(page, "Expectations") == ["has_id87.5%7 passed, 1 dropped", "positive87.5%7 passed, 1 quarantined"]
    assert entries(page, "Columns") == ["idbigint", "countrystring", "centsbigint"]
    [earlier] = entries(page, "Earlier updates")
    assert earlier.endswith("3 rows")

    open_tab(page, "List")
    listed = {row[0]: (row[1], row[2], row[5]) for row in cells(page, "Tables")}
    assert listed["orders"] == ("Done", "6", "2 dropped or quarantined")
    assert all(url.startswith(shop.origin) for url in requested)


def test_a_hundred_tables_are_laid_out_and_readable(page: Page, site: Site, warehouse: dict[str, list[str]]) -> None:
    page.goto(site.address("pipelines", "warehouse"))
    expect(page.locator(".node")).to_have_count(100)
    expect(page.locator(".minimap")).to_be_visible()
    boxes = page.evaluate(BOXES)

    for a, b in itertools.combinations(boxes.values(), 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    edges = [(boxes[source], boxes[name]) for name, sources in warehouse.items() for source in sources]
    assert all(source["right"] < target["left"] for source, target in edges)
    assert page.evaluate(HIDDEN_POINTS) == 0
    crossings = sum(
        (a["x"], b["x"]) == (c["x"], d["x"]) and (a["y"] - c["y"]) * (b["y"] - d["y"]) < 0
        for (a, b), (c, d) in itertools.combinations(edges, 2)
    )
    assert crossings <= 3

    scale = boxes["wh_raw_0_0"]["height"] / node(page, "wh_raw_0_0").evaluate("node => node.offsetHeight")
    assert 13 * scale >= 10
    assert page.locator(".node-name").evaluate_all("all => all.every(name => name.scrollWidth <= name.clientWidth)")


def test_search_lineage_pan_and_zoom(page: Page, site: Site, warehouse: dict[str, list[str]]) -> None:
    page.goto(site.address("pipelines", "warehouse"))
    page.get_by_label("Find a table").fill("joined_9")
    expect(page.get_by_text("1 found")).to_be_visible()
    page.keyboard.press("Enter")
    found = node(page, "wh_joined_9")
    expect(found).to_be_in_viewport(ratio=1)

    button(page, "Only its lineage").click()
    lineage = {"joined_9", "raw_9_0", "raw_9_1", "clean_9_0", "clean_9_1", "report_9", "daily_9", "shared_9"}
    assert set(page.evaluate(BOXES)) == {f"wh_{name}" for name in lineage}
    button(page, "Show all tables").click()
    button(page, "Close").click()

    button(page, "Fit to the window").click()
    expect(page.locator(".minimap")).to_be_hidden()
    assert len(page.evaluate(BOXES)) == len(warehouse)
    assert all(box["top"] > 0 and box["bottom"] < 900 and box["right"] < 1440 for box in page.evaluate(BOXES).values())

    before = found.bounding_box()
    page.mouse.move(before["x"] + 5, before["y"] + 5)
    page.mouse.down()
    page.mouse.move(before["x"] + 45, before["y"] + 25, steps=4)
    page.mouse.up()
    after = found.bounding_box()
    assert (after["x"] - before["x"], after["y"] - before["y"]) == pytest.approx((40, 20), abs=1.5)
    expect(panel(page)).to_have_count(0)

    button(page, "Zoom in").click()
    assert found.bounding_box()["width"] == pytest.approx(before["width"] * 1.25, abs=0.5)


def test_from_the_graph_to_a_preview_by_keyboard(page: Page, shop: Site) -> None:
    def tab_to(selector: str) -> None:
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    page.goto(shop.address("pipelines", "shop"))
    expect(node(page, "orders")).to_contain_text("6 rows")
    tab_to(".skip")
    page.keyboard.press("Enter")
    tab_to(".node")
    expect(node(page, "orders_raw")).to_be_focused()
    for key in ["ArrowRight", "ArrowRight", "ArrowUp", "ArrowDown", "ArrowLeft"]:
        page.keyboard.press(key)
    expect(node(page, "orders")).to_be_focused()

    page.keyboard.press("Enter")
    tab_to(".inspector a")
    page.keyboard.press("Escape")
    expect(panel(page)).to_have_count(0)
    expect(node(page, "orders")).to_be_focused()

    page.keyboard.press("Enter")
    tab_to(".inspector a")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("orders")
    tab_to("a[href$=preview]")
    page.keyboard.press("Enter")
    assert len(cells(page, "Preview")) == 6
