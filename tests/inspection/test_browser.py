import shutil

import pytest
from helpers import write, write_corpus

import speechpack

pytestmark = pytest.mark.heavy

NASTY = '</script><script>window.hacked = 1</script><img src="x" onerror="window.hacked = 1"> {{ 7 * 7 }}'
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def test_the_page_sorts_searches_plays_and_keeps_to_itself(tmp_path):
    from playwright.sync_api import sync_playwright

    corpus = write_corpus(tmp_path / "c", 12)
    write(
        corpus / "prompts.tsv", (corpus / "prompts.tsv").read_text().replace("u001\t", f"u001\t{NASTY}") + "<b>gone\tx"
    )
    speechpack.prepare(corpus, tmp_path / "b.h5")
    speechpack.inspect(tmp_path / "b.h5", html=tmp_path / "r.html")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "this test needs Chromium on the PATH"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        page.goto((tmp_path / "r.html").as_uri())

        def column(number):
            return page.locator(f"#utterances td:nth-child({number})").all_text_contents()

        for reverse in (False, True):
            page.get_by_role("button", name="Seconds").click()
            assert len(column(2)) == 12 and column(2) == sorted(column(2), key=float, reverse=reverse)
        page.fill("#search", "<SCRIPT>")
        assert column(1) == ["u001"] and column(5)[0].startswith(NASTY)
        assert NASTY in page.locator(".cards").inner_text() and "<b>gone" in page.locator("#ledger").inner_text()

        page.locator("audio").first.click(position={"x": 20, "y": 18})  # its play button
        page.locator("audio").first.evaluate(
            "audio => new Promise(done => audio.ended ? done() : audio.onended = done)"
        )
        assert page.locator("audio").first.evaluate("audio => audio.currentTime") > 0.25
        assert page.evaluate("window.hacked") is None and errors == []
        assert [url for url in requests if not url.startswith("data:")] == [(tmp_path / "r.html").as_uri()]
