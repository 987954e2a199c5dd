import csv
import json
import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
import soxr
from helpers import RATE, needs, reasons, sentence, speech, write, write_audio, write_corpus

import speechpack
from speechpack.commands.inspect import page as page_module

pytestmark = pytest.mark.heavy

NASTY = '</script><script>window.hacked = 1</script><img src="x" onerror="window.hacked = 1"> {{ 7 * 7 }}'
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def opened(path):
    """The page in Chromium. It must raise no error, run none of the corpus's text, and load no other file."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "this test needs Chromium on the PATH"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        page.on("filechooser", lambda _: None)  # a listener that is added just before a key may come too late
        visit(page, path)
        yield page
        assert page.evaluate("window.hacked") is None and errors == []
        assert all(url.startswith(("data:", "blob:")) or url.endswith(".html") for url in requests)


def visit(page, path=None):
    """Go to a page, or else reload."""
    page.goto(path.as_uri()) if path else page.reload()
    page.wait_for_function("() => !document.getElementById('count').textContent.includes('Loading')")


def page_of(corpus, name="b", **options):
    """Pack a corpus beside itself, and make its page."""
    bundle, path = corpus.parent / f"{name}.h5", corpus.parent / f"{name}.html"
    speechpack.prepare(corpus, bundle, **options)
    speechpack.inspect(bundle, html=path)
    return path


def packed(path):
    with speechpack.open(path.with_suffix(".h5")) as bundle:
        return {u.id: u.transcript for u in bundle}


def column(page, number):
    return page.locator(f"#utterances td:nth-child({number})").all_text_contents()


def by_id(page, number):
    return {id: cell for id, cell in zip(column(page, 1), column(page, number), strict=True) if cell}


def decided(page):
    find(page, "")
    return by_id(page, 6)


def text_of(page, id):
    return page.locator(f"#{id}").text_content()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    return page.locator("#current-id").text_content()


def find(page, text):
    press(page, "/", "Control+a", "Delete")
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


def rows_in(path, columns=3):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row[:columns] for row in csv.reader(file)]


def load(page, path):
    with page.expect_file_chooser() as chooser:
        press(page, "l")
    chooser.value.set_files(path)
    page.locator("#message", has_text=path.name).wait_for()
    return text_of(page, "message")


def open_folder(page, folder):
    with page.expect_file_chooser() as chooser:
        press(page, "o")
    chooser.value.set_files(folder)
    page.wait_for_function("() => !/Open the corpus/.test(document.getElementById('sound-note').textContent)")


def sound_note(page):
    page.wait_for_function("() => !document.getElementById('sound-note').textContent.includes('Reading')")
    return text_of(page, "sound-note")


RECORD = """() => {
  const [track] = player.captureStream().getAudioTracks();
  const reader = new MediaStreamTrackProcessor({ track, maxBufferSize: 10000 }).readable.getReader();
  window.heard = { samples: [], isOver: false };
  player.addEventListener("ended", () => setTimeout(() => { heard.isOver = true; track.stop(); }, 200), { once: true });
  (async (own) => {
    for (let piece; (piece = (await reader.read()).value); piece.close()) {
      const samples = new Float32Array(piece.numberOfFrames);
      piece.copyTo(samples, { planeIndex: 0, format: "f32-planar" });
      own.samples.push(...samples);
      own.rate = piece.sampleRate;
    }
  })(heard);
}"""


def assert_plays(page, expected, rate=RATE):
    """What leaves the player after Space is these samples, to within 2 ms, and then nothing."""
    assert sound_note(page).startswith("The sound"), press(page)
    page.wait_for_function("() => player.readyState === 4")
    page.evaluate(RECORD)
    press(page, "Space")
    page.wait_for_function("() => heard.isOver")
    samples, heard_rate = page.evaluate("[heard.samples, heard.rate]")
    heard, expected = soxr.resample(np.array(samples), heard_rate, rate), np.asarray(expected, float)
    lag = np.correlate(heard, expected, "full").argmax() - (len(expected) - 1)
    assert abs(lag) <= 0.002 * rate and page.evaluate("player.duration") == pytest.approx(len(expected) / rate, abs=0.1)
    assert np.corrcoef(np.pad(heard, (0, len(expected)))[: len(expected)], np.roll(expected, lag))[0, 1] > 0.95
    assert np.abs(heard[len(expected) + round(0.002 * rate) :]).max(initial=0) < 0.05 * np.abs(heard).max()


def hold_at_most(monkeypatch, size):
    monkeypatch.setattr(page_module, "_MOST_SOUND_BYTES", size)
    monkeypatch.setattr(page_module, "_LEAST_SOUND_BYTES", size)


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
        visit(page)
        dropped = dict.fromkeys(["u001", "u003", "u006"], "dropped")
        assert decided(page) == {"u000": "kept", "u002": "edited"} | dropped
        corrections = download(page, tmp_path / "corrections.csv")
    assert rows_in(corrections)[0] == ["id", "action", "text"]
    report = speechpack.prepare(corpus, bundle, corrections=corrections)
    expected = {f"u{n:03}": sentence(n) for n in range(12) if n not in (1, 3, 6)} | {"u002": "Skipped, kid; deep-end."}
    assert {u.id: u.transcript for u in speechpack.open(bundle)} == expected and report["reused"] == 9

    speechpack.inspect(bundle, html=path, where="id > 'u005'")  # a second sitting keeps the decisions of the first
    with opened(path) as page:
        assert find(page, "u011") == "u011" and "source" in text_of(page, "sound-note")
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


@needs("ffmpeg")
@pytest.mark.parametrize("has_index", [True, False])
def test_a_segment_of_a_variable_bit_rate_mp3_sounds_as_its_source_does(tmp_path, monkeypatch, has_index):
    noise = np.random.default_rng(0).normal(0, 3000, 40 * RATE).astype(np.int16)
    wav = write_audio(tmp_path / "long.wav", np.concatenate([noise, np.zeros(90 * RATE, np.int16), speech(20), noise]))
    starts = {"x1": 131.3, "x2": 137.77, "x3": 146.05}
    rows = [f"{id}\tlong.mp3\t{start}\t{start + 1.2:.2f}\tOne two" for id, start in starts.items()]
    corpus = write(tmp_path / "c/prompts.tsv", "\n".join(["id\tfile\tstart\tend\ttext", *rows])).parent
    options = ["-v", "error", "-q:a", "2", "-write_xing", str(int(has_index))]
    subprocess.run(["ffmpeg", "-i", wav, *options, corpus / "long.mp3"], check=True)
    with speechpack.open(page_of(corpus, recipe="whisper-80").with_suffix(".h5")) as bundle:
        clips = {u.id: u.audio()[: round(1.2 * RATE)] for u in bundle}
    if has_index:  # only then does the MP3 say how much its encoder put before the sound
        assert np.corrcoef(clips["x1"], speech(20)[round(1.3 * RATE) : round(2.5 * RATE)])[0, 1] > 0.95
    hold_at_most(monkeypatch, 12_000)
    with opened(page_of(corpus, recipe="whisper-80")) as page:
        assert sorted(column(page, 7)) == ["in page", "needs folder", "needs folder"]
        open_folder(page, corpus)
        for id, clip in clips.items():
            assert find(page, id) == id and sound_note(page) == "The sound of the source."
            assert_plays(page, clip)


def test_the_folder_gives_each_clip_as_it_was_packed_and_never_another_file(tmp_path, monkeypatch):
    corpus, padded = tmp_path / "c", np.pad(speech(0.6, 9), RATE)
    names = {"w0": "a #1 é.wav", "w1": "b.flac", "w2": "c.mp3", "w3": "c.ogg", "w4": "in/a #1 é.wav"}
    for number, name in enumerate(names.values()):
        write_audio(corpus / name, speech(0.6, 5 * number))
    write_audio(corpus / "quiet-ends.wav", padded)
    write_audio(corpus / "two.wav", np.stack([speech(0.6, 30), speech(0.6, 40)], 1))
    write_audio(corpus / "d.sph", speech(0.6, 50), format="NIST")
    write_audio(corpus / "changed.wav", speech(0.6, 60))
    names |= {"w5": "quiet-ends.wav", "w6": "two.wav"}
    rows = [f"{id}\t{name}\tOne two" for id, name in (names | {"sphere": "d.sph", "changed": "changed.wav"}).items()]
    write(corpus / "prompts.tsv", "\n".join(["id\tfile\ttext", *rows]))
    hold_at_most(monkeypatch, 0)
    path = page_of(corpus, recipe={"extends": "whisper-80", "audio": {"trim": {"top_db": 60}, "length": None}})
    assert str(tmp_path) not in path.read_text("utf-8")
    write_audio(corpus / "changed.wav", speech(0.6, 61))
    with opened(path) as page, speechpack.open(tmp_path / "b.h5") as bundle:
        assert by_id(page, 7) == dict.fromkeys([*names, "changed"], "needs folder") | {"sphere": "none"}
        assert find(page, "w0") and "Open the corpus's folder" in sound_note(page) and not page.evaluate("player.src")
        open_folder(page, corpus)
        assert bundle["w5"].duration < 1
        for id in names:
            find(page, id)
            assert_plays(page, bundle[id].audio())
        for id, why in {"changed": "not in the opened folder as it was packed", "sphere": "no sound"}.items():
            assert find(page, id) and why in sound_note(page) and not page.evaluate("player.src")
            assert column(page, 7) == ["none"]


def test_a_page_that_is_sent_on_is_full_of_sound_and_shows_which_rows_have_it(tmp_path, monkeypatch):
    hold_at_most(monkeypatch, 150_000)
    path = page_of(write_corpus(tmp_path / "c", 80))
    sent = shutil.copy(path, write_corpus(tmp_path / "colleague/c", 80).parent / "b.html")
    for number in range(80):
        write_audio(tmp_path / f"colleague/c/wavs/u{number:03}.wav", speech(0.3 + number * 37 % 10 * 0.06, 99))
    with opened(sent) as page, speechpack.open(tmp_path / "b.h5") as bundle:
        assert sum(page.evaluate("Object.values(JSON.parse(clips.textContent)).map(own => own[1].length)")) > 140_000
        held = [id for id, sound in by_id(page, 7).items() if sound == "in page"]
        page.select_option("#show", "audible")
        assert (
            column(page, 1) == held and 20 < len(held) < 80 and f"{80 - len(held)} of 80" in text_of(page, "left-out")
        )
        find(page, held[-1])
        assert_plays(page, bundle[held[-1]].audio(), 22050)


def test_a_click_on_a_row_or_a_button_ends_an_edit_and_is_not_lost(tmp_path):
    with opened(page_of(write_corpus(tmp_path / "c", 8))) as page:
        first, second, third = column(page, 1)[:3]
        press(page, "e")
        page.get_by_role("cell", name=second).click(delay=50)
        assert press(page) == second
        edit(page, "A new and much longer text, " * 9, key="End")
        page.get_by_role("cell", name=first).click(delay=50)
        assert press(page) == first and press(page, "d", "n") == third
        edit(page, "Another.", key="End")
        page.click("#drop", delay=50)
        assert decided(page) == {first: "dropped", second: "edited", third: "dropped"}
        assert by_id(page, 5)[third] == "Another."


def test_decisions_outlive_their_page_and_stay_with_their_corpus(tmp_path):
    corpus = write_corpus(tmp_path / "p/c", 8)
    with opened(page_of(corpus)) as page:
        find(page, "u001"), press(page, "d")
        assert text_of(page, "progress") == "1 decided, 1 not downloaded yet"
        first = download(page, tmp_path / "first.csv")
        assert text_of(page, "progress") == "1 decided"
        assert "speechpack update b.h5 --corrections corrections.csv" in text_of(page, "message")
        find(page, "u002"), edit(page, "Later.")
        visit(page, page_of(write_corpus(corpus, 10), corrections=first))
        expected = {"u001": "dropped", "u002": "edited"}
        assert decided(page) == expected and text_of(page, "progress") == "2 decided, 1 not downloaded yet"

        visit(page, page_of(write_corpus(tmp_path / "other/c", 9)))  # it has the same ids and sounds
        assert decided(page) == {}
        (tmp_path / "p").rename(tmp_path / "moved")
        speechpack.inspect(tmp_path / "moved/b.h5", html=tmp_path / "some.html", where="id > 'u005'")
        visit(page, tmp_path / "some.html")
        assert rows_in(download(page, tmp_path / "second.csv"))[1:] == [
            ["u001", "drop", ""],
            ["u002", "keep", "Later."],
        ]


def test_a_later_decision_from_elsewhere_is_not_undone_by_the_browser(tmp_path):
    corpus = write_corpus(tmp_path / "c", 6)
    with opened(page_of(corpus)) as page:
        find(page, "u001"), press(page, "d")
        page_of(corpus, corrections=download(page, tmp_path / "mine.csv"))
        visit(page, page_of(corpus, corrections=write(tmp_path / "theirs.csv", "id,action,text\nu001,keep,Fine.\n")))
        assert decided(page) == {"u001": "edited"}


@pytest.mark.parametrize("reviewed", ["s/train.h5", "selection.h5"])
def test_the_page_of_a_part_or_a_stored_selection_overrules_earlier_decisions(tmp_path, reviewed):
    path, bundle = page_of(write_corpus(tmp_path / "c", 6)), tmp_path / "b.h5"
    with opened(path) as page:
        for number, source in enumerate(["b.h5", "b.h5", reviewed, reviewed, reviewed]):
            speechpack.split(bundle, tmp_path / "s", parts={"train": ["u001", "u002"], "test": ["u003"]})
            with speechpack.open(bundle) as whole:
                speechpack.import_bundle(whole.select(ids=["u001"]), tmp_path / "selection.h5", force=True)
            speechpack.inspect(tmp_path / source, html=path)
            visit(page, path)
            find(page, "u001"), edit(page, text := f"Version {number % 2}.")
            speechpack.update(bundle, corrections=download(page, tmp_path / f"{number}.csv"))
            assert packed(path)["u001"] == text


def test_a_decision_follows_its_sound_when_the_ids_move(tmp_path):
    import pyarrow.parquet

    def table_of(numbers):
        sounds = [write_audio(tmp_path / "x.wav", speech(0.5, number % 100)).read_bytes() for number in numbers]
        rows = [{"audio": {"bytes": own}, "text": f"Text {n}."} for own, n in zip(sounds, numbers, strict=True)]
        (tmp_path / "c").mkdir(exist_ok=True)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "c/train.parquet")
        return tmp_path / "c"

    def by_text(page):
        return {by_id(page, 5)[id]: decision for id, decision in decided(page).items()}

    with opened(page_of(table_of([0, 1, 2, 3, 103, 4]))) as page:  # two have one sound
        for number in (1, 2, 3):
            find(page, f"Text {number}."), press(page, "d")
        visit(page, page_of(table_of([0, 2, 3, 103, 4]), force=True))
        assert by_text(page) == {"Text 2.": "dropped", "Text 3.": "dropped"}
        assert "1 more wait" in text_of(page, "progress")
        corrections = download(page, tmp_path / "corrections.csv")
    header, *rows = rows_in(corrections, 4)
    assert header == ["id", "action", "text", "sound"] and all(row[3].startswith("xxh3:") for row in rows)
    corrections = write(corrections, "\n".join(",".join(row) for row in (header, rows[0])))
    with opened(page_of(table_of([2, 3, 4]), force=True)) as page:
        load(page, corrections)
        assert by_text(page) == {"Text 2.": "dropped"}


def test_a_file_of_corrections_is_loaded_whole_or_not_at_all(tmp_path):
    text = 'Id;Action;Text;notes\r\nu000;DROP;;x\r\nu001;keep;"\'=a; ""b""\nc"\r\nu002;drop\r\nnone;drop;\r\n'
    bad = ["id,action\nu004,drop\nu005,dorp", 'id,action,text\nu004,keep,"open\n', "u004,drop,", b"id,text\nu004,\xe9"]
    with opened(page_of(write_corpus(tmp_path / "c", 6))) as page:
        find(page, "u002"), press(page, "k")
        for number, content in enumerate(bad):
            assert "Nothing was loaded" in load(page, write(tmp_path / f"bad{number}.csv", content))
        message = load(page, write(tmp_path / "theirs.csv", text.encode("utf-16")))
        assert "Loaded 2" in message and "For 1 clips" in message and "such as none" in message
        assert decided(page) == {"u000": "dropped", "u001": "edited", "u002": "kept"}
        assert by_id(page, 5)["u001"] == '=a; "b"\nc'
        press(page, "u")
        assert decided(page) == {"u002": "kept"}


def test_undo_takes_back_the_last_decision_and_what_is_shown_is_packed(tmp_path):
    corpus = write_corpus(tmp_path / "c", 6)
    earlier = write(tmp_path / "earlier.csv", "id,action,text\nu000,keep,First fix.\nu001,keep,Second fix.\n")
    with opened(page_of(corpus, corrections=earlier)) as page:
        find(page, "u002"), edit(page, "Mine.")
        find(page, "u003"), press(page, "d"), find(page, "u002")
        visit(page)
        assert press(page, "u") == "u003" and decided(page) == dict.fromkeys(["u000", "u001", "u002"], "edited")
        page_of(corpus, corrections=download(page, tmp_path / "first.csv"))
        assert press(page, "u") == "u002" and "u002" not in decided(page)  # although the bundle has it by now
        assert find(page, "u000") == press(page, "u") and "Nothing to undo" in text_of(page, "message")
        press(page, "k")
        find(page, "u001"), press(page, "r"), find(page, "")
        shown = by_id(page, 5)
        assert shown == {f"u{n:03}": sentence(n) for n in range(6)} | {"u000": "First fix."}
        assert packed(page_of(corpus, corrections=download(page, tmp_path / "second.csv"))) == shown


def test_a_download_finds_its_clips_and_says_only_what_the_reviewer_decided(tmp_path):
    corpus, file = write_corpus(tmp_path / "c", 6), tmp_path / "corrections.csv"
    with opened(page_of(corpus, corrections=write(tmp_path / "1.csv", "id,text\nu000,Old."))) as page:
        page_of(corpus, "b", corrections=write(tmp_path / "2.csv", "id,text\nu000,Newer."))
        find(page, "u001"), press(page, "d"), download(page, file)
        one, other = (corpus / f"wavs/{id}.wav" for id in ("u001", "u002"))
        one.rename(spare := tmp_path / "spare"), other.rename(one), spare.rename(other)
        page_of(corpus)
        now = packed(page_of(corpus, corrections=file))
        assert now["u000"] == "Newer." and "u001" in now and "u002" not in now
        visit(page, page_of(corpus, corrections=write(tmp_path / "3.csv", "id,action\nu002,keep")))
        assert "u002" in packed(page_of(corpus, corrections=shutil.copy(file, tmp_path / "corrections (1).csv")))
        assert "a later decision stays" in load(page, file) and decided(page)["u002"] == "kept"
        find(page, "u002"), press(page, "d")
        assert "u002" not in packed(page_of(corpus, corrections=download(page, file)))


@pytest.mark.parametrize("applied_first", [False, True])
def test_a_decision_stays_with_its_copy_of_a_sound_when_the_other_gets_its_id(tmp_path, applied_first):
    def write_clips(*clips):
        for number, (_, sound) in enumerate(clips):
            write_audio(tmp_path / f"c/u{number}.wav", speech(0.4, sound))
        write(tmp_path / "c/prompts.tsv", "".join(f"u{n}\t{text}\n" for n, (text, _) in enumerate(clips)))
        return tmp_path / "c"

    clips, file = [("Right.", 1), ("Wrong.", 1), ("Other.", 2)], tmp_path / "corrections.csv"
    with opened(page_of(write_clips(*clips))) as page:
        find(page, "Wrong."), press(page, "d"), download(page, file)
        if applied_first:
            page_of(tmp_path / "c", corrections=file)
        visit(page, page_of(corpus := write_clips(("New.", 3), *clips)))
        assert decided(page) == {"u2": "dropped"}
        assert set(packed(page_of(corpus, corrections=file)).values()) == {"New.", "Right.", "Other."}
        assert len(packed(page_of(corpus, corrections=download(page, file)))) == 3


def test_a_clip_that_was_left_out_is_found_heard_and_brought_back(tmp_path):
    corpus = write_corpus(tmp_path / "c", 6)
    earlier = write(tmp_path / "earlier.csv", "id,action,text\nu001,drop,\nu002,drop,\n")
    with opened(page_of(corpus, corrections=earlier, exclude=["u003", "u004"])) as page:
        page.select_option("#show", "left-out")
        assert by_id(page, 6) == {"u001": "dropped", "u002": "dropped", "u003": "excluded", "u004": "excluded"}
        assert find(page, sentence(1)) == "u001"
        assert_plays(page, soundfile.read(corpus / "wavs/u001.wav")[0])
        press(page, "k"), find(page, "u003"), edit(page, "Back again.")
        path = page_of(corpus, corrections=download(page, tmp_path / "corrections.csv"))
    assert packed(path) == {f"u{n:03}": sentence(n) for n in (0, 1, 5)} | {"u003": "Back again."}


@pytest.mark.parametrize("has_list", [True, False])
def test_before_and_after_follow_the_corpus(tmp_path, has_list):
    ids = ["clip2", "clip14", "clip1", "clip3"] if has_list else ["clip1", "clip2", "clip3", "clip14"]
    for number, id in enumerate(ids):
        write_audio(tmp_path / f"c/{id}.wav", speech(0.4, number))
        if not has_list:
            write(tmp_path / f"c/{id}.txt", sentence(number))
    if has_list:
        write(tmp_path / "c/prompts.tsv", "".join(f"{id}\t{sentence(number)}\n" for number, id in enumerate(ids)))
    with opened(page_of(tmp_path / "c")) as page:
        find(page, sentence(0))
        assert [press(page, "ArrowRight") for _ in range(4)] == [*ids[1:], ids[-1]]
        assert press(page, "ArrowLeft") == ids[-2]


def test_any_text_can_be_edited_and_is_packed_as_it_was_typed(tmp_path):
    texts = {"a": "One line\nand another", "b": "שלום, world!", "c": "Some words. " * 250 + "End", "d": "Say it"}
    for number, id in enumerate(texts):
        write_audio(tmp_path / f"c/{id}.wav", speech(0.4, number))
    write(
        tmp_path / "c/list.jsonl", "".join(f"{json.dumps({'file': f'{i}.wav', 'text': t})}\n" for i, t in texts.items())
    )
    path = page_of(tmp_path / "c")
    assert packed(path) == texts
    with opened(path) as page:
        cell = page.get_by_role("cell", name=texts["b"])
        assert cell.evaluate("cell => getComputedStyle(cell).direction") == "rtl"
        for id in "ac":
            find(page, texts[id][:8]), press(page, "e", "Control+End", "!", "Shift+Enter", "x", "Enter")
        find(page, "world"), press(page, "e", "Enter")
        find(page, "Say it"), edit(page, "Say stop,drop,and roll")
        assert decided(page) == dict.fromkeys("acd", "edited") | {"b": "kept"}
        page_of(tmp_path / "c", corrections=download(page, tmp_path / "corrections.csv"))
    assert packed(path) == texts | {id: f"{texts[id]}!\nx" for id in "ac"} | {"d": "Say stop,drop,and roll"}


def test_the_keys_work_on_any_layout_and_after_any_click(tmp_path):
    with opened(page_of(write_corpus(tmp_path / "c", 12))) as page:
        ids, keyboard = column(page, 1), page.context.new_cdp_session(page)

        def type_key(key, code):
            keyboard.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": key, "code": code, "text": key})
            return press(page)

        assert type_key("в", "KeyD") == ids[1] and type_key("л", "KeyK") == ids[2]
        assert type_key("k", "KeyV") == ids[3] and type_key("t", "KeyK") == ids[3]  # Dvorak
        for number, x in enumerate([25, 160, 300], start=4):
            page.click("#player", position={"x": x, "y": 17})
            page.wait_for_function("() => document.activeElement !== player")
            assert press(page, "k") == ids[number]
        page.select_option("#speed", "1.5")
        assert press(page, "p", "n") == ids[6] and page.evaluate("player.playbackRate") == 1.5
        page.get_by_label("Play each clip").click()
        page.focus("#show")
        page.select_option("#show", "open")
        assert press(page, "d") == ids[7] and page.input_value("#show") == "open"
        page.focus("#show")  # as after choosing what was chosen already
        assert press(page, "d", "ArrowDown") == ids[9] and page.input_value("#show") == "open"
        page.select_option("#show", "left-out")
        assert column(page, 1) == [ids[0], ids[6], ids[7]]
        type_key(".", "Slash")
        assert page.evaluate("document.activeElement.id") == "search"


def test_no_row_means_no_decision_and_a_reload_returns_to_the_same_place(tmp_path):
    with opened(page_of(write_corpus(tmp_path / "c", 12))) as page:
        assert find(page, "no such text") == "" and not page.evaluate("player.src")
        press(page, "d", "k", "e", "r", "Space", "ArrowRight", "d", "ArrowDown", "d")
        assert decided(page) == {}
        find(page, "u00")
        page.get_by_role("button", name="Seconds").click()
        rows = column(page, 1)
        assert press(page, "n", "n", "n") == rows[3]
        visit(page)
        assert column(page, 1) == rows and press(page) == rows[3] and press(page, "n") == rows[4]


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
