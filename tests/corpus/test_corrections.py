import openpyxl
import pytest
from helpers import files_in, reasons, run, run_json, sentence, speech, spelled_contents, write, write_audio

import speechpack

TEXT = 'Grüße, "Ann"; =so'
PLAIN = 'id,action,text\nu001,drop,\nu002,keep,"Grüße, ""Ann""; =so"\nu003,keep,\n'
SAVED = {
    "plain": PLAIN,
    "excel": "\ufeff" + PLAIN.replace("\n", "\r\n") + ",,\r\n",
    "semicolons": 'sep=;\nID;Action;Text;Note\nu001;Drop;;too loud\nu002;;"Grüße, ""Ann""; =so"\n u003 ;KEEP\nu004;;\n',
    "unicode text": 'text\tid\taction\r\n\tu001\tdrop\r\n"Grüße, ""Ann""; =so"\tu002\tkeep\r\n\tu003\tkeep\r\n'.encode(
        "utf-16"
    ),
    "typed": f"Notes\n\nid\taction\ttext\nu001\tdrop\nu002\tkeep\t{TEXT}\nu003\tkeep\nid\taction\ttext\nu001\tdrop\n",
}


def assert_applied(corpus, corrections):
    before, bundle = files_in(corpus), corpus.parent / "b.h5"
    speechpack.prepare(corpus, bundle)
    report = run_json("prepare", corpus, "-o", bundle, "--corrections", corrections, "--max-skipped", 0)
    expected = {f"u{n:03}": sentence(n) for n in (0, 3, 4, 5)} | {"u002": TEXT}
    assert {u.id: u.transcript for u in speechpack.open(bundle)} == expected and files_in(corpus) == before
    assert (reasons(report), report["reused"], report["listed"]) == ({"u001": "dropped"}, 5, 6)
    assert reasons(speechpack.inspect(bundle), "warnings") == {"u002": "corrected", "u003": "kept"}
    speechpack.prepare(corpus, corpus.parent / "fresh.h5", corrections=corrections)
    assert spelled_contents(bundle) == spelled_contents(corpus.parent / "fresh.h5")


@pytest.mark.parametrize("form", SAVED)
def test_corrections_as_people_save_them(corpus, tmp_path, form):
    assert_applied(corpus, write(tmp_path / "corrections.csv", SAVED[form]))


def test_corrections_in_a_workbook_inside_the_corpus(corpus):
    book = openpyxl.Workbook()
    for row in [("id", "action", "text"), ("u001", "drop"), ("u002", "keep", TEXT), ("u003", "keep")]:
        book.active.append(row)
    book.save(corpus / "corrections.xlsx")
    assert_applied(corpus, corpus / "corrections.xlsx")


@pytest.mark.parametrize("layout", ["prompts", "sidecar"])
def test_corrections_that_lie_in_the_corpus_are_not_its_list(corpus, layout):
    if layout == "sidecar":
        (corpus / "prompts.tsv").unlink()
        for number in range(6):
            (corpus / f"wavs/u{number:03}.wav").rename(corpus / f"u{number:03}.wav")
            write(corpus / f"u{number:03}.txt", sentence(number))
    else:
        (corpus / "prompts.tsv").rename(corpus / "list.tsv")
    assert_applied(corpus, write(corpus / "corrections.csv", PLAIN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no header"),
        ("u001,drop,\n", "has no header"),
        ("id,action,text\nu001,dorp,\n", "c.csv:2: the action 'dorp' is unknown; did you mean 'drop'"),
        ("id,action,text\nu001,keep,One, two\n", "c.csv:2: expected the 3 columns"),
        ('id,action,text\nu001,keep,"One\nu002,drop,\n', "c.csv:2: expected the 3 columns"),
        ("id,action,transcript\nu001,keep,New\n", "the column 'transcript' would not be read"),
        ("id,acton,text\nu001,drop,\n", "the column 'acton' would not be read"),
        ("id,action,text,new text\nu001,keep,Old,New\n", "the column 'new text' would not be read"),
        ("id,action,text,notes\nu001,keep,One, two\n", "c.csv:2: expected the 4 columns"),
        ('id,action,text\nu001,keep,"One\nu002,drop,\nu003,keep,two"\n', "c.csv:2: the text runs on"),
        ("id,action,text\nu001,keep,#NAME?\n", "c.csv:2: the text is a spreadsheet error"),
        ("id,action,text\nu001,keep,\nu001,drop,\n", "c.csv:3: c.csv:2 says otherwise"),
        ("id,action,text\nu001,keep,Grüße\n".encode("cp1252"), "c.csv:2: this is not plain text in UTF-8"),
    ],
)
def test_corrections_that_cannot_be_understood_stop_the_run(corpus, tmp_path, text, message):
    result = run("prepare", corpus, "-o", tmp_path / "b.h5", "--corrections", write(tmp_path / "c.csv", text), code=1)
    assert message in result.stderr and not (tmp_path / "b.h5").exists()


def test_ids_that_are_gone_or_lost_their_zeros_and_several_files(tmp_path):
    ids = ["007", "01", "001", "12"]
    for number, id in enumerate(ids):
        write_audio(tmp_path / f"c/{id}.wav", speech(0.4, number))
    write(tmp_path / "c/metadata.csv", "".join(f"{id}|Raw 1.|Raw one.\n" for id in ids))
    first = write(tmp_path / "1.csv", "id,action,text\n7,drop,\n1,drop,\ngone,drop,\n12,drop,'=1\n")
    second = write(tmp_path / "2.csv", "id,action\n12,keep\n")
    report = speechpack.prepare(tmp_path / "c", tmp_path / "b.h5", corrections=[first, second])
    (unknown,) = (entry["detail"] for entry in report["warnings"] if entry["reason"] == "unknown_ids")
    assert reasons(report) == {"007": "dropped"} and "'1' (1.csv:3), 'gone' (1.csv:4)" in unknown
    assert speechpack.open(tmp_path / "b.h5")["12"].raw_transcript == "=1"


@pytest.mark.parametrize("text", ["Say stop,drop,and roll", "One,\ntwo,keep,three\n\nand four", "a\tdrop\tb"])
def test_a_text_may_hold_line_breaks_and_what_looks_like_an_action(corpus, tmp_path, text):
    corrections = write(tmp_path / "c.csv", f'\ufeffid,action,text\r\nu001,keep,"{text}"\r\nu002,drop,\r\n')
    report = speechpack.prepare(corpus, tmp_path / "b.h5", corrections=corrections)
    assert speechpack.open(tmp_path / "b.h5")["u001"].transcript == text and reasons(report) == {"u002": "dropped"}


def test_what_a_spreadsheet_did_to_the_list_is_named(corpus, tmp_path):
    with pytest.raises(speechpack.SpeechpackError, match=r"c\.csv:2: it seems to be UTF-8, but is read as cp1252"):
        corrections = write(tmp_path / "c.csv", "id,action,text\nu001,keep,Grüße\n")
        speechpack.prepare(corpus, tmp_path / "b.h5", encoding="cp1252", corrections=corrections)
    write_audio(corpus / "wavs/007.wav")
    write(corpus / "prompts.tsv", (corpus / "prompts.tsv").read_text("utf-8") + "7\tSeven.\n")
    (entry,) = speechpack.prepare(corpus, tmp_path / "b.h5")["skipped"]
    assert "'007', so a spreadsheet may have removed the zeros" in entry["detail"]
