"""The list, the token, and what is remembered from one screen to the next."""

from playwright.sync_api import expect

import wakelog
from serving import READ_TOKEN
from support import cli
from wakelog_plugins.server.viewing import journal_name


def record(*names, **terms):
    for name in names:
        with wakelog.run(name, **terms):
            pass


def test_the_list_is_filtered_and_refreshes_itself(visit):
    record("alpha", "beta", tenant="acme", metadata={"order": 17}), record("gamma", tenant="rival")
    page = visit()
    names, compare = page.locator("a.run-name"), page.get_by_role("button", name="Compare")
    for tick in (0, 1):
        page.get_by_label("Choose for comparison").nth(tick).check()
    expect(compare).to_be_enabled()
    page.get_by_label("Search").fill("beta ")
    expect(names).to_have_text(["beta"])
    expect(page.locator(".ticks")).to_contain_text("1 ticked")
    expect(compare).to_be_disabled()
    page.get_by_label("Search").fill("")
    page.get_by_label("Time range").select_option("15m")
    page.get_by_label("Filter", exact=True).select_option("where")
    page.keyboard.type("order=17\n")
    expect(names).to_have_text(["beta", "alpha"])
    page.reload()
    expect(names).to_have_count(2)
    record("delta", metadata={"order": 17})
    expect(names).to_have_text(["delta", "beta", "alpha"])
    page.get_by_label("Filter", exact=True).select_option("until")
    page.keyboard.type("soon\n")
    expect(page.get_by_role("alert")).to_contain_text("until must be an instant")
    page.get_by_label("Remove the filter until").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_back_keeps_the_page_the_scroll_position_and_the_ticks(visit):
    record(*(f"job-{number}" for number in range(110)))
    page = visit()
    page.get_by_role("button", name="Older runs").click()
    expect(page.locator("a.run-name").first).to_have_text("job-59")
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_label("Choose for comparison").last.check()
    scrolled = page.locator(".page").evaluate("page => page.scrollTop")
    page.get_by_role("link", name="job-10", exact=True).click()
    expect(page.get_by_role("treeitem")).to_contain_text("job-10")
    page.go_back()
    expect(page.get_by_label("Choose for comparison").last).to_be_checked()
    expect(page.locator("a.run-name").first).to_have_text("job-59")
    assert page.locator(".page").evaluate("page => page.scrollTop") == scrolled > 0


def test_the_token_is_asked_for_once_and_the_theme_is_remembered(url, context):
    record("only")
    page = context.new_page()
    page.goto(url)
    for wrong in ("wrong", f"\u201c{READ_TOKEN}\u201d"):
        page.get_by_label("Token").fill(wrong)
        with page.expect_response("**/token?*"):
            page.keyboard.press("Enter")
        expect(page.get_by_label("Token")).to_be_empty()
        expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    page.get_by_label("Token").fill(f" {READ_TOKEN} ")
    page.keyboard.press("Enter")
    address = page.get_by_role("link", name="only").get_attribute("href")
    page.get_by_label("Switch between light and dark").click()
    other = context.new_page()
    other.goto(f"{url}/{address}")
    expect(other.get_by_role("treeitem")).to_contain_text("only")
    expect(other.locator("html")).to_have_css("color-scheme", "dark")
    other.get_by_role("button", name="Sign out").click()
    other.reload()
    expect(other.get_by_label("Token")).to_be_visible()
    other.goto(f"{url}/#token={READ_TOKEN}")
    expect(other.get_by_role("link", name="only")).to_be_visible()
    assert READ_TOKEN not in other.url


def test_a_failed_request_leaves_the_page_and_is_tried_again(visit):
    record("only")
    page = visit()
    expect(page.locator("a.run-name")).to_have_count(1)
    page.route("**/runs?*", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    page.get_by_label("Search").fill("on")
    expect(page.get_by_role("alert")).to_contain_text("status 502")
    expect(page.locator("a.run-name")).to_have_count(1)
    page.unroute("**/runs?*")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_an_empty_journal_is_named_with_a_first_step(visit, journal_path):
    page = visit()
    expect(page.locator(".empty")).to_contain_text(str(journal_path))
    exec(page.locator(".empty pre").inner_text(), {})
    expect(page.locator("a.run-name")).to_have_text(["hello"])


def test_the_name_of_a_journal_holds_no_password():
    for store in (
        "postgresql://ann:hunter2@db/agents",
        "postgresql://db/agents?password=hunter2",
        "postgresql://db/agents?password=x@hunter2",
        "host=db password=hunter2",
        "host=db password=a://hunter2",
    ):
        assert "hunter2" not in journal_name(store)
    assert journal_name("postgresql://ann:hunter2@db/agents") == "postgresql://db/agents"


def test_the_screens_say_that_archived_runs_are_left_out(visit):
    with wakelog.run():
        pass
    cli("trace", "archive", "--destination", "old.sqlite", "--apply")
    for screen in ("", "runs"):
        expect(visit(screen).get_by_text("Archived runs are left out")).to_be_visible()
