/** Joins the table, the player and the decisions, and takes the keys. */
class Review {
  constructor(data, clips) {
    this.data = data;
    this.findings = new Map(data.findings);
    this.decisions = new Decisions(data, () => this.draw());
    this.player = new Player(data.links, clips);
    const others = data.ids.map((_, row) => row).filter(row => !this.findings.has(row));
    const worstFirst = [...this.findings.keys()].concat(others);
    this.table = new Table(this.columns(), worstFirst, row => this.isShown(row), (row, plays) => this.go(row, { plays }));
    this.listen();
    this.go(worstFirst[0], {});
  }

  columns() {
    const { ids, seconds, speakers, columns } = this.data;
    return [
      { title: "Id", value: row => ids[row] },
      { title: "Seconds", value: row => seconds[row], isNumber: true, hasHistogram: true },
      { title: "Speaker", value: row => speakers[row] },
      { title: "Findings", value: row => this.findings.get(row)?.map(([kind]) => kind).join(", ") ?? "" },
      { title: "Transcript", value: row => this.textOf(row) },
      { title: "Decision", value: row => this.decisions.describe(ids[row]) },
      ...columns.map(({ title, values, is_number, has_histogram }) => (
        { title, value: row => values[row], isNumber: is_number, hasHistogram: has_histogram }
      )),
    ];
  }

  get row() {
    return this.table.current;
  }

  get id() {
    return this.data.ids[this.row];
  }

  textOf(row) {
    return this.decisions.get(this.data.ids[row])?.text || this.data.transcripts[row];
  }

  isShown(row) {
    switch (byId("show").value) {
      case "flagged": return this.findings.has(row);
      case "open": return !this.decisions.get(this.data.ids[row]);
      case "decided": return Boolean(this.decisions.get(this.data.ids[row]));
      default: return true;
    }
  }

  go(row, { plays = false, isVisit = false, scrolls = false }) {
    this.table.choose(row, isVisit);
    this.player.load(row);
    this.isVisiting = isVisit && row !== this.table.step(0);
    this.draw();
    if (scrolls) document.querySelector("#utterances [aria-current]")?.scrollIntoView({ block: "nearest" });
    if (plays && byId("autoplay").checked) this.player.play();
  }

  move(count) {
    this.go(this.table.step(count), { plays: true, scrolls: true });
  }

  visit(step) {
    this.go(Math.max(0, Math.min(this.row + step, this.data.ids.length - 1)), { isVisit: true });
    this.player.play();
  }

  decide(action) {
    this.decisions.set(this.id, action, this.decisions.get(this.id)?.text ?? "");
    if (!this.isVisiting) this.move(1);
  }

  /** An empty text changes nothing, and nor does the transcript's own. */
  saveText() {
    const tidy = text => text.replace(/[ \t]*[\r\n]+[ \t]*/g, " ").trim();
    const text = tidy(byId("text").value);
    const earlier = this.data.decisions.find(([id]) => id === this.id)?.[2] ?? "";
    if (!text || text === tidy(this.textOf(this.row))) this.draw();
    else this.decisions.set(this.id, "keep", text === tidy(this.data.transcripts[this.row]) ? earlier : text);
  }

  undo() {
    const row = this.data.ids.indexOf(this.decisions.undo(this.id));
    this.go(row, { scrolls: true });
  }

  draw() {
    const { row, id, decisions } = this;
    byId("current-id").textContent = id;
    byId("decision").textContent = decisions.describe(id);
    byId("findings").replaceChildren(...(this.findings.get(row) ?? []).map(([kind, detail]) => (
      element("div", {}, element("span", { className: "kind", textContent: kind }), ` ${detail}`)
    )));
    const readOnly = Array.from(this.data.transcripts[row]).length > this.data.maxTranscript;
    Object.assign(byId("text"), { value: this.textOf(row), readOnly });
    const warning = decisions.isStored ? "" : ". This browser does not keep them, so download them before you leave";
    byId("progress").textContent = `${decisions.byId.size} decided${warning}`;
    this.table.draw(own => decisions.get(this.data.ids[own])?.action ?? "");
  }

  listen() {
    const commands = [
      ["play", [" "], () => this.player.toggle()],
      ["keep", ["k"], () => this.decide("keep")],
      ["drop", ["d", "delete"], () => this.decide("drop")],
      ["edit", ["e"], () => byId("text").focus()],
      ["undo", ["u"], () => this.undo()],
      ["previous", ["arrowup", "p"], () => this.move(-1)],
      ["next", ["arrowdown", "n"], () => this.move(1)],
      ["before", ["arrowleft"], () => this.visit(-1)],
      ["after", ["arrowright"], () => this.visit(1)],
      ["page-back", ["pageup"], () => this.move(-PAGE_ROWS)],
      ["page-on", ["pagedown"], () => this.move(PAGE_ROWS)],
      ["download", ["s"], () => this.decisions.download()],
      ["search", ["/"], () => byId("search").focus()],
    ];
    const byKey = new Map(commands.flatMap(([, keys, command]) => keys.map(key => [key, command])));
    for (const [id, , command] of commands) byId(id).addEventListener("click", command);
    for (const link of document.querySelectorAll("[data-row]")) {
      link.addEventListener("click", () => {
        this.go(Number(link.dataset.row), { scrolls: true });
        this.player.play();
      });
    }
    // After a click, Space would press that control again, where it should play.
    document.addEventListener("click", event => {
      if (event.detail) event.target.closest("button, audio, [type=checkbox]")?.blur();
    });
    byId("text").addEventListener("blur", () => this.saveText());
    window.addEventListener("pagehide", () => this.saveText());
    document.addEventListener("keydown", event => this.onKey(event, byKey));
  }

  onKey(event, byKey) {
    const { target, key } = event;
    if (event.isComposing || event.altKey || event.metaKey || (event.ctrlKey && key !== " ")) return;
    if (target.matches("textarea, [type=search], select") && !event.ctrlKey) {
      if (key !== "Escape" && (key !== "Enter" || target.matches("select"))) return;
      if (key === "Escape" && target.matches("textarea")) target.value = this.textOf(this.row);
      event.preventDefault();
      target.blur();
    } else if (byKey.has(key.toLowerCase()) && !(key === " " && target.matches("button, audio, [type=checkbox]"))) {
      event.preventDefault();
      if (!event.repeat || key.startsWith("Arrow") || key.startsWith("Page")) byKey.get(key.toLowerCase())();
    }
  }
}

async function readData() {
  const data = JSON.parse(byId("data").textContent);
  if (typeof data !== "string") return data;
  const text = atob(data);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

readData().then(data => new Review(data, JSON.parse(byId("clips").textContent)));
