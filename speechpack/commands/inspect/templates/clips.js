/** The page's clips by row, each with what the bundle has recorded about it. `clips.py` explains marks and twins. */
class Clips {
  constructor(data) {
    const twins = new Map(data.twins);
    this.idsCanMove = data.idsCanMove;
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
    const withId = twins.find(clip => clip.id === id);
    if (!this.idsCanMove) return withId ?? (count === 1 && countNow === 1 ? twins[0] : undefined);
    if (countNow === count) return twins.find(clip => clip.twin[0] === rank);
    if (countNow < count) return undefined;  // it may be the one that is gone
    const withText = twins.filter(clip => this.trace(clip).text === text);
    return withText.length === 1 && twins.length === countNow ? withText[0] : withText.find(clip => clip === withId);
  }

  /** The clip that a row of a corrections file means. */
  named({ id, sound }) {
    const mark = sound.toLowerCase().match(/^xxh3:(\w{0,16})/)?.[1];
    if (mark === undefined) return this.byId.get(id);
    const twins = this.byMark.get(mark) ?? [];
    return twins.find(clip => clip.id === id || clip.twin[1] === 1);
  }
}
