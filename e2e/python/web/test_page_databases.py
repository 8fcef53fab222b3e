"""Connections, mirrors and sinks."""

from playwright.sync_api import Page, expect
from screen import button, node, panel
from sites import launch

from databases.servers import running
from databases.shops import MIRROR, Shop


def test_a_mirror_and_a_sink_are_drawn_and_a_delete_tells_of_the_slot(page: Page, tmp_path) -> None:
    with running("postgres") as server:
        shop = Shop(tmp_path, server)
        shop.db.sql("CREATE TABLE orders (id int PRIMARY KEY)", "INSERT INTO orders VALUES (1), (2)")
        sink = "CREATE SINK back FROM TABLE raw.orders KEYS (id) TO CONNECTION shop TABLE again"
        with launch(shop, "serve", "--port", "0", "--allow-unauthenticated") as site:
            site.deploy("shop", shop.db.connection() + MIRROR.replace(";", " TABLES (orders);") + sink)
            site.update("shop")
            page.goto(site.address("pipelines", "shop"))
            for table, kind in [("raw.orders", "Mirror"), ("back", "Sink")]:
                node(page, table).click()
                expect(panel(page).locator("header")).to_contain_text(kind)
            expect(page.locator(".node")).to_have_count(4)
            expect(node(page, "raw.orders")).to_contain_text("2 rows")

            button(page, "Delete the pipeline").click()
            button(page.get_by_role("dialog"), "Delete").click()
            expect(page.get_by_role("dialog", name="Left in the database")).to_contain_text("pg_drop_replication_slot")
