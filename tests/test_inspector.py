import os
import shutil
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import serving

import atom_memory as am

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not on PATH")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = '<img src=x onerror="window.ran=1"></text><script>window.ran=1</script>'


def fill(host):
    """Returns the refs that the tests open."""
    human = host.operate("team")
    agent = host.connect(am.Grant("writer", ["team"], ["team"]), write_policy="team", actor="agent")
    said = {"time": datetime(2025, 3, 4, tzinfo=UTC), "thread": "ops"}
    rule = human.write("The on-call engineer has to agree first.", author="Noor", **said)
    required = {"condition": am.Link(rule.ref, required=True)}
    human.write("You can deploy on Fridays now.", author="Tomas", links=required, **said)
    human.write("A Friday deploy broke the search page. " * 12, author="Noor", **said)
    source = human.write("了解です。招待リンクは一日で失効します。", author="森", **said)
    token = agent.observe(agent.get([source.ref, rule.ref]).receipt)
    summary = agent.write("招待は一日で失効する。", sources=[am.Cite(source.ref, 15, 57)], links=required, input=token)
    human.revise(source.ref, "了解です。招待リンクは三日で失効します。")
    human.ingest([am.Message("Not organised yet.")])
    markup = human.write(MARKUP, author=MARKUP, thread=MARKUP, links={MARKUP: rule.ref})
    return {"source": source.ref, "summary": summary.ref, "markup": markup.ref, "rule": rule.ref}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("inspector") / "store.db") as server, sync_playwright() as playwright:
        yield server, fill(server.host), playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(site):
    """Signs in, and afterwards checks that the page had no script error and asked no other site for anything."""
    server, refs, browser = site
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def visit(place, token=None):
        page.goto(f"{server.url}/#{place.format(**refs)}")
        page.get_by_label("Token").fill(token or server.token("team"))
        page.get_by_role("button", name="Sign in").click()
        return page

    yield visit
    assert errors == []
    assert all(url.startswith(server.url) for url in requests)
    page.close()


def test_a_wrong_token_is_told_so(visit):
    expect(visit("", token="am_wrong").get_by_role("alert")).to_contain_text("unknown or revoked")


def test_a_query_shows_the_exact_text_and_what_was_left_out(visit, site):
    page = visit("")
    page.get_by_label("Query").fill("deploy on Fridays")
    page.get_by_label("Budget").fill("70")
    page.get_by_role("button", name="Read").click()
    expected = site[0].host.operate("team").read("deploy on Fridays", tokens=70)
    assert "(condition #2)" in page.locator("#context").text_content() == expected.text
    expect(page.get_by_text(f"Needs {expected.omitted[0].tokens} tokens")).to_be_visible()


def test_a_stale_atom_shows_its_cause_its_cited_span_and_its_lineage(visit):
    page = visit("upkeep")
    expect(page.get_by_text("1 messages pending")).to_be_visible()
    page.locator("li", has_text="招待は一日で失効する。").get_by_role("link").click()
    expect(page.locator("section", has_text="Stale because of")).to_contain_text("三日")
    expect(page.locator("mark")).to_have_text("招待リンクは一日で失効します")
    expect(page.locator("svg .role")).to_have_text(["cited", "seen", "condition (required)", "this atom"])


def test_revisions_show_their_differences_and_forgetting_is_only_previewed(visit, site):
    server, refs, _ = site
    page = visit("atom?ref={source}")
    expect(page.locator("del")).to_contain_text("一")
    expect(page.locator("ins")).to_contain_text("三")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#erased")).to_contain_text("2 would be erased")
    assert server.host.operate("team").get(refs["summary"]).items


@pytest.mark.parametrize("place", ["atom?ref={markup}", "atom?ref={rule}", "query?query=onerror"])
def test_stored_markup_stays_text(visit, place):
    page = visit(place)
    expect(page.locator("main")).to_contain_text(MARKUP)
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("window.ran") is None
