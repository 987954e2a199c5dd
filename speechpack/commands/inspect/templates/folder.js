const CODEC_PADDING_S = 0.05;

/** The corpus's files, once the reviewer has opened their folder. It gives only sound that is exactly a clip's. */
class Folder {
  constructor({ files, stretches }) {
    Object.assign(this, { files, stretches, isOpen: false, opened: new Map(), refusals: new Map(), inexact: new Set() });
  }

  /** What is added stays, since a mix has several folders. */
  add(files) {
    for (const file of files) {
      const key = `${file.size} ${file.name.normalize()}`;
      if (!this.opened.has(key)) this.opened.set(key, []);
      this.opened.get(key).push(file);
    }
    this.isOpen = true;
    this.refusals.clear();
  }

  candidates(number) {
    const [name, size] = this.files[number];
    return this.opened.get(`${size} ${name}`) ?? [];
  }

  /** What the table says of a row's sound. */
  describe(row) {
    const [number] = this.stretches[row] ?? [];
    if (number === undefined || this.refusals.has(number) || this.inexact.has(row)) return "none";
    if (!this.isOpen) return "needs folder";
    return this.candidates(number).length ? "in folder" : "none";
  }

  /** A row's clip as a WAV file. Throws an error that says why there is none. */
  async clip(row) {
    if (!this.stretches[row]) throw new Error("This page has no sound for this row.");
    if (!this.isOpen) throw new Error("This page does not hold this clip. Open the corpus's folder to hear it.");
    const [number, start, stop, channel] = this.stretches[row];
    if (!this.refusals.has(number) && this.last?.number !== number) {
      this.last = null;  // a long recording takes much memory
      await this.decode(number).catch(error => this.refusals.set(number, error.message));
    }
    if (this.refusals.has(number)) throw new Error(`No sound: ${this.files[number][0]} ${this.refusals.get(number)}.`);
    const [{ sound }, [name, , , rate, frames]] = [this.last, this.files[number]];
    // A decoder that gives another length has kept or dropped other samples than ours did, so its times are not ours.
    const isWhole = start === 0 && stop === frames;
    if (Math.abs(sound.length - frames) > (isWhole ? CODEC_PADDING_S * rate : 0)) {
      this.inexact.add(row);
      throw new Error(`No sound: this browser cannot cut ${name} exactly.`);
    }
    const channels = channel === null ? Array.from({ length: sound.numberOfChannels }, (_, own) => own) : [channel];
    return wavOf(channels.map(own => sound.getChannelData(own).subarray(start, isWhole ? undefined : stop)), rate);
  }

  async decode(number) {
    const [, , digest, rate] = this.files[number];
    for (const file of this.candidates(number)) {
      const bytes = await file.arrayBuffer();
      if (xxh3(bytes) !== digest) continue;
      const sound = await new OfflineAudioContext(1, 1, rate).decodeAudioData(bytes).catch(() => null);
      if (!sound) throw new Error("cannot be decoded by this browser");
      this.last = { number, sound };
      return;
    }
    throw new Error("is not in the opened folder as it was packed");
  }
}

/** The mean of some channels, as floats. */
function wavOf(channels, rate) {
  const samples = new Float32Array(channels[0].length);
  for (const channel of channels) channel.forEach((value, n) => { samples[n] += value / channels.length; });
  const size = samples.byteLength;
  const [words, halves] = [(...values) => Uint32Array.from(values), (...values) => Uint16Array.from(values)];
  const format = [words(16), halves(3, 1), words(rate, 4 * rate), halves(4, 32)];
  return new Blob(["RIFF", words(36 + size), "WAVEfmt ", ...format, "data", words(size), samples], { type: "audio/wav" });
}
