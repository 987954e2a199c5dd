"""WAV files, with a filelist as Tacotron and VITS read it."""

from speechpack.api.sound import SoundDecoder, wav_bytes
from speechpack.commands.export.formats.folder import ExportFolder
from speechpack.commands.export.formats.speech import write_wavs
from speechpack.core.errors import SpeechpackError
from speechpack.core.options import option


def write(target: ExportFolder) -> None:
    if target.sound.has_root and not target.is_chosen and not target.bundle.own_waveform:
        write_wavs(target)
        target.files["audio"] = "wavs"
    else:
        _write_stream(target)
    speakers = target.speaker_keys()
    columns = [[f"wavs/{key}.wav" for key in target.keys]]
    if any(speakers):
        columns.append(speakers)
    columns.append(list(map(target.pipe_free_text, range(len(target.keys)))))
    target.write_lines("filelist.txt", map("|".join, zip(*columns, strict=True)))


def _write_stream(target: ExportFolder) -> None:
    bundle, decoder = target.bundle, SoundDecoder(target.bundle)
    sounds = [name for name in target.streams if bundle.streams[name].sound]
    if not sounds and not target.is_chosen:
        raise SpeechpackError(
            f"{bundle.name} stores no waveform; {option('audio_root')} gives the sound of its sources, "
            f"and --stream {bundle.main_stream} rebuilds rough audio by Griffin-Lim"
        )
    name = (sounds or target.streams)[0]
    (target.folder / "wavs").mkdir()
    target.files[name] = "wavs"
    for index, key in enumerate(target.keys):
        samples, rate = decoder.sound(name, target.read(name, index))
        as_floats = bundle.streams[name].kind == "waveform" and bundle.streams[name].full_scale == 1
        (target.folder / "wavs" / f"{key}.wav").write_bytes(wav_bytes(samples, rate, as_floats=as_floats))
