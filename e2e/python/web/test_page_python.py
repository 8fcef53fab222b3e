"""A pipeline that was written in Python."""

from playwright.sync_api import Page, expect
from screen import button
from sites import launch

from lakes import Lake

TOKENS = {role: f"{role}-token-0123456789" for role in ["writer", "admin", "worker"]}
DECLARATION = """@dlt.table
def visits():
    return spark.range(3)  # it's <b>"""
PYTHON = f"import dlt\n\n{DECLARATION}\n\n\nUNRELATED = 1\n"
# As the package writes it: on the lines of the Python.
SQL = "\n\nCREATE MATERIALIZED VIEW `visits` AS SELECT * FROM range(3);\n"


def test_python_is_shown_as_python_to_an_admin(page: Page, lake: Lake) -> None:
    (lake.folder / "tokens").write_text("".join(f"{role} {token}\n" for role, token in TOKENS.items()))
    flags = ["--tokens", "tokens", "--allow-python", "--python-unconfined"]
    with launch(lake, "serve", "--port", "0", *flags, token=TOKENS["admin"]) as site:
        source = {"path": str(lake.folder / "visits.py"), "text": PYTHON}
        program = {"entries": ["visits.py"], "files": [source], "directory": str(lake.folder)}
        files = [{"path": "visits.py", "text": SQL}]
        site.call("Deploy", definition={"name": "visits", "files": files, "program": program})

        page.goto(f"{site.origin}/#token={TOKENS['admin']}")
        page.get_by_role("link", name="Source").click()
        expect(page.get_by_label("Pipeline Python")).to_have_value(PYTHON)
        expect(page.get_by_label("Pipeline Python")).not_to_be_editable()
        expect(page.locator(".code-keyword")).to_have_text(["import", "def", "return"])
        button(page, "visits.py as SQL").click()
        expect(page.get_by_label("Pipeline SQL")).to_have_value(SQL)

        button(page, "Add a file").click()
        page.get_by_label("File name").fill("more.sql")
        page.keyboard.press("Enter")
        button(page, "Deploy").click()
        expect(page.get_by_text("Deployed. The next update")).to_be_visible()
        definition = site.call("GetPipeline", pipeline="visits")["definition"]
        assert (definition["files"][0]["path"], definition["program"]["sqlFiles"]) == ("more.sql", 1)

        page.goto(site.address("tables", "visits"))
        expect(page.get_by_role("region", name="Python").locator("pre")).to_have_text(DECLARATION)

        page.goto(f"{site.origin}/#token={TOKENS['writer']}")
        page.get_by_role("link", name="Source").click()
        button(page, "visits.py as SQL").click()
        expect(page.get_by_text("Only an admin is shown the Python.")).to_be_visible()
        button(page, "Validate").click()
        expect(page.get_by_text("The pipeline is valid.")).to_be_visible()
