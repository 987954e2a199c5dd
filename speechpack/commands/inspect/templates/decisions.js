const MAX_UNDO = 500;

/**
 * The reviewer's decisions, which lie over those that the bundle has recorded.
 *
 * The browser keeps an entry for each clip that was decided on:
 *   trace, contents  which clip it is, and the state of the corpus in which it was last found
 *   base             the stamp of the bundle's decision that it overrules
 *   choice           the action, and the text if it is to replace the bundle's; or null
 *   sent             the choices that were downloaded, any of which the bundle may have got
 */
class Decisions {
  constructor(clips, contents, memory, onChange) {
    Object.assign(this, { clips, contents, memory, onChange });
    this.load();
    for (const entry of this.state.entries) {
      const clip = clips.byId.get(this.idOf(entry));
      if (clip) Object.assign(entry, { trace: clips.trace(clip), contents });
    }
    this.isStored = memory.set("decisions", this.state);
    window.addEventListener("storage", ({ key }) => {  // from another tab
      if (key !== memory.key("decisions") || !this.isStored) return;
      this.load();
      onChange();
    });
  }

  load() {
    this.use(this.memory.get("decisions") ?? { entries: [], history: [] });
  }

  use(state) {
    this.state = state;
    this.numberOf = new Map();
    this.state.entries.forEach((entry, number) => {
      const id = this.idOf(entry);
      if (id !== undefined && !this.isSettled(entry, id)) this.numberOf.set(id, number);
    });
  }

  save() {
    this.state.history = this.state.history.slice(-MAX_UNDO);
    this.isStored = this.memory.set("decisions", this.state) || this.saveUnsettled();
    this.onChange();
  }

  /** When the browser's store is full, what the bundle has anyway makes room. */
  saveUnsettled() {
    const entries = this.state.entries.filter(entry => this.idOf(entry) === undefined || !this.isSettled(entry, this.idOf(entry)));
    if (entries.length < this.state.entries.length) this.use({ entries, history: [] });
    return this.memory.set("decisions", this.state);
  }

  /** A page of some utterances trusts the id of a clip that it lacks only while the corpus is the same. */
  idOf(entry) {
    return entry.contents === this.contents ? entry.trace.id : this.clips.find(entry.trace)?.id;
  }

  stampOf(id) {
    return this.clips.recorded.get(id)?.stamp ?? "";
  }

  static agree(choice, other) {
    return choice.action === other?.action && (!choice.text || choice.text === other.text);
  }

  isWaiting({ choice, sent }, id) {
    return Boolean(choice) && !choice.isLoaded && !Decisions.agree(choice, sent.at(-1) ?? this.clips.recorded.get(id));
  }

  /** Whether the bundle has since got this decision, or a later one from elsewhere. It then has the last word. */
  isSettled(entry, id) {
    if (entry.base === this.stampOf(id) || this.isWaiting(entry, id)) return false;
    const recorded = this.clips.recorded.get(id);
    const hasOnlyAnEarlierDownload = entry.sent.some(choice => Decisions.agree(choice, recorded));
    return !entry.choice || Decisions.agree(entry.choice, recorded) || !hasOnlyAnEarlierDownload;
  }

  entryOf(id) {
    return this.state.entries[this.numberOf.get(id)];
  }

  /** The action and the corrected text, if any, that the bundle will have after the download. */
  get(id) {
    const entry = this.entryOf(id);
    const recorded = this.clips.recorded.get(id);
    if (!entry?.choice || entry.choice.returnsTo === this.stampOf(id)) return recorded;
    return { action: entry.choice.action, text: entry.choice.text || (recorded?.text ?? "") };
  }

  textOf(clip) {
    return this.entryOf(clip.id)?.choice?.text || clip.text;
  }

  describe(clip) {
    const action = this.get(clip.id)?.action;
    if (action !== "keep") return { drop: "dropped", exclude: "excluded" }[action] ?? "";
    return this.textOf(clip) === this.clips.listedText(clip) ? "kept" : "edited";
  }

  /** Give a clip a choice. Returns what `undo` needs. */
  change(clip, choice) {
    if (!this.numberOf.has(clip.id)) {
      const { entries } = this.state;
      this.numberOf.set(clip.id, entries.push({ choice: null, sent: [] }) - 1);
    }
    const entry = this.entryOf(clip.id);
    Object.assign(entry, { trace: this.clips.trace(clip), contents: this.contents, base: this.stampOf(clip.id) });
    const before = entry.choice;
    // A row with no text would leave in place a text that was downloaded earlier.
    const text = choice?.text || clip.text;
    const needsText = text !== clip.text || entry.sent.some(sent => sent.text);
    entry.choice = choice && { ...choice, text: needsText ? text : "" };
    return [this.numberOf.get(clip.id), before];
  }

  set(clip, action, text = this.textOf(clip)) {
    this.state.history.push([this.change(clip, { action, text })]);
    this.save();
  }

  /** Take back the last decision that is on this page and not yet in the bundle. Returns its clip, if there is one. */
  undo() {
    const clipOf = new Map(Array.from(this.numberOf, ([id, number]) => [number, this.clips.byId.get(id)]));
    const place = this.state.history.findLastIndex(step => step.some(([number]) => clipOf.get(number)));
    if (place < 0) return undefined;
    const step = this.state.history.splice(place, 1)[0].filter(([number]) => clipOf.get(number));
    for (const [number, before] of step.reverse()) {
      const clip = clipOf.get(number);
      this.change(clip, before ?? this.retraction(clip));
    }
    this.save();
    return clipOf.get(step.at(-1)[0]);
  }

  /** The bundle may have got a decision that was downloaded, so only another row can take it back. */
  retraction(clip) {
    if (!this.entryOf(clip.id).sent.length) return null;
    const action = this.clips.recorded.get(clip.id)?.action ?? "keep";
    return { action: action === "keep" ? "keep" : "drop", text: "", returnsTo: this.stampOf(clip.id) };
  }

  /** Take the rows of a file. Returns how many were taken, how many met a newer decision, and the unknown ids. */
  take(rows) {
    const [step, unknown] = [[], []];
    let newer = 0;
    for (const row of rows) {
      const clip = this.clips.named(row);
      const entry = clip && this.entryOf(clip.id);
      if (!clip) unknown.push(row.id);
      else if ((entry && this.isWaiting(entry, clip.id)) || this.isOverruled(row, clip.id)) newer += 1;
      else step.push(this.change(clip, { action: row.action, text: row.text || this.textOf(clip), isLoaded: true }));
    }
    if (step.length) this.state.history.push(step);
    this.save();
    return { taken: step.length, newer, unknown };
  }

  /** Whether a row of a download is older than the bundle's decision, and says otherwise. */
  isOverruled(row, id) {
    const recorded = this.clips.recorded.get(id);
    if (!recorded || Decisions.agree(row, recorded)) return false;
    const [, changes, number] = row.sound.match(/new:(\d+)\.(\d+)/) ?? [];
    if (changes === undefined) return row.sound.includes("old:") && !row.sound.endsWith(recorded.event);
    return (changes - recorded.order[0] || number - recorded.order[1]) <= 0;
  }

  /** The bundle's corrections and the reviewer's. An exclusion stays what it is unless it was decided on. */
  rows() {
    const ids = new Set([...this.clips.recorded.keys(), ...this.numberOf.keys()]);
    return Array.from(ids).flatMap(id => {
      const [entry, recorded] = [this.entryOf(id), this.clips.recorded.get(id)];
      const action = entry?.choice?.action ?? recorded?.action;
      if (action !== "keep" && action !== "drop") return [];
      const mark = entry?.trace.mark ?? recorded.mark;
      const text = entry?.choice?.text || (recorded?.text ?? "");
      const event = entry?.choice ? `new:${recorded?.changes ?? 0}.${Decisions.numberOfChoice(entry)}` : recorded.event;
      return [{ id, action, text, sound: `${this.clips.soundOf(id, mark)} ${event}`.trim() }];
    });
  }

  /** It tells a choice that is made again from a download that is given again. */
  static numberOfChoice({ choice, sent }) {
    return sent.length + Number(!Decisions.agree(choice, sent.at(-1)));
  }

  noteDownload() {
    for (const id of this.numberOf.keys()) {
      const { choice, sent } = Object.assign(this.entryOf(id), { base: this.stampOf(id) });
      if (choice && !Decisions.agree(choice, sent.at(-1))) sent.push({ action: choice.action, text: choice.text });
    }
    this.save();
  }

  /** `elsewhere` counts the decisions that were never downloaded, and whose clips this page cannot find. */
  counts() {
    const ids = new Set([...this.clips.recorded.keys(), ...this.numberOf.keys()]);
    return {
      decided: Array.from(ids).filter(id => this.get(id)).length,
      waiting: Array.from(this.numberOf.keys()).filter(id => this.isWaiting(this.entryOf(id), id)).length,
      elsewhere: this.state.entries.filter(entry => this.idOf(entry) === undefined && this.isWaiting(entry)).length,
    };
  }
}
