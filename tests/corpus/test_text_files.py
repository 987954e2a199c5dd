"""Files that are not the text they should be, and the files that a list names."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import numpy as np
import pytest
from helpers import EXAMPLE, FIXTURES, reasons, run_json, write, write_audio

import speechpack
from speechpack.core.errors import BundleError, CorpusError
from speechpack.storage.base_folder import locate_listed
from speechpack.storage.textfiles import MAX_LINE_CHARACTERS, filled_lines, numbered_lines


def zipped(*members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in members:
            archive.writestr(name, text)
    return data.getvalue()


OTHER_FORMATS = [
    ("a workbook", zipped(("[Content_Types].xml", "<Types/>"), ("xl/workbook.xml", "<workbook/>"))),
    ("a workbook", zipped(("mimetype", "application/vnd.oasis.opendocument.spreadsheet"))),
    ("an .xls workbook", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
    ("a zip archive", zipped(("list.tsv", "a\tb"))),
    ("a tar archive", tarfile.TarInfo("list.tsv").tobuf()),
    ("a tar archive", gzip.compress(tarfile.TarInfo("list.tsv").tobuf(tarfile.GNU_FORMAT))),
    ("a bzip2 archive", bz2.compress(b"a\tb")),
    ("an xz archive", lzma.compress(b"a\tb")),
    ("a Parquet file", b"PAR1\x15\x04"),
    ("an HDF5 file", (FIXTURES / "format-1.h5").read_bytes()),
    ("a PDF", b"%PDF-1.7\n"),
    ("audio", min(EXAMPLE.glob("*.wav")).read_bytes()),
]


@pytest.mark.parametrize(("what", "data"), OTHER_FORMATS, ids=[what for what, _ in OTHER_FORMATS])
@pytest.mark.parametrize("encoding", [None, "latin-1"])
def test_another_format_is_named(tmp_path, what, data, encoding):
    with pytest.raises(CorpusError, match=f"list.txt is {what}"):
        list(numbered_lines(write(tmp_path / "list.txt", data), encoding))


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
