"""Where the files are that a list names, when it or they have moved."""

import pytest
from helpers import write, write_audio
from readings import pack

from speechpack.storage.base_folder import locate_listed


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["ann/1", "1", "2"], {"/old/ann/1": "ann/1"}),
        (["ann/1", "3"], {"/old/ann/1": "ann/1", "/old/3": "3"}),
        (["1", "2", "3"], {"/old/ann/1": "1", "/old/bob/2": "2", "/old/3": "3"}),
    ],
)
def test_a_moved_list_keeps_as_many_folders_as_it_can(tmp_path, files, expected):
    for file in files:
        write(tmp_path / file, "")
    found = locate_listed(["/old/ann/1", "/old/bob/2", "/old/3"], tmp_path)
    assert found == {name: tmp_path / file for name, file in expected.items()}


def test_two_rows_never_get_one_transcript_by_losing_their_folders(tmp_path):
    texts = {"ann": "/old/ann/1.txt", "bob": "/old/bob/1.txt", "eve": "/old/eve/2.txt"}
    for name in texts:
        write_audio(tmp_path / f"c/{name}.wav")
    write(tmp_path / "c/1.txt", "Whose words are these?")
    write(tmp_path / "c/2.txt", "These are Eve's.")
    rows = "".join(f"{name}.wav,{path}\n" for name, path in texts.items())
    report, utterances = pack(write(tmp_path / "c/list.csv", f"file,text_path\n{rows}"), max_skipped=2)
    assert [(utterance.id, utterance.transcript) for utterance in utterances] == [("eve", "These are Eve's.")]
    assert [entry["reason"] for entry in report["skipped"]] == ["missing_transcript"] * 2
