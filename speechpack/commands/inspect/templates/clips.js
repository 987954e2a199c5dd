/** The page's clips by row, each with what the bundle has recorded about it. `clips.py` explains marks and twins. */
class Clips {
  constructor(data) {
    const twins = new Map(data.twins);
    this.wordsOfTwin = new Map(data.words);
    this.recorded = new Map(data.decisions.map(decision => [decision.id, decision]));
    this.all = data.ids.map((id, row) => (
      { row, id, mark: data.marks[row], text: data.transcripts[row], twin: twins.get(row) ?? [0, 1] }
    ));
    this.byId = new Map(this.all.map(clip => [clip.id, clip]));
    this.byMark = new Map();
    for (const clip of this.all) {
      if (!this.byMark.has(clip.mark)) this.byMark.set(clip.mark, []);
      this.byMark.get(clip.mark).push(clip);
    }
  }

  /** Its text in the corpus. It is empty if a correction has replaced it, and the bundle no longer knows it. */
  listedText(clip) {
    const recorded = this.recorded.get(clip.id);
    return recorded?.text ? recorded.listed : clip.text;
  }

  /** What lets a later page find the clip. */
  trace(clip) {
    return { id: clip.id, mark: clip.mark, twin: clip.twin, text: this.listedText(clip).slice(0, 40) };
  }

  /** The clip that has left a trace. Its sound must be the same, and among twins there must be no doubt. */
  find({ id, mark, twin: [rank, count], text }) {
    const twins = this.byMark.get(mark) ?? [];
    const countNow = twins[0]?.twin[1];
    const withText = twins.filter(clip => this.trace(clip).text === text);
    const isOnlyOne = withText.length === 1 && twins.length === countNow;
    if (isOnlyOne && countNow >= count) return withText[0];  // of fewer twins, it may be the one that is gone
    if (countNow === count) return twins.find(clip => clip.twin[0] === rank);
    return withText.find(clip => clip.id === id);
  }

  /** For the column `sound` of a corrections file. */
  soundOf(id, mark) {
    const words = this.wordsOfTwin.get(id);
    return mark.startsWith("~") ? "" : `xxh3:${mark}${words ? `-${words}` : ""}`;
  }

  /** The clip that a row of a corrections file means. */
  named({ id, sound }) {
    const [, mark, words] = sound.toLowerCase().match(/^xxh3:(\w{0,16})\w*(?:-(\w+))?/) ?? [];
    if (mark === undefined) return this.byId.get(id);
    const twins = this.byMark.get(mark) ?? [];
    const withWords = twins.filter(clip => words && this.wordsOfTwin.get(clip.id) === words);
    if (withWords.length === 1) return withWords[0];
    return (withWords.length ? withWords : twins).find(clip => clip.id === id || (!words && clip.twin[1] === 1));
  }
}
