"""Tests of the web page, in the `chromium` that is on PATH."""

import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

pytest.register_assert_rewrite("sites")

from sites import Site, launch  # noqa: E402

from lakes import Lake  # noqa: E402

# Only so that a hang fails its test.
PATIENCE_MS = 120_000
# The browser can reach nothing but loopback, for which it has one foreign name.
RESOLVER_RULES = "MAP foreign.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"

SHOP = """
CREATE STREAMING TABLE orders_raw AS SELECT * FROM STREAM read_files('orders', format => 'json');

CREATE STREAMING TABLE orders (
  id BIGINT COMMENT 'The number on the receipt',
  CONSTRAINT has_id EXPECT (id IS NOT NULL) ON VIOLATION DROP ROW,
  CONSTRAINT positive EXPECT (cents > 0) ON VIOLATION QUARANTINE
)
COMMENT 'Orders that can be trusted'
TBLPROPERTIES (team = 'checkout', alluvium.freshness = '1 day')
AS SELECT id, country, cents FROM STREAM(orders_raw);

CREATE MATERIALIZED VIEW revenue REFRESH POLICY FULL
AS SELECT country, sum(cents) AS cents FROM orders GROUP BY country;

CREATE VIEW priced (CONSTRAINT is_large EXPECT (cents >= 500)) AS SELECT * FROM orders;
CREATE MATERIALIZED VIEW totals TBLPROPERTIES (alluvium.freshness = '1 millisecond')
AS SELECT count(*) AS orders FROM priced;
"""


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium")
    assert chromium, "these tests need `chromium` on PATH: apt-get install chromium"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = [f"--host-resolver-rules={RESOLVER_RULES}", "--no-proxy-server", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """A tab that fails its test if a script throws, or if anything breaks the content security policy."""
    faults: list[str] = []
    with browser.new_context(viewport={"width": 1440, "height": 900}, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        page.on("console", lambda line: faults.extend([line.text] * ("Content Security Policy" in line.text)))
        yield page
    assert faults == []


@pytest.fixture(scope="session")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    """A server without tokens. Tests share it, and each uses names of its own."""
    with launch(Lake(tmp_path_factory.mktemp("site")), "serve", "--port", "0", "--allow-unauthenticated") as site:
        yield site


@pytest.fixture(scope="session")
def shop(site: Site) -> Site:
    """The server, with a pipeline `shop` that has had two updates and that no test changes."""
    drops = [
        [(1, "FR", 500), (2, "DE", 700), (3, "FR", 100)],
        [(4, "NL", 900), (None, "DE", 300), (5, "FR", -40), (6, "DE", 200), (7, "DE", 600)],
    ]
    (site.lake.folder / "orders").mkdir()
    site.deploy("shop", SHOP)
    for number, drop in enumerate(drops):
        orders = [{"id": key, "country": country, "cents": cents} for key, country, cents in drop]
        site.lake.land(f"orders/{number}.json", orders)
        site.update("shop")
    return site
