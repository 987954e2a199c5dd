/** The reviewer's decisions by id, each an action and a text. The browser keeps them. */
class Decisions {
  constructor(data, onChange) {
    this.key = `speechpack ${data.key}`;
    this.needsApostrophe = new RegExp(data.needsApostrophe, "i");
    this.onChange = onChange;
    this.history = [];
    this.isStored = true;
    this.byId = Decisions.fromRows(data.decisions);
    this.load();
    window.addEventListener("storage", () => { this.load(); onChange(); });  // from another tab
  }

  static fromRows(rows) {
    return new Map(rows.map(([id, action, text]) => [id, { action, text }]));
  }

  rows() {
    return Array.from(this.byId, ([id, { action, text }]) => [id, action, text]);
  }

  load() {
    try {
      const stored = localStorage.getItem(this.key);
      if (stored) this.byId = Decisions.fromRows(JSON.parse(stored));
    } catch {
      this.isStored = false;
    }
  }

  store(id, decision) {
    if (decision) this.byId.set(id, decision);
    else this.byId.delete(id);
    try {
      localStorage.setItem(this.key, JSON.stringify(this.rows()));
    } catch {
      this.isStored = false;
    }
    this.onChange();
  }

  get(id) {
    return this.byId.get(id);
  }

  set(id, action, text) {
    this.history.push([id, this.get(id)]);
    this.store(id, { action, text });
  }

  /** Take back the last decision, or else the one about `id`. Returns the id that changed. */
  undo(id) {
    const [changed, before] = this.history.pop() ?? [id, undefined];
    this.store(changed, before);
    return changed;
  }

  describe(id) {
    const decision = this.get(id);
    if (!decision) return "";
    return decision.action === "drop" ? "dropped" : decision.text ? "edited" : "kept";
  }

  /** A spreadsheet shows a cell that begins with an apostrophe as text, and `prepare` takes that off again. */
  cell(text) {
    const escaped = this.needsApostrophe.test(text) ? `'${text}` : text;
    return /[",;\t\r\n]|^\s|\s$/.test(escaped) ? `"${escaped.replaceAll('"', '""')}"` : escaped;
  }

  download() {
    const lines = [["id", "action", "text"], ...this.rows()].map(row => row.map(text => this.cell(text)).join(","));
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([`\ufeff${lines.join("\r\n")}\r\n`], { type: "text/csv" }));
    link.download = "corrections.csv";
    link.click();
  }
}
