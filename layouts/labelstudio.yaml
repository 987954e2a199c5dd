# Label Studio's JSON export, of whole clips or of regions.
lists:
  - files: "*.json"
    rows: annotations.result
    fields:
      file: [data.audio, data.audio_url, data.url]
      text: value.text
      start: [value.start, null]
      end: [value.end, null]
      _type: type
      _cancelled: [was_cancelled, null]
    where: '_type == "textarea" and _cancelled != true'
    parts: {file: ["{_}?d={file}", "{file}"]}
---
# Label Studio's JSON export beside the original files, whose names lack the prefix of an upload.
lists:
  - files: "*.json"
    rows: annotations.result
    fields:
      file: [data.audio, data.audio_url, data.url]
      text: value.text
      start: [value.start, null]
      end: [value.end, null]
      _type: type
      _cancelled: [was_cancelled, null]
    where: '_type == "textarea" and _cancelled != true'
    parts: {file: "{_}upload/{_}/{_}-{file}"}
