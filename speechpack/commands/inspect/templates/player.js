/** Plays a row: the clip that the page holds, or else the one that is cut from the corpus's folder. */
class Player {
  constructor(held, folder, onRefusal) {
    Object.assign(this, { held, folder, onRefusal, audio: byId("player"), note: byId("sound-note") });
    this.queue = Promise.resolve();
    this.audio.addEventListener("error", () => { this.note.textContent = "No sound: this browser cannot play it."; });
    byId("speed").addEventListener("change", ({ target }) => {
      this.audio.playbackRate = this.audio.defaultPlaybackRate = Number(target.value);
    });
    // The browser's own controls would keep the keys to themselves. Their menu needs the focus, so the page has none.
    this.audio.addEventListener("focus", () => setTimeout(() => this.audio.blur()));
  }

  /** The source is better than a rebuilt sound, if it can be had. */
  isFromFolder(row) {
    const [kind] = this.held[row] ?? [];
    return !kind || (kind === "rebuilt" && this.folder.describe(row) === "in folder");
  }

  /** What the table says of a row's sound. */
  describe(row) {
    if (this.isFromFolder(row)) return this.folder.describe(row);
    return this.held[row][0] === "rebuilt" ? "rebuilt" : "in page";
  }

  load(row) {
    const request = this.request = { isWanted: false };
    if (row === undefined) return this.show(null, "");
    if (!this.isFromFolder(row)) return this.showHeld(row);
    this.show(null, "Reading its file…");
    this.queue = this.queue.then(async () => {  // one file at a time, and none for a row that was only passed
      if (request !== this.request) return;
      const clip = await this.folder.clip(row).catch(error => error);
      if (request !== this.request) return;
      if (clip instanceof Blob) return this.show(URL.createObjectURL(clip), this.note.dataset.source);
      if (this.held[row]) this.showHeld(row);
      else this.show(null, clip.message);
      if (this.folder.isOpen) this.onRefusal();
    });
  }

  showHeld(row) {
    const [kind, url] = this.held[row];
    this.show(url, this.note.dataset[kind]);
  }

  show(url, note) {
    if (this.audio.src.startsWith("blob:")) URL.revokeObjectURL(this.audio.src);
    if (url) this.audio.src = url;
    else this.audio.removeAttribute("src");
    this.audio.load();
    this.note.textContent = note;
    if (this.request.isWanted) this.play();
  }

  play() {
    this.request.isWanted = true;
    if (this.audio.src) this.audio.play().catch(() => {});  // going on to another row aborts it
  }

  toggle() {
    if (this.audio.paused) return this.play();
    this.audio.pause();
    this.audio.currentTime = 0;
  }
}
