import csv
import shutil
from contextlib import contextmanager

import pytest
from helpers import RATE, reasons, sentence, speech, write, write_audio, write_corpus

import speechpack

pytestmark = pytest.mark.heavy

NASTY = '</script><script>window.hacked = 1</script><img src="x" onerror="window.hacked = 1"> {{ 7 * 7 }}'
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def opened(path):
    """The page in Chromium. It must raise no error, run none of the corpus's text, and load only local files."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "this test needs Chromium on the PATH"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "FILE_NOT_FOUND" in message.text or errors.append(message.text))
        page.goto(path.as_uri())
        page.wait_for_selector("[aria-current]")
        yield page
        assert page.evaluate("window.hacked") is None and errors == []
        assert all(url.startswith(("data:", "file:", "blob:")) for url in requests)


def column(page, number):
    return page.locator(f"#utterances td:nth-child({number})").all_text_contents()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    return page.locator("#current-id").text_content()


def find(page, text):
    press(page, "/", "Control+a")
    page.keyboard.insert_text(text)
    return press(page, "Enter")


def edit(page, text, key="Enter"):
    press(page, "e", "Control+a")
    page.keyboard.insert_text(text)
    press(page, key)


def download(page, path):
    with page.expect_download() as started:
        press(page, "s")
    started.value.save_as(path)
    return path


def play_through(page):
    """The address of the sound, and from when to when it played."""
    press(page, "Space")
    page.wait_for_function("() => player.played.length && (player.paused || player.ended)")
    return page.evaluate("[player.currentSrc, player.played.start(0), player.played.end(0)]")


def test_a_review_by_keyboard_survives_a_reload_and_is_what_prepare_packs(tmp_path):
    corpus, bundle, path = write_corpus(tmp_path / "c", 12), tmp_path / "b.h5", tmp_path / "r.html"
    speechpack.prepare(corpus, bundle)
    speechpack.inspect(bundle, html=path, audio_root=corpus)
    with opened(path) as page:
        find(page, "u00")
        page.get_by_role("button", name="Id", exact=True).press("Enter")
        page.keyboard.press("Escape")
        assert press(page, "k") == "u001" and press(page, "d") == "u002"
        edit(page, "Skipped, kid; deep-end.")
        assert press(page, "ArrowDown") == "u003"
        edit(page, "Never mind.", "Escape")
        assert press(page, "d", "d", "u") == "u004"
        assert press(page, "ArrowRight", "ArrowRight", "d") == "u006" and press(page, "n") == "u005"
        page.reload()
        page.wait_for_selector("[aria-current]")
        decided = {id: decision for id, decision in zip(column(page, 1), column(page, 6), strict=True) if decision}
        assert decided == {"u000": "kept", "u002": "edited"} | dict.fromkeys(["u001", "u003", "u006"], "dropped")
        corrections = download(page, tmp_path / "corrections.csv")
    report = speechpack.prepare(corpus, bundle, corrections=corrections)
    expected = {f"u{n:03}": sentence(n) for n in range(12) if n not in (1, 3, 6)} | {"u002": "Skipped, kid; deep-end."}
    assert {u.id: u.transcript for u in speechpack.open(bundle)} == expected and report["reused"] == 9

    speechpack.inspect(bundle, html=path, where="id > 'u005'")  # a second sitting keeps the decisions of the first
    with opened(path) as page:
        assert find(page, "u011") == "u011" and "rebuilt" in page.locator("#review").inner_text()
        press(page, "d")
        report = speechpack.prepare(corpus, bundle, corrections=download(page, corrections))
    del expected["u011"]
    assert {u.id: u.transcript for u in speechpack.open(bundle)} == expected
    assert reasons(report, "warnings") == {"u000": "kept", "u002": "corrected"}


def test_markup_and_formulas_stay_text_and_come_back_unchanged(tmp_path):
    ids = ["=1+1", "007", "'=x", '@a, "b"; c', "-2", "<img src=x>", "__proto__", "#1", "1e5", "Mar-1", "é😀 ?#%"]
    texts = ['=HYPERLINK("x")', NASTY, "'Tis so", "'+1", "- Hello", "1,5", "TRUE", '"Go"', "a\tb", "'80s music", "été"]
    rows = [(id, f"{number}.wav", NASTY, NASTY) for number, id in enumerate(ids)]
    for number in range(len(ids)):
        write_audio(tmp_path / f"c/{number}.wav", speech(0.4, number))
    with (tmp_path / "c/prompts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "file", "text", NASTY), *rows, ("<b>gone", "no.wav", "x", "")])
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5")
    speechpack.inspect(tmp_path / "b.h5", html=tmp_path / "r.html")
    with opened(tmp_path / "r.html") as page:
        assert sorted(column(page, 1)) == sorted(ids) and set(column(page, 5)) == {NASTY}
        assert NASTY in page.locator(".cards").inner_text() and "<b>gone" in page.locator("#ledger").inner_text()
        assert page.locator("#utterances th").last.text_content() == NASTY
        expected = {}
        for text in texts:
            edit(page, text)
            expected[press(page)] = text
            press(page, "n")
        corrections = download(page, tmp_path / "corrections.csv")
    cells = [cell for row in csv.reader(corrections.read_text("utf-8-sig").splitlines()) for cell in row]
    assert not any(cell.startswith(tuple("=+-@")) or cell in ("007", "1e5", "Mar-1", "TRUE") for cell in cells)
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5", corrections=corrections)
    assert {u.id: u.transcript for u in speechpack.open(tmp_path / "b.h5")} == expected


def test_any_row_plays_its_source_or_its_segment(tmp_path):
    names = ["a #1 é.wav", "b.flac", "c.mp3", "d.sph", "long.wav"]
    for name in names:
        write_audio(
            tmp_path / "c" / name,
            speech(4 if name == "long.wav" else 0.5),
            **{"format": "NIST"} if "sph" in name else {},
        )
    rows = [f"w{n}\t{name}\t\t\tOne two" for n, name in enumerate(names[:4])]
    rows += [f"x{n:02}\tlong.wav\t{n / 10}\t{n / 10 + 0.5}\tOne two" for n in range(30)]
    write(tmp_path / "c/prompts.tsv", "\n".join(["id\tfile\tstart\tend\ttext", *rows]))
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5")
    speechpack.inspect(tmp_path / "b.h5", html=tmp_path / "pages/r.html", audio_root=tmp_path / "c")
    assert str(tmp_path) not in (tmp_path / "pages/r.html").read_text("utf-8")
    with opened(tmp_path / "pages/r.html") as page:
        for number, name in enumerate(names[:4]):
            find(page, f"w{number}")
            url, start, end = play_through(page)
            assert url.startswith("data:" if "sph" in name else (tmp_path / "c" / name).as_uri())
            assert (start, end) == pytest.approx((0, 0.5), abs=0.1)
        assert "source" in page.locator("#sound-note").text_content()
        for number in range(30):
            find(page, f"x{number:02}")
            if page.evaluate("player.src").startswith("file:") and number > 5:
                break
        assert play_through(page)[1:] == pytest.approx((number / 10, number / 10 + 0.5), abs=0.1)
        (tmp_path / "c").rename(tmp_path / "moved")
        find(page, "x29" if number < 29 else "x28")
        find(page, f"x{number:02}")
        press(page, "Space")
        page.wait_for_function("() => document.getElementById('sound-note').textContent.includes('cannot be played')")


def test_a_hundred_thousand_rows_with_an_outlier_in_a_histogram(tmp_path):
    with speechpack.Writer(tmp_path / "b.h5", {"x": {"dim": 1, "frame_rate": RATE}}) as writer:
        for number in range(100_000):
            extra = {"dnsmos": 1.0 if number == 54_321 else 3 + number % 97 / 100}
            writer.add(f"u{number}", {"x": [number]}, transcript=f"{sentence(number)} {number}", extra=extra)
    speechpack.inspect(tmp_path / "b.h5", html=tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 5e6
    with opened(tmp_path / "r.html") as page:
        assert "of 100,000" in page.locator("#count").text_content() and len(column(page, 1)) == 100
        page.locator("figure", has_text="dnsmos").locator(".bars div").first.click()
        assert column(page, 1) == ["u54321"] and press(page, "ArrowLeft") == "u54320"
        page.click("#range")
        page.get_by_role("button", name="dnsmos").click()
        assert press(page) == "u54321" and press(page, "PageDown") not in ("u54321", "")
        assert "Rows 101 to 200" in page.locator("#count").text_content()
        assert find(page, " 99999") == "u99999"
