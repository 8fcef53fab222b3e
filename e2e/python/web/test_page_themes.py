"""Light and dark."""

import pytest
from playwright.sync_api import Page, expect
from screen import button, node
from sites import Site

# Colours go through a canvas, which turns any notation into bytes.
LUMINANCE = """colour => {
    const pen = new OffscreenCanvas(1, 1).getContext('2d');
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}"""
IS_DARK = f"() => ({LUMINANCE})(getComputedStyle(document.body).backgroundColor) < 0.5"
FAINT_TEXTS = f"""() => {{
    const luminance = {LUMINANCE};
    const ground = element => {{
        const colour = getComputedStyle(element).backgroundColor;
        return colour === 'rgba(0, 0, 0, 0)' ? ground(element.parentElement) : colour;
    }};
    const isFaint = element => {{
        const pair = [getComputedStyle(element).color, ground(element)].map(colour => luminance(colour) + 0.05);
        return Math.max(...pair) / Math.min(...pair) < 4.5;
    }};
    const hasText = element => [...element.childNodes].some(child => child.nodeType === Node.TEXT_NODE);
    return [...document.querySelectorAll('body *')].filter(hasText).filter(isFaint).map(e => e.textContent);
}}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_until_it_is_switched(page: Page, shop: Site, scheme: str) -> None:
    page.emulate_media(color_scheme=scheme)
    page.goto(shop.address("pipelines", "shop"))
    expect(node(page, "orders")).to_contain_text("6 rows")
    node(page, "orders").click()
    assert page.evaluate(IS_DARK) == (scheme == "dark")
    assert page.evaluate(FAINT_TEXTS) == []
    page.get_by_role("link", name="Open table").click()
    expect(page.locator("pre.code")).to_be_visible()
    assert page.evaluate(FAINT_TEXTS) == []

    button(page, "Switch between light and dark").click()
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    assert page.evaluate(IS_DARK) == (scheme == "light")
