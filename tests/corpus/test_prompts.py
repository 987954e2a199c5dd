"""Prompt files as people save them."""

import csv
import gzip
import io
import re
import unicodedata

import pytest
from helpers import all_but_origin, reasons, run, speech, stored_column, write, write_audio
from hypothesis import given
from hypothesis import strategies as st

import speechpack
from speechpack.core.errors import RunFailed

ROWS = [("a1", "Plain words."), ("a10", 'She said "go", and; left: at once'), ("sub/café", "Größe\u2028ändert")]


def table(separator="\t", rows=ROWS, end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def spreadsheet(separator, rows=ROWS, **options):
    csv.writer(text := io.StringIO(), delimiter=separator, **options).writerows(rows)
    return text.getvalue()


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audio")
    for number, (id, _) in enumerate(ROWS):
        write_audio(folder / f"{id}.wav", speech(0.2, number))
    return folder


def pack(audio, folder, content, **options):
    prompts = write(folder / "list.txt", content)
    return speechpack.prepare(
        audio, folder / "out.h5", prompts=prompts, recipe="waveform", force=True, jobs=1, **options
    )


def packed(folder):
    with speechpack.open(folder / "out.h5") as bundle:
        return [(utterance.id, utterance.transcript) for utterance in bundle]


VARIANTS = {
    "bom": "\ufeff" + table(),
    "utf-16": table().encode("utf-16"),
    "crlf": table(end="\r\n"),
    "cr": table(end="\r"),
    "no last newline": table()[:-1],
    "gzip": gzip.compress(table().encode()),
    "blank rows": "\n \n" + table(end="\n\t\n\n"),
    "header": "ID\tTranscription\n" + table(),
    "title and header": "My corpus, version 2\nRecorded in 2020\t\nfile\ttext\n" + table(),
    "title": "My corpus\n\n" + table(),
    "pipes": table("|"),
    "spaced pipes": table(" | "),
    "colons": table(": "),
    "spaces": table(" "),
    "unquoted commas": table(",", [ROWS[0], ROWS[1], ROWS[2]]),
    "spreadsheet commas": spreadsheet(","),
    "spreadsheet semicolons": "sep=;\n" + spreadsheet(";", [("Name", "Text"), *ROWS, ("", "")]),
    "spreadsheet tabs": spreadsheet("\t"),
    "all quoted": spreadsheet(",", quoting=csv.QUOTE_ALL),
    "a line break in a cell": spreadsheet(",").replace("Plain words.", '"Plain\nwords."'),
    "empty columns": spreadsheet(";", [(*row, "", "") for row in ROWS]),
    "text first": "sentence\tpath\n" + table(rows=[row[::-1] for row in ROWS]),
    "windows paths": table(rows=[(id.replace("/", "\\") + ".WAV", text) for id, text in ROWS]),
    "nfd ids": table(rows=[(unicodedata.normalize("NFD", id), text) for id, text in ROWS]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_bytes_of_the_clean_file(audio, tmp_path, name):
    pack(audio, tmp_path / "clean", table())
    assert packed(tmp_path / "clean") == ROWS
    assert pack(audio, tmp_path / "variant", VARIANTS[name])["skipped"] == []
    assert packed(tmp_path / "variant") == ROWS
    assert (tmp_path / "variant/out.h5").read_bytes() == (tmp_path / "clean/out.h5").read_bytes()


def test_the_order_of_a_list_changes_only_the_column_that_records_it(audio, tmp_path):
    pack(audio, tmp_path / "clean", table())
    pack(audio, tmp_path / "variant", table(rows=ROWS[::-1]))
    clean, variant = tmp_path / "clean/out.h5", tmp_path / "variant/out.h5"
    column = "speechpack/utterances/list_order"
    assert all_but_origin(clean, column) == all_but_origin(variant, column)
    ranks = [stored_column(path, "list_order").tolist() for path in (clean, variant)]
    assert {first + second for first, second in zip(*ranks, strict=True)} == {len(ROWS) - 1}


def test_files_with_nfd_names_and_upper_case_suffixes_are_found(tmp_path):
    write_audio(tmp_path / "c" / unicodedata.normalize("NFD", "café.WAV"))
    pack(tmp_path / "c", tmp_path, "café\tHi\n")
    assert packed(tmp_path) == [("café", "Hi")]


@pytest.mark.parametrize(
    "texts",
    [['"Opens here', 'closes here"'], ['"All of it."', "None."], ["a\ttab inside", "plain"], ["(a1)", "x (a1)"]],
)
def test_text_stays_as_written(audio, tmp_path, texts):
    rows = list(zip(["a1", "a10"], texts, strict=True))
    pack(audio, tmp_path, table(rows=rows))
    assert packed(tmp_path) == rows


@pytest.mark.parametrize(
    ("content", "text", "speaker"),
    [
        ("a1|Mr. Oak left|Mister Oak left\na10|x|x\n", "Mister Oak left", None),
        ("a1|Only raw|\na10|Text\n", "Only raw", None),
        ("a1|ann|Good morning.\na10|bob|Good night.\n", "Good morning.", "ann"),
        ("a1|ann|yes\na10|ann|no\n", "yes", "ann"),
        ("a1|Hello there.|Ann Lee\na10|Good night.|Bob Ray\n", "Hello there.", "Ann Lee"),
        ("a1|12|twelve\na10|1813|eighteen thirteen\n", "twelve", None),
        ("a1|你好|ni3 hao3\na10|再见|zai4 jian4\n", "ni3 hao3", None),
        ("a1.wav|Good morning.|7\na10.wav|Good night.|8\n", "Good morning.", "7"),
        ("a1.wav|ann|EN|Good morning.\na10.wav|bob|EN|Good night.\n", "Good morning.", "ann"),
    ],
)
def test_unnamed_columns_are_told_by_their_values(audio, tmp_path, content, text, speaker):
    assert pack(audio, tmp_path, content)["notes"]
    with speechpack.open(tmp_path / "out.h5") as bundle:
        assert (len(bundle), bundle[0].transcript, bundle[0].speaker) == (2, text, speaker)


def test_an_ambiguous_file_names_the_option_that_settles_it(audio, tmp_path):
    with pytest.raises(speechpack.SpeechpackError, match="--text-column"):
        pack(audio, tmp_path, "a1|ann|yes\na10|bob|no\n")
    pack(audio, tmp_path, "a1|ann|yes\na10|bob|no\n", text_column=3, speaker_column="2")
    assert packed(tmp_path) == [("a1", "yes"), ("a10", "no")]


def test_undecodable_bytes_refuse_the_file_and_name_the_option(audio, tmp_path):
    content = "a1\tfine\na10\tGröße\n".encode("cp1252")
    with pytest.raises(speechpack.SpeechpackError, match=r"list.txt:2: .*--encoding"):
        pack(audio, tmp_path, content)
    pack(audio, tmp_path, content, encoding="cp1252")
    assert packed(tmp_path)[1] == ("a10", "Größe")


def test_every_bad_line_is_reported_and_the_others_go_on(audio, tmp_path):
    lines = [
        "a1\tfirst",
        "no separator here",
        "a1\tFirst.",
        "a100\tnear miss",
        "\tno id",
        "a10\tnul\0",
        "1\tpart of a name",
    ]
    report = pack(audio, tmp_path, "\n".join([*lines, "sub/café\t" + "x" * 100_001]), max_skipped=7)
    assert packed(tmp_path) == [("a1", "first")]
    assert reasons(report) == {
        **dict.fromkeys(["list.txt:2", "list.txt:5"], "malformed_line"),
        **dict.fromkeys(["a100", "1"], "missing_audio"),
        "a1": "duplicate_id",
        "a10": "bad_text",
        "sub/café": "transcript_too_long",
    }


def test_a_missing_file_is_never_replaced_by_its_namesake(tmp_path):
    for name in ("digits/1", "silence/2", "x/3", "y/3", "mill_03"):
        write_audio(tmp_path / f"c/{name}.wav")
    report = pack(tmp_path / "c", tmp_path, "digits/1\ta\n1\tb\ndigits/2\tc\n3\td\nmill_3\te\n", max_skipped=4)
    assert reasons(report) == dict.fromkeys(["1", "digits/2", "mill_3"], "missing_audio") | {"3": "ambiguous_audio"}
    assert "mill_03.wav" in report["skipped"][-1]["detail"]
    assert report["unlisted"] == ["mill_03.wav", "silence/2.wav", "x/3.wav", "y/3.wav"]


def test_two_lists_of_the_same_audio_need_a_choice(tmp_path):
    write_audio(tmp_path / "c/a.wav")
    write(tmp_path / "c/prompts_old.txt", "a\tone\n")
    write(tmp_path / "c/prompts_new.txt", "a\ttwo\n")
    assert "--prompts" in run("prepare", tmp_path / "c", "-o", tmp_path / "out.h5", code=1).stderr


PIECES = st.sampled_from(["a1", "a10", "sub/café", "id", "text", *'\t|,;:" \0()#{<']) | st.text(max_size=3)
ODD_LINES = st.lists(PIECES, max_size=12).map(lambda pieces: re.sub("[\r\n]", "", "".join(pieces)))


@pytest.mark.slow
@given(st.lists(ODD_LINES.map("{}x".format), max_size=len(ROWS)))
def test_every_odd_line_is_accounted_for_and_spoils_no_other(audio, tmp_path, lines):
    report = pack(audio, tmp_path, table() + "\n".join(lines), max_skipped="100%")
    assert packed(tmp_path) == ROWS
    skipped = [int(entry["detail"].split(":")[1]) for entry in report["skipped"]]
    others = [line for number, line in enumerate(lines, start=len(ROWS) + 1) if number not in skipped]
    assert len(skipped) + len(others) == len(lines)
    assert all(line.strip('"').strip().startswith(("#", ";")) for line in others)
    assert not others or f"list.txt: {len(others)} comment lines were ignored" in report["notes"]


@pytest.mark.slow
@given(st.lists(ODD_LINES, max_size=6))
def test_any_list_gives_its_own_words_or_a_refusal_that_names_it(audio, tmp_path, lines):
    try:
        pack(audio, tmp_path, "\n".join(lines), max_skipped="100%")
    except RunFailed as failure:
        assert all(entry["detail"].startswith("list.txt:") for entry in failure.report["skipped"])
    except speechpack.SpeechpackError as error:
        assert "list.txt" in str(error)
    else:
        for id, text in packed(tmp_path):
            assert all(word in "\n".join(lines) for word in re.findall(r"\w+", f"{id.rpartition('/')[2]} {text or ''}"))


@pytest.mark.parametrize("header", ["no,file_name,text", "no,id,text", ",name,text"])
def test_a_column_of_row_numbers_never_names_the_audio(tmp_path, header):
    for number in range(1, 4):
        write_audio(tmp_path / f"c/{number}.wav")
    report = pack(tmp_path / "c", tmp_path, f"{header}\n1,2,clip two\n2,3,clip three\n3,4,clip four\n")
    assert packed(tmp_path) == [("2", "clip two"), ("3", "clip three")]
    assert reasons(report) == {"4": "missing_audio"}


def test_a_path_is_not_served_from_another_speakers_folder(tmp_path):
    write_audio(tmp_path / "c/wavs/ann/a1.wav")
    write_audio(tmp_path / "c/wavs/ann/a2.wav")
    for root in ("wavs", "/elsewhere"):
        report = pack(tmp_path / "c", tmp_path, f"{root}/ann/a1.wav|Ann one.\n{root}/bob/a2.wav|Bob two.\n")
        assert packed(tmp_path) == [("wavs/ann/a1", "Ann one.")] and len(report["skipped"]) == 1


def test_a_first_row_without_audio_is_no_header(audio, tmp_path):
    assert reasons(pack(audio, tmp_path, "a0\ttext\n" + table())) == {"a0": "missing_audio"}


def test_rows_that_share_a_file_are_cut_by_their_times(audio, tmp_path):
    pack(audio, tmp_path, "file,start,end,text\na1.wav,0,0.1,one\na1.wav,0.1,0.2,two\n")
    assert packed(tmp_path) == [("a1_00000000", "one"), ("a1_00000100", "two")]
