"""Files that are not the text they should be, and the files that a list names."""

import gzip
import io
import zipfile

import numpy as np
import pytest
from helpers import EXAMPLE, FIXTURES, reasons, run_json, speech, write, write_audio, write_corpus

import speechpack
from speechpack.core.errors import BundleError, CorpusError
from speechpack.formats.statistics import read_statistics
from speechpack.storage.base_folder import locate_listed
from speechpack.storage.textfiles import MAX_LINE_CHARACTERS, filled_lines, numbered_lines, read_ids


def zipped(*members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in members:
            archive.writestr(name, text)
    return data.getvalue()


LIST = "a\tGrün ist die Heide.\nb\tZwei.\n"
NOT_TEXT = {
    "UTF-16LE without a BOM": LIST.encode("utf-16-le"),
    "UTF-16BE without a BOM": LIST.replace("ü", "u").encode("utf-16-be"),
    "UTF-16 after a blank line": f"\n{LIST}".replace("ü", "u").encode("utf-16-le"),
    "Cyrillic UTF-16 without a BOM": "ноль".encode("utf-16-le"),
    "UTF-32LE": f"\ufeff{LIST}".encode("utf-32-le"),
    "UTF-32BE": f"\ufeff{LIST}".encode("utf-32-be"),
    "a workbook": zipped(("[Content_Types].xml", "<Types/>"), ("xl/workbook.xml", "<workbook/>")),
    "rich text": rb"{\rtf1\ansi a\tab One.}",
    "audio": min(EXAMPLE.glob("*.wav")).read_bytes(),
}


@pytest.fixture
def two_clips(tmp_path):
    for number, id in enumerate("ab"):
        write_audio(tmp_path / f"c/{id}.wav", speech(0.5, number))
    return tmp_path / "c"


@pytest.mark.parametrize("kind", NOT_TEXT)
@pytest.mark.parametrize("encoding", [None, "latin-1"])
@pytest.mark.parametrize("given", ["list.tsv", ""])
def test_a_list_that_is_not_text_is_named_with_the_option(two_clips, kind, encoding, given):
    write(two_clips / "list.tsv", NOT_TEXT[kind])
    with pytest.raises(CorpusError, match=r"list\.tsv:\d: this is not plain text.*--encoding"):
        speechpack.prepare(two_clips / given, two_clips.parent / "out.h5", encoding=encoding)


@pytest.mark.parametrize(
    ("suffix", "row"), [("txt", "{}.wav|Some words.\n"), ("json", '{{"audio_filepath": "{}.wav", "text": "Words."}}\n')]
)
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_second_list_that_is_not_text_is_not_passed_over(two_clips, suffix, row, encoding):
    write(two_clips / f"train.{suffix}", row.format("a"))
    write(two_clips / f"test.{suffix}", row.format("b").encode(encoding))
    with pytest.raises(CorpusError, match=rf"test\.{suffix}:1: this is not plain text"):
        speechpack.prepare(two_clips, two_clips.parent / "out.h5")


def test_a_stray_nul_costs_only_its_row(two_clips):
    write(two_clips / "list.txt", "a|O\0ne word.\nb|Two words.\n")
    assert reasons(speechpack.prepare(two_clips, two_clips.parent / "out.h5")) == {"a": "bad_text"}


@pytest.mark.parametrize("kind", NOT_TEXT)
def test_a_transcript_that_is_not_text_is_never_packed(two_clips, kind):
    write(two_clips / "a.txt", NOT_TEXT[kind])
    write(two_clips / "b.txt", "Two.")
    report = speechpack.prepare(two_clips, two_clips.parent / "out.h5", max_skipped=1)
    assert reasons(report) == {"a": "bad_text"}


@pytest.mark.parametrize(
    ("saved", "option"),
    [("utf-8-sig", "cp1252"), ("utf-16", None), ("utf-16", "cp949"), ("utf-16-le", "utf-16-le"), ("cp949", "cp949")],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_bom_overrules_the_option_and_any_line_may_cross_a_chunk(tmp_path, saved, option, newline):
    lines = [f"{number}\t{'말' * (number % 7)}\x0c" for number in range(20_000)]
    path = write(tmp_path / "list.txt", newline.join(lines).encode(saved))
    assert list(numbered_lines(path, option)) == list(enumerate(lines, start=1))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("line", [1, 3, 5000])
@pytest.mark.parametrize("word", ["plain", "p"])  # lines of two bytes end where the chunks do
def test_bytes_that_do_not_decode_are_found_by_their_line(tmp_path, newline, line, word):
    path = write(tmp_path / "ids", f"{(word + newline) * (line - 1)}grün{newline}more".encode("cp1252"))
    with pytest.raises(CorpusError, match=rf"ids:{line}: .*save it as plain text in UTF-8$"):
        read_ids(path)


def resaved(path, encoding):
    return write(path, f"\ufeff{path.read_text('utf-8')}".encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_every_side_file_may_have_a_bom(tmp_path, encoding):
    corpus = write_corpus(tmp_path / "c", 4, speakers=2)
    files = {
        "exclude": write(tmp_path / "ids.txt", "u001\n"),
        "corrections": write(tmp_path / "fixes.csv", "id,action,text\nu002,keep,Grün.\n"),
        "recipe": write(tmp_path / "recipe.yaml", "extends: hifigan-train\nstreams: {speaker: {vocabulary: t.txt}}\n"),
    }
    table = write(tmp_path / "t.txt", "s1 0\ns0 1\n")
    speechpack.prepare(corpus, tmp_path / "plain.h5", **files)
    speechpack.stats(tmp_path / "plain.h5", output=tmp_path / "norm.json")
    speechpack.stats(tmp_path / "plain.h5", output=tmp_path / "norm", format="returnn")
    statistics = [tmp_path / "norm.json", tmp_path / "norm.mean.txt"]
    before = [repr(read_statistics(path)) for path in statistics]
    for path in [*files.values(), table, *statistics]:
        resaved(path, encoding)
    speechpack.prepare(corpus, tmp_path / "again.h5", **files)
    assert (tmp_path / "again.h5").read_bytes() == (tmp_path / "plain.h5").read_bytes()
    assert [repr(read_statistics(path)) for path in statistics] == before


@pytest.mark.parametrize("id", ["PAR1", "ID3", "BZh1", "RIFF", "OggS", "fLaC", "PK", "caffeine", "NIST_1A"])
def test_an_id_that_looks_like_a_signature_is_text(tmp_path, id):
    assert list(filled_lines(write(tmp_path / "list.txt", f"{id}\tsome words\n"))) == [(1, f"{id}\tsome words")]


def test_a_huge_line_is_refused_before_the_rest_is_read(tmp_path):
    write_audio(tmp_path / "c/a.wav")
    line = gzip.compress(b"a\t") + gzip.compress(b"x" * (1 << 20)) * (2 * MAX_LINE_CHARACTERS >> 20)
    path = write(tmp_path / "c/prompts.tsv.gz", line + b"reading this would fail")
    assert len(list(numbered_lines(path, strict=False))) == 1
    for corpus in (path, path.parent):
        with pytest.raises(CorpusError, match=r":1: the line has over"):
            speechpack.prepare(corpus, tmp_path / "out.h5")


@pytest.mark.parametrize("base", ["recipe/data/train", "recipe", "working"])
def test_a_list_has_one_base(tmp_path, monkeypatch, base):
    write(tmp_path / base / "feats/a", "")
    write(tmp_path / "working/feats/b" if base != "working" else tmp_path / "recipe/data/train/b", "")
    absolute = write(tmp_path / "elsewhere/c", "")
    monkeypatch.chdir(tmp_path / "working")
    found = locate_listed(["feats/a", "feats/b", str(absolute)], tmp_path / "recipe/data/train")
    assert {name: path.absolute() for name, path in found.items()} == {
        "feats/a": tmp_path / base / "feats/a",
        str(absolute): absolute,
    }


def test_a_moved_list_finds_only_unambiguous_files_beside_it(tmp_path):
    a, _ = write(tmp_path / "a", ""), write(tmp_path / "b", "")
    assert locate_listed([f"{tmp_path}/old/a", f"{tmp_path}/old/1/b", f"{tmp_path}/old/2/b"], tmp_path) == {
        f"{tmp_path}/old/a": a
    }


def test_import_takes_no_namesake_from_a_parent(tmp_path):
    for path in ("data/a.ark", "b.ark"):
        write(tmp_path / path, "x [ 1 2\n 3 4 ]\n")
    report = run_json("import", write(tmp_path / "data/feats.scp", "a a.ark:2\nb b.ark:2\n"), "-o", tmp_path / "out.h5")
    assert reasons(report) == {"b": "missing_file"}
    with speechpack.open(tmp_path / "out.h5") as bundle:
        np.testing.assert_array_equal(bundle["a"]["data"], [[1, 2], [3, 4]])


def test_a_list_of_bundles_takes_no_namesake_from_the_working_folder(tmp_path, monkeypatch):
    for path in ("set/a.h5", "working/b.h5"):
        write(tmp_path / path, (FIXTURES / "format-1.h5").read_bytes())
    monkeypatch.chdir(tmp_path / "working")
    with pytest.raises(BundleError, match=r"all.bundle:2: b.h5 was not found"):
        speechpack.open(write(tmp_path / "set/all.bundle", "a.h5\nb.h5\n"))


@pytest.mark.parametrize("content", ["sil 0 \naa 1\t\n", "sil 0\n \naa 1\n   \n", "sil \n   \naa\n"])
def test_stray_spaces_are_no_part_of_a_symbol_table(tmp_path, content):
    overrides = {"streams.speaker.vocabulary": str(write(tmp_path / "table.txt", content))}
    assert speechpack.load_recipe("waveform", overrides)["streams"]["speaker"]["symbols"] == ["sil", "aa"]
