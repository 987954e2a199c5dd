# VoxPopuli's transcribed clips, as its get_asr_data writes them.
audio: "**/{id}.*"
lists:
  - files: "{language}/asr_{_part:train|dev|test}.tsv"
    separator: tab
    quoting: none
    fields: {id: id, raw_text: raw_text, text: normalized_text, speaker: speaker_id, split: split, gender: [gender, null]}
    parts: {language: ["{language}_accented", "{language}"]}
---
# VoxPopuli's whole sessions, cut at the times in asr_LANGUAGE.tsv.gz.
audio: "**/{session}_original.*"
lists:
  - files: "asr_{language}.tsv"
    separator: "|"
    fields:
      _row: id_
      session: session_id
      speaker: speaker_id
      raw_text: original_text
      text: normed_text
      start: start_time
      end: end_time
      split: split
      gender: [gender, null]
    where: 'split in ["train", "dev", "test"]'
set: {id: "{session}-{_row}"}
