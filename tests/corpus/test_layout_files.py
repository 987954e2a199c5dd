"""A corpus is read as its owner states it: in a layout file, or as rows from a program."""

import json
import re
import shlex
import shutil

import layout_fixtures
import numpy as np
import openpyxl
import pytest
from containers import archived
from helpers import reasons, run, run_json, speech, write, write_audio
from hypothesis import given
from hypothesis import strategies as st
from layout_fixtures import textgrid, vivos
from readings import pack, refusal

import speechpack
from speechpack.corpus.files import ListOptions
from speechpack.corpus.layouts import detect
from speechpack.corpus.roots import open_corpus
from speechpack.layout.patterns import Pattern
from speechpack.storage.archives import Archives

CLIPS = {"x_ann_1": "Good morning.", "x_ann_2": "It is late, I think.", "y_bob_1": "Come in."}
EXPECTED = [(text, id.split("_")[1]) for id, text in CLIPS.items()]
AUDIO = 'audio: "sound/{id}.wav"\n'
SPEAKERS = 'parts: {id: "{_}_{speaker}_{_}"}\n'


@pytest.fixture
def corpus(tmp_path):
    for number, id in enumerate(CLIPS):
        write_audio(tmp_path / f"c/sound/{id}.wav", speech(0.5 + number / 10, number))
    return tmp_path / "c"


def lines(template):
    return "".join(template.format(id=id, text=text) + "\n" for id, text in CLIPS.items())


def read(corpus, layout, **options):
    write(corpus / "layout.yaml", layout)
    return [(own.transcript, own.speaker) for own in pack(corpus, **options)[1]]


def entry(files, *keys):
    return f'lists:\n  - files: "{files}"\n' + "".join(f"    {key}\n" for key in keys)


FORMS = {
    "a.txt": (lines("<{id}>  {text}"), 'line: "<{id}> {text}"'),
    "b.txt": ("% made in May\n" + lines("{id}={text}"), 'line: "{id}={text}"\n    skip: "%{_}"'),
    "a.csv": ("Takes\nSaid;Clip\n" + lines("{text};{id}.wav"), "fields: {id: clip, text: Said}"),
    "b.csv": ("name,sentence\n" + lines('{id},"{text}"'), "format: table"),
    "c.csv": (lines("{id},{text}"), "fields: {id: 1, text: 2}"),
    "a.tsv": (lines("7\t{id}\t{text}\tloud"), "fields: {id: 2, text: 3}"),
    "a.json": (json.dumps({"takes": CLIPS}), 'rows: "takes.*"\n    fields: {id: key, text: value}'),
    "b.json": (
        json.dumps([{"clip": id, "all": [{"said": {"words": text.split()}}]} for id, text in CLIPS.items()]),
        "rows: all\n    fields: {id: clip, text: said.words}",
    ),
    "a.jsonl": (lines('{{"a": ["{id}", "{text}"]}}'), "fields: {id: a.0, text: a.1}"),
    "c.txt": (lines("{id} {text}").encode("utf-16-le"), 'line: "{id} {text}"\n    encoding: utf-16-le'),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same(corpus, name):
    content, keys = FORMS[name]
    write(corpus / name, content)
    write(corpus / "metadata.csv", lines("{id}|Words of a list that is not named."))
    assert read(corpus, AUDIO + SPEAKERS + entry(name, keys), max_skipped=0) == EXPECTED


def test_a_workbook_and_files_of_text(corpus):
    book = openpyxl.Workbook()
    for id, text in [("Clip", "Said"), *CLIPS.items()]:
        book.active.append([id, text])
        write(corpus / f"words/{id}.said", f"{text}\nIts translation.\n")
    book.save(corpus / "a.xlsx")
    (corpus / "words/Clip.said").unlink()
    assert read(corpus, AUDIO + SPEAKERS + entry("a.xlsx", "fields: {id: Clip, text: Said}")) == EXPECTED
    assert read(corpus, AUDIO + SPEAKERS + entry("words/{id}.said", "first_line: true")) == EXPECTED


def test_tables_are_joined_on_the_fields_that_they_share(tmp_path):
    for number, path in enumerate(["ann/1", "ann/2", "bob/1", "bob/9"]):
        write_audio(tmp_path / f"c/{path}.wav", speech(0.5, number))
    write(tmp_path / "c/script.txt", "1 One.\n2 Two.\n3 Three.\nodd\n")
    write(tmp_path / "c/people.csv", "Name,Sex\nann,f\n")
    write(tmp_path / "c/sets/test.txt", "2\n")
    layout = 'audio: "{speaker}/{id}.wav"\n' + entry("script.txt", 'line: "{id} {text}"')
    layout += (
        '  - {files: people.csv, fields: {speaker: Name, gender: Sex}}\n  - {files: "sets/{split}.txt", line: "{id}"}\n'
    )
    write(tmp_path / "c/layout.yaml", layout)
    report, utterances = pack(tmp_path / "c", max_skipped=2)
    assert [(own.id, own.transcript, own.split, own.extra) for own in utterances] == [
        ("ann/1", "One.", None, {"gender": "f"}),
        ("ann/2", "Two.", "test", {"gender": "f"}),
        ("bob/1", "One.", None, {}),
    ]
    assert reasons(report) == {"3": "missing_audio", "script.txt:4": "malformed_line"}
    assert report["unlisted"] == ["bob/9.wav"] and report["reading"]["speakers"] == "the path {speaker}/{id}.wav"


@pytest.mark.parametrize(("unit", "times"), [("s", "0.25 0.5"), ("ms", "250 500"), ("samples", "4000 8000")])
def test_stated_times_cut(corpus, unit, times):
    write(corpus / "x_ann_1.seg", f"{times} A part.\n")
    write(corpus / "layout.yaml", f"{AUDIO}unit: {unit}\n" + entry("{id}.seg", 'line: "{start} {end} {text}"'))
    (utterance,) = pack(corpus)[1]
    assert utterance.id == "sound/x_ann_1_00000250"
    np.testing.assert_array_equal(utterance["audio"][:, 0], speech(0.5)[4000:8000])


def test_one_tier_can_be_chosen(corpus):
    write(corpus / "x_ann_1.TextGrid", textgrid({"gloss": [(0, 0.5, "no")], "said by ann": [(0, 0.25, "yes")]}, 0.5))
    keys = "format: tiers", "where: 'tier != \"gloss\"'", 'parts: {tier: ["said by {speaker}", "{_}"]}'
    assert read(corpus, AUDIO + entry("{id}.TextGrid", *keys)) == [("yes", "ann")]


def test_what_is_stated_is_not_second_guessed(corpus):
    write(corpus / "a.txt", "x_ann_1 angry 0.50 1.25 is said\nx_ann_2 happy a7.wav\n")
    layout = AUDIO + entry("a.txt", 'line: "{id} {speaker} {text}"')
    assert read(corpus, layout) == [("0.50 1.25 is said", "angry"), ("a7.wav", "happy")]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("audio: {id}.wav", "layout.yaml:1: this is not YAML"),
        (AUDIO + "list: []", "layout.yaml:2: the key 'list' is unknown here; did you mean 'lists'?"),
        ('audio: "../{id}.wav"', "layout.yaml:1: '../{id}.wav': a path starts at the corpus's top"),
        ('audio: "{id.__class__}.wav"', "is no field"),
        ('audio: "{a}{b}{c}{d}{e}/{a}{b}{c}{d}{e}"', "too long to match"),
        ('audio: "sounds/{id}.wav"', "fits 'sounds/{id}.wav'; the nearest is 'sound/"),
        (AUDIO + entry("b.csv"), "layout.yaml:3: no file of"),
        (
            AUDIO + entry("a.csv", "fields: {id: clip, text: sayd}"),
            "layout.yaml:4: a.csv has no column 'sayd'; did you",
        ),
        (AUDIO + entry("a.csv", 'line: "{id}|{text}"'), "layout.yaml:4: no row fits, such as a.csv:1: 'clip,said'"),
        (AUDIO + entry("a.csv", "fields: {name: clip, text: said}"), "share no field: one side has name='x_ann_1'"),
        (AUDIO + entry("a.csv", "fields: {id: said, text: clip}"), "no row of the first list has audio: one side has"),
        (AUDIO + entry("a.json", "rows: take", "fields: {id: a}"), "layout.yaml:4: a.json has no rows at 'take'; did"),
        (AUDIO + entry("a.json", "rows: takes", "fields: {id: clip, text: sad}"), "has 'sad'; did you mean 'said'?"),
        (AUDIO + entry("a.csv", "fields: {id: clip}", "skip: a"), "has no use for"),
        (
            AUDIO + entry("a.csv", "fields: {id: clip}") + "  - {files: a.csv, fields: {id: clip}}",
            "no field that is new",
        ),
        (AUDIO + 'set: {speaker: "{idd}"}', "layout.yaml:2: there is no field 'idd'; did you mean 'id'?"),
    ],
)
def test_a_mistake_is_named_with_its_line(corpus, layout, message):
    write(corpus / "a.csv", "clip,said\n" + lines('{id},"{text}"'))
    write(corpus / "a.json", json.dumps({"takes": [{"clip": id, "said": text} for id, text in CLIPS.items()]}))
    write(corpus / "layout.yaml", layout)
    assert message in refusal(corpus)


@given(st.lists(st.sampled_from(["{}", "_", "a", "/", "*"]), min_size=1, max_size=7), st.text("a_/", max_size=9))
def test_a_pattern_matches_as_a_search_of_all_ways_would(tokens, path):
    text, plain = "p", "p"
    for number, token in enumerate(tokens):
        text += f"{{f{number}}}" if token == "{}" else token if token != "*" or text[-1] != "*" else ""
        plain += f"(?P<f{number}>[^/]+?)" if token == "{}" else "[^/]*?" if token == "*" else token
    expected = re.fullmatch(plain, f"p{path}")
    assert Pattern(text, is_path=True).match(f"p{path}") == (expected and expected.groupdict())


def test_many_fields_do_not_multiply_the_time():
    assert Pattern(" ".join(f"{{f{n}}}" for n in range(40)) + "!", is_path=False).match("a " * 50_000) is None


def test_the_bundle_remembers_its_layout_file(corpus, tmp_path):
    listed = write(corpus / "a.txt", lines("{id}={text}"))
    layout = write(tmp_path / "mine.yaml", AUDIO + SPEAKERS + entry("a.txt", 'line: "{id}={text}"'))
    bundle = tmp_path / "b.h5"
    speechpack.prepare(corpus, bundle, recipe="waveform", layout=layout)
    assert "--layout mine.yaml" in speechpack.inspect(bundle)["made_with"] and speechpack.update(bundle)["unchanged"]
    with pytest.raises(speechpack.UsageError, match=r"made with .*mine\.yaml"):
        speechpack.prepare(corpus, bundle, recipe="waveform")
    layout.unlink()
    write(listed, lines("{id}={text}").replace("Come", "Go"))
    assert speechpack.update(bundle)["reused"] == 3
    assert [(own.transcript, own.speaker) for own in speechpack.open(bundle)][2] == ("Go in.", "bob")


def test_a_layout_file_inside_an_archive_and_for_segment(corpus, tmp_path):
    write(corpus / "a.txt", lines("{id}={text}"))
    write(corpus / "layout.yaml", AUDIO + SPEAKERS + entry("a.txt", 'line: "{id}={text}"'))
    assert [(own.transcript, own.speaker) for own in pack(archived(corpus, tmp_path / "c.tar.gz"))[1]] == EXPECTED
    write_audio(corpus / "sound/y_bob_1.wav", speech(6))
    layout = write(tmp_path / "mine.yaml", 'audio: "sound/y_{speaker}_{_}.wav"')
    speechpack.segment(corpus, tmp_path / "cuts.tsv", layout=layout, vad="energy", min_duration=0.1)
    assert {own.speaker for own in pack(tmp_path / "cuts.tsv", forget=True)[1]} == {"bob"}


def test_a_printed_layout_reads_its_corpus(tmp_path):
    expected = vivos(tmp_path / "c")
    assert {"vivos", "kaldi"} <= {own["name"] for own in run_json("layouts")["layouts"]}
    assert read(tmp_path / "c", run("layouts", "vivos").stdout) == [row[:2] for _, row in sorted(expected.items())]


def test_rows_from_a_program(corpus, tmp_path):
    def rows():
        return ({"file": f"sound/{id}.wav", "text": text, "speaker": np.int64(7)} for id, text in CLIPS.items())

    bundle = tmp_path / "b.h5"
    speechpack.prepare(rows(), bundle, recipe="waveform", audio_root=corpus, exclude=["sound/x_ann_2"])
    more = [{"file": corpus / "sound/y_bob_1.wav", "text": "A part.", "start": 0.25, "end": 0.5}, {"file": "no.wav"}]
    report = speechpack.prepare([*rows(), *more], bundle, recipe="waveform", audio_root=corpus)
    assert (report["reused"], reasons(report)) == (2, {"sound/x_ann_2": "excluded", "no": "missing_audio"})
    assert [(own.speaker, own.duration) for own in speechpack.open(bundle)] == [("7", 0.5), ("7", 0.7), (None, 0.25)]
    with pytest.raises(speechpack.SpeechpackError, match="run that program again"):
        speechpack.update(bundle)
    with pytest.raises(speechpack.UsageError, match="row 1 has no key 'file'"):
        speechpack.prepare([{"path": "a.wav"}], tmp_path / "other.h5")


def test_rows_need_no_audio_root(corpus, tmp_path):
    speechpack.prepare([{"file": corpus / "sound/x_ann_1.wav", "text": "Hi."}], tmp_path / "b.h5", recipe="whisper-80")
    assert speechpack.open(tmp_path / "b.h5")["x_ann_1"].audio().shape[0] >= 8000


UNEXPLAINED = {
    "deep.json": json.dumps({id[0] + id[-1]: {id: {"room": "a b", "text": text}} for id, text in CLIPS.items()}),
    "index.xml": lines("<take src='{id}.wav'>{text}"),
    "index.json": json.dumps([{"wav": f"sound/{id}.wav", "best": {"transcript": text}} for id, text in CLIPS.items()]),
}


@pytest.mark.parametrize("name", [*UNEXPLAINED, "said"])
def test_a_refusal_prints_a_draft_that_reads_the_corpus(corpus, tmp_path, name):
    files = {name: UNEXPLAINED[name]} if name in UNEXPLAINED else {f"said/{id}.words": own for id, own in CLIPS.items()}
    for path, content in files.items():
        write(corpus / path, content)
    said = run("prepare", corpus, "-o", tmp_path / "b.h5", "-r", "waveform", code=1).stderr
    assert "sound/{id}.wav (3 audio)" in said and "try:" not in said
    assert [text for text, _ in read(corpus, said.partition("layout-files.md.")[2])] == list(CLIPS.values())


def test_every_remedy_that_is_printed_works(corpus, tmp_path):
    write(corpus / "metadata.csv", lines("{id}|{text}|Ganz andere Worte als {id}.|0.25"))
    said = run("prepare", corpus, "-o", tmp_path / "b.h5", "--force", code=1).stderr
    commands = [shlex.split(line)[2:] for line in said.splitlines() if line.startswith("try: ")]
    assert commands and all(run(*command).return_value == 0 for command in commands)


def test_a_dry_run_shows_the_reading_and_the_first_rows(corpus, tmp_path):
    write(corpus / "list.tsv", "id\ttext\n" + lines("{id}\t{text}"))
    said = run("prepare", corpus, "-o", tmp_path / "b.h5", "-n").stdout
    assert "Text: `text` of list.tsv. Speakers: none. Splits: none. Times: none." in said
    assert "y_bob_1 (sound/y_bob_1.wav): Come in." in said


@pytest.mark.parametrize("option", [{"text_column": 2}, {"separator": ";"}, {"subtitles": "srt"}, {"time_unit": "ms"}])
def test_an_option_that_the_layout_does_not_use_is_an_error(corpus, option):
    write(corpus / "wav.scp", lines("{id} sound/{id}.wav"))
    write(corpus / "text", lines("{id} {text}"))
    assert "has no effect" in refusal(corpus, **option)


@pytest.mark.parametrize("text", ["Well [00:12] then we left.", "Ann: Yes. Bob: No. Ann: So."])
def test_times_or_names_anywhere_in_a_text_leave_it_out(corpus, text):
    for id, own in (CLIPS | {"y_bob_1": text}).items():
        write(corpus / f"sound/{id}.txt", own)
    assert reasons(pack(corpus)[0]) == {"sound/y_bob_1": "timed_transcript"}


def test_a_subset_of_a_built_in_layout_keeps_its_split(tmp_path):
    vivos(tmp_path / "c")
    shutil.rmtree(tmp_path / "c/train")
    assert [(own.split, own.extra) for own in pack(tmp_path / "c/test")[1]] == [("test", {"gender": "f"})]


def test_a_row_without_audio_spoils_no_other_and_a_later_list_may_not_contradict_itself(corpus):
    write(corpus / "a.txt", lines("{id} {text}") + "gone No audio.\n")
    write(corpus / "b.txt", "x_ann_1 loud\nx_ann_1 soft\ny_bob_1 soft\n")
    layout = 'audio: "{place:sound|tape}/{id}.wav"\nset: {speaker: "{place}"}\n' + entry("a.txt", 'line: "{id} {text}"')
    assert read(corpus, layout + '  - {files: b.txt, line: "{id} {level}"}') == [
        (own, "sound") for own in list(CLIPS.values())[1:]
    ]
    report = pack(corpus)[0]
    assert reasons(report) == {"gone": "missing_audio", "x_ann_1": "duplicate_id"}
    assert "/gone.wav" in str(report["skipped"]) and "1 utterances have no row in b.txt" in str(report["notes"])


def test_a_segment_without_text_does_not_get_its_recordings(corpus):
    turns = [{"from": 0, "to": 0.25}, {"from": 0.25, "to": 0.5, "text": "Day."}]
    write(corpus / "x_ann_1.json", json.dumps({"text": "Good day.", "turns": turns}))
    assert read(corpus, AUDIO + entry("{id}.json", "rows: turns", "fields: {start: from, end: to, text: text}")) == [
        ("Day.", None)
    ]


def test_a_number_joins_without_its_leading_zeros(tmp_path):
    for name in ("ann007", "ann100"):
        write_audio(tmp_path / f"c/{name}.wav")
    write(tmp_path / "c/a.txt", "7. Seven.\n100. A hundred.\n")
    layout = 'audio: "{speaker}{n:d}.wav"\n' + entry("a.txt", 'line: "{n:d}. {text}"')
    assert read(tmp_path / "c", layout) == [("Seven.", "ann"), ("A hundred.", "ann")]


def test_the_first_form_that_fits_is_read(corpus):
    write(corpus / "b.txt", lines("{id}={text}"))
    forms = (AUDIO + entry(name, f'line: "{{id}}{sign}{{text}}"') for name, sign in (("a.txt", " "), ("b.txt", "=")))
    assert [text for text, _ in read(corpus, "---\n".join(forms))] == list(CLIPS.values())


def test_each_of_several_named_lists_must_exist(corpus):
    write(corpus / "train.txt", lines("{id} {text}"))
    write(corpus / "test.txt", "")
    write(corpus / "layout.yaml", AUDIO + 'lists:\n  - {files: [train.txt, tset.txt], line: "{id} {text}"}')
    assert re.search("layout.yaml:3: no file .* 'tset.txt'; the nearest is 'test.txt'", refusal(corpus))


def test_one_object_that_names_no_clip_gives_none_its_text(corpus):
    write(corpus / "a.json", json.dumps({"studio": CLIPS}))
    write(corpus / "layout.yaml", AUDIO + entry("a.json", "fields: {text: studio.x_ann_1}"))
    assert "share no field" in refusal(corpus)


def test_rows_with_other_names_for_roles(corpus, tmp_path):
    row = {"file": corpus / "sound/x_ann_1.wav", "text": "Hi.", "speaker_id": 7}
    report = speechpack.prepare([row], tmp_path / "b.h5", recipe="waveform")
    assert "`speaker_id` is only a column" in str(report["notes"])
    with pytest.raises(speechpack.UsageError, match="row 1 has the key 'start_time'; call it 'start'"):
        speechpack.prepare([row | {"start_time": 0.1, "end_time": 0.3}], tmp_path / "other.h5")


def test_label_studios_short_export_of_regions_is_refused(corpus):
    task = {
        "audio": "sound/x_ann_1.wav",
        "label": [{"start": 0.1, "end": 0.3}],
        "transcription": "Hi there",
        "annotation_id": 1,
    }
    write(corpus / "min.json", json.dumps([task]))
    assert "JSON-MIN" in refusal(corpus)
    write(corpus / "min.json", json.dumps([task | {"audio": "/data/upload/1/77ee07a-x_ann_1.wav"}]))
    assert "min.json may hold them" in refusal(corpus)


@pytest.mark.parametrize("name", ["commonvoice", "fleurs", "stm", "webdataset", "nemotarred", "timed", "filelist"])
def test_detection_leaves_no_trace(tmp_path, name):
    getattr(layout_fixtures, name)(tmp_path)
    corpus = open_corpus(tmp_path, None, ListOptions(), Archives())
    assert detect(corpus, None) == detect(corpus, None)
    assert not (corpus.notes or corpus.explained or corpus.used_options or corpus.origins or corpus.listed)


def test_each_later_list_gives_some_clips_their_text(corpus):
    write(corpus / "a.csv", "who,first,second\nann,Good morning.,It is late.\nbob,Come in.,\n")
    items = (
        f"  - {{files: a.csv, fields: {{speaker: who, text: {own}}}, set: {{n: {n}}}}}\n"
        for n, own in ((1, "first"), (2, "second"))
    )
    path = "sound/{_}_{speaker}_{n}.wav"
    layout = f'audio: "{path}"\n' + entry(path, "format: path") + "".join(items)
    assert read(corpus, layout) == [("Good morning.", "ann"), ("It is late.", "ann"), ("Come in.", "bob")]


def test_a_draft_names_the_other_files_that_fit(corpus):
    for id, text in CLIPS.items():
        write(corpus / f"said/{id}.mb", text), write(corpus / f"said/{id}.fr", "Bonjour à tous.")
    assert "and not said/{id}.mb" in refusal(corpus)


@pytest.mark.parametrize("folder", ["wav16", "audio_22050", "flac"])
def test_a_folder_that_is_named_for_its_format_is_no_speaker(tmp_path, folder):
    write_audio(tmp_path / f"c/{folder}/a7.wav"), write(tmp_path / f"c/{folder}/a7.txt", "Come in.")
    assert pack(tmp_path / "c")[1][0].speaker is None
