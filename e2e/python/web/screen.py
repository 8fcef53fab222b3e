"""Finding things on the page as a user would, by their roles and labels."""

from playwright.sync_api import Locator, Page, expect


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def node(page: Page, table: str) -> Locator:
    return page.locator(f'.node[data-name="{table}"]')


def panel(page: Page) -> Locator:
    return page.get_by_role("complementary", name="Selected table")


def entries(page: Page, heading: str) -> list[str]:
    """The text of a list in the panel, once it has any."""
    items = panel(page).get_by_role("region", name=heading).get_by_role("listitem")
    expect(items.first).to_be_visible()
    return items.all_text_contents()


def open_tab(page: Page, name: str) -> None:
    page.get_by_role("navigation", name="Tabs").get_by_role("link", name=name).click()


def rows(page: Page, table: str) -> Locator:
    return page.get_by_role("table", name=table, exact=True).locator("tbody tr")


def cells(page: Page, table: str) -> list[list[str]]:
    """The text of a table, once it has any rows."""
    expect(rows(page, table).first).to_be_visible()
    return rows(page, table).evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")


def expect_state(page: Page, state: str) -> None:
    expect(page.locator("header").get_by_role("status")).to_have_text(state)


def run_statement(page: Page, sql: str) -> None:
    page.get_by_label("Statement", exact=True).fill(sql)
    page.keyboard.press("Control+Enter")
