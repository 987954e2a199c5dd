"""Lists in every syntax take one path from rows to utterances."""

import csv
import json
import sys

import openpyxl
import pytest
from helpers import reasons, speech, write, write_audio
from readings import TEXTS, pack, refusal, transcripts, write_clips

ROWS = [{"file": f"wavs/{id}.wav", "text": text, "speaker": "ann"} for id, text in TEXTS.items()]


@pytest.fixture
def corpus(tmp_path):
    return write_clips(tmp_path / "corpus")


def lines(template):
    rows = zip(TEXTS.items(), "bcda", strict=True)
    return "".join(template.format(id=id, text=text, count=len(text), other=other) + "\n" for (id, text), other in rows)


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])


SYNTAXES = {
    "csv": lambda corpus, rows: write_csv(corpus / "list.csv", rows),
    "lines": lambda corpus, rows: write(corpus / "list.jsonl", "".join(json.dumps(row) + "\n" for row in rows)),
    "array": lambda corpus, rows: write(corpus / "list.json", json.dumps(rows)),
    "indented": lambda corpus, rows: write(corpus / "list.json", json.dumps(rows, indent=2)),
    "documents": lambda corpus, rows: write(corpus / "list.json", "\n".join(json.dumps(r, indent=2) for r in rows)),
    "wrapped": lambda corpus, rows: write(corpus / "list.json", json.dumps({"version": 2, "data": rows}, indent=1)),
    "keyed": lambda corpus, rows: write(
        corpus / "list.json", json.dumps(dict(zip(TEXTS, rows, strict=True)), indent=1)
    ),
    "beside": lambda corpus, rows: [write(corpus / f"{row['file'][:-4]}.json", json.dumps(row)) for row in rows],
    "workbook": lambda corpus, rows: write_workbook(
        corpus / "list.xlsx", notes=[["Recorded in May"]], takes=[list(rows[0]), *(list(row.values()) for row in rows)]
    ),
}


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_names_and_times_mean_the_same_in_every_syntax(corpus, syntax):
    SYNTAXES[syntax](corpus, [row | {"start_ms": 250, "end_ms": 750, "room": "hall"} for row in ROWS])
    report, utterances = pack(corpus, max_skipped=0)
    assert [(u.transcript, u.speaker, u.extra["room"]) for u in utterances] == [
        (text, "ann", "hall") for text in TEXTS.values()
    ]
    for number, utterance in enumerate(utterances):
        assert utterance["audio"][:, 0].tolist() == speech(1, number)[4000:12000].tolist()
    assert not report["warnings"]


@pytest.mark.parametrize("syntax", [name for name in SYNTAXES if name != "beside"])
@pytest.mark.parametrize("column", ["text", "transcript_path"])
def test_a_path_to_a_transcript_is_followed(corpus, syntax, column):
    for id in "abc":
        write(corpus / f"words/{id}.txt", TEXTS[id])
    SYNTAXES[syntax](corpus, [{"file": f"wavs/{id}.wav", column: f"words/{id}.txt"} for id in TEXTS])
    name = next(corpus.glob("list.*"))
    report, utterances = pack(corpus, prompts=name)
    assert [u.transcript for u in utterances] == list(TEXTS.values())[:3]
    assert list(reasons(report).values()) == ["missing_transcript"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.json", json.dumps(TEXTS, indent=2)),
        ("list.json", json.dumps({f"{id}.wav": text for id, text in TEXTS.items()})),
        ("list.json", json.dumps({"file": [f"{id}.wav" for id in TEXTS], "text": [*TEXTS.values()]})),
        ("list.txt", lines("{id}.wav :: {text}")),
        ("list.txt", lines("{id}.wav - {text}")),
        ("list.tsv", "file\ttext\tcer\twer\n" + lines("{id}.wav\t{text}\t0.1{count}\t0.9{count}")),
        ("list.tsv", "ref_audio\ttarget\ttext\n" + lines("{other}.wav\t{id}.wav\t{text}")),
        ("metadata.csv", lines('"{id}|{text}"')),
        ("metadata.csv", lines("{id}|{text},").replace("windy.,", "windy.")),
        ("metadata.csv", lines('{id},"{text}",,')),
        ("train.tsv", lines("7\t{id}.wav\tRAW {text}\t{text}\tt h e |\t16000\tMALE").replace("16000", "18400")),
        ("voice.list", lines("wavs/{id}.wav|ann|EN|{text}")),
    ],
)
def test_other_forms_of_a_list(corpus, name, content):
    write(corpus / name, content)
    assert transcripts(corpus, max_skipped=0) == list(TEXTS.values())


def test_a_transcript_may_be_named_after_the_whole_file(corpus):
    for id, text in TEXTS.items():
        write(corpus / f"wavs/{id}.wav.txt", text)
    assert transcripts(corpus) == list(TEXTS.values())


def test_an_escaped_pipe_is_part_of_the_text(corpus):
    write(corpus / "metadata.psv", "basename|text\n" + lines("{id}|{text}").replace("at noon", "at \\| noon"))
    assert transcripts(corpus)[0] == "The ferry left at | noon."


def test_a_translation_is_never_taken_for_the_transcript(corpus):
    french = ["Le bac est parti à midi.", "Personne n'a vu la porte.", "Il faisait froid.", "Entrez donc."]
    write(
        corpus / "list.txt", "".join(f"{id}.wav|{TEXTS[id]}|{other}\n" for id, other in zip(TEXTS, french, strict=True))
    )
    message = refusal(corpus)
    assert "--text-column" in message and "[2] 'The ferry left at noon.', [3] 'Le bac" in message
    assert transcripts(corpus, text_column=3) == french


@pytest.mark.parametrize("template", ["{id}|{text}|en", "{id}|{count}|{text}", "{id}|{text}|mels/{id}.npy"])
def test_a_language_a_length_or_a_path_is_no_speaker(corpus, template):
    write(corpus / "metadata.csv", lines(template))
    assert [(u.transcript, u.speaker) for u in pack(corpus)[1]] == [(text, None) for text in TEXTS.values()]


def test_a_workbook_keeps_numbers_as_they_are_shown_and_its_sheets_name_splits(tmp_path):
    for number in (1, 2, 3):
        write_audio(tmp_path / f"corpus/{number}.wav", speech(0.3, number))
    header = [None, "File", "Transcript"]
    write_workbook(
        tmp_path / "corpus/takes.xlsx",
        train=[["Takes"], [], header, [None, 1, "One\nline"], [None, 2, 1984]],
        test=[header, [None, 3, "Three"]],
    )
    found = [(u.id, u.transcript, u.split) for u in pack(tmp_path / "corpus")[1]]
    assert found == [("1", "One line", "train"), ("2", "1984", "train"), ("3", "Three", "test")]


def test_a_workbook_without_the_extra_names_it(corpus, monkeypatch):
    SYNTAXES["workbook"](corpus, ROWS)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "'workbook' extra" in refusal(corpus)


def test_broken_json_is_located(corpus):
    write(corpus / "list.json", json.dumps(ROWS, indent=2).replace('"ann"', "'ann'"))
    assert "list.json:5: this is not valid JSON" in refusal(corpus)


def test_common_voice_answers_are_packed_and_not_their_questions(tmp_path):
    rows = ["client_id\taudio_id\taudio_file\tduration_ms\tprompt_id\tprompt\ttranscription\tsplit"]
    for number, text in enumerate(TEXTS.values()):
        write_audio(tmp_path / f"corpus/audios/s-{number}.wav", speech(1, number))
        rows.append(f"c{number}\t{number}\ts-{number}.wav\t1000\t9\tWhat happened today?\t{text}\ttrain")
    write(tmp_path / "corpus/ss-corpus-en.tsv", "\n".join(rows))
    assert transcripts(tmp_path / "corpus") == list(TEXTS.values())


SEGMENTS = [{"begin_time": 0.25, "end_time": 0.5, "text": "One."}, {"begin_time": 0.5, "end_time": 1, "text": "Two."}]


@pytest.mark.parametrize(
    "document",
    [
        {"audios": [{"path": "wavs/a.wav", "duration": 1, "segments": SEGMENTS}]},
        [{"audio": "wavs/a.wav", "timestamp": [s["begin_time"], s["end_time"]], "text": s["text"]} for s in SEGMENTS],
        [{"audio": {"path": "wavs/a.wav", **segment}, "text": segment["text"]} for segment in SEGMENTS],
    ],
)
def test_nested_times_cut_segments(corpus, document):
    write(corpus / "list.json", json.dumps(document, indent=1))
    assert [(u.transcript, len(u["audio"])) for u in pack(corpus)[1]] == [("One.", 4000), ("Two.", 8000)]


def test_text_that_lies_deeper_is_refused(corpus):
    rows = [{"file": f"wavs/{id}.wav", "results": {"best": {"transcript": text}}} for id, text in TEXTS.items()]
    SYNTAXES["indented"](corpus, rows)
    assert "inside `results`" in refusal(corpus)


def test_an_instruction_is_no_transcript(corpus):
    write(corpus / "list.tsv", "audio\tprompt\tresponse\n" + lines("{id}.wav\tWrite this down.\t{text}"))
    assert "--text-column" in refusal(corpus)


def test_facts_about_the_clips_are_no_transcripts(corpus):
    write(corpus / "metadata.csv", "file_name,gender,accent\n" + lines("wavs/{id}.wav,female,Scottish English"))
    assert transcripts(corpus) == [None] * 4


def test_the_paths_of_other_clips_are_not_the_rows_audio(corpus):
    write(corpus / "list.txt", lines("{id}|wavs/{other}.wav|{text}"))
    assert [(u.id, u.transcript) for u in pack(corpus)[1]] == list(TEXTS.items())


def test_a_column_of_paths_beats_ids_that_mostly_agree_with_it(tmp_path):
    corpus = write_clips(tmp_path / "c")
    rows = (
        {"key": id.replace("a", "a_punc"), "target": text, "source": f"wavs/{id}.wav"} for id, text in TEXTS.items()
    )
    write(corpus / "all.jsonl", "\n".join(map(json.dumps, rows)))
    assert transcripts(corpus, max_skipped=0) == list(TEXTS.values())


def test_a_speakers_number_is_not_the_audio_of_a_row_whose_file_is_missing(tmp_path):
    for number in (1, 2):
        write_audio(tmp_path / f"c/wavs/{number}.wav")
    write(tmp_path / "c/list.txt", "zero/a.wav|1|The ferry left.\nzero/b.wav|2|Come in.\n")
    assert "no audio file for 'zero/a.wav'" in refusal(tmp_path / "c")


def test_a_copy_of_a_list_among_its_audio_needs_a_choice(tmp_path):
    for folder in ("", "wavs/"):
        write(
            write_clips(tmp_path / "c") / f"{folder}metadata.csv", "".join(f"{id}|{own}\n" for id, own in TEXTS.items())
        )
    assert "list the same audio" in refusal(tmp_path / "c")
