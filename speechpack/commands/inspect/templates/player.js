/** Plays a row from its source file, or from the clip that the page holds. */
class Player {
  constructor(links, clips) {
    Object.assign(this, { links, clips, audio: byId("player"), note: byId("sound-note") });
    this.audio.addEventListener("error", () => this.tryNext());
    // The browser's own events come too seldom to end a segment in time.
    setInterval(() => {
      if (this.sound?.end != null && !this.audio.paused && this.audio.currentTime >= this.sound.end) this.rewind();
    }, 15);
  }

  load(row) {
    const [url, start, end] = this.links[row] ?? [];
    const linked = url ? [{ url: `${url}#t=${start}`, start, end }] : [];
    const held = this.clips[row] ? [{ url: this.clips[row], start: 0, end: null }] : [];
    this.choices = end != null ? [...held, ...linked] : [...linked, ...held];  // seeking in a long file is not exact
    this.whyNone = url
      ? `Its file cannot be played (${url}); move the page only together with the corpus.`
      : "This page has no sound for this row; make it with --audio-root, or of fewer rows with --where.";
    this.isWanted = false;
    this.tryNext();
  }

  tryNext() {
    this.sound = this.choices.shift();
    this.note.textContent = this.sound ? this.note.dataset.usual : this.whyNone;
    if (this.sound) this.audio.src = this.sound.url;
    else this.audio.removeAttribute("src");
    this.audio.load();
    if (this.isWanted) this.play();
  }

  play() {
    this.isWanted = true;
    if (this.sound) this.audio.play().catch(() => {});  // going on to another row aborts it
  }

  rewind() {
    this.audio.pause();
    this.audio.currentTime = this.sound.start;
  }

  toggle() {
    if (this.audio.paused || !this.sound) this.play();
    else this.rewind();
  }
}
