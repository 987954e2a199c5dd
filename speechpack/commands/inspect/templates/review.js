/** Joins the table, the player and the decisions, and takes the keys. */
class Review {
  constructor(data, held) {
    this.data = data;
    this.findings = new Map(data.findings);
    this.memory = new Memory(data);
    this.clips = new Clips(data);
    this.file = new CorrectionsFile(data.needsApostrophe);
    this.decisions = new Decisions(this.clips, data.contents, this.memory, () => this.draw());
    this.player = new Player(held, new Folder(data), () => this.draw());
    const others = data.ids.map((_, row) => row).filter(row => !this.findings.has(row));
    const worstFirst = [...this.findings.keys()].concat(others);
    this.table = new Table(this.columns(), worstFirst, row => this.isShown(row), (row, plays) => this.go(row, { plays }));
    byId("folder").hidden = !data.stretches.some((stretch, row) => stretch && (held[row]?.[0] ?? "rebuilt") === "rebuilt");
    this.listen();
    this.resume();
  }

  columns() {
    const { ids, seconds, speakers, columns } = this.data;
    return [
      { title: "Id", value: row => ids[row] },
      { title: "Seconds", value: row => seconds[row], isNumber: true, hasHistogram: true },
      { title: "Speaker", value: row => speakers[row] ?? "" },
      { title: "Findings", value: row => this.findings.get(row)?.map(([kind]) => kind).join(", ") ?? "" },
      { title: "Transcript", value: row => this.decisions.textOf(this.clips.all[row]) },
      { title: "Decision", value: row => this.decisions.describe(this.clips.all[row]) },
      { title: "Sound", value: row => this.player.describe(row), isSearched: false },
      ...columns.map(({ title, values, is_number, has_histogram }) => (
        { title, value: row => values[row] ?? (is_number ? null : ""), isNumber: is_number, hasHistogram: has_histogram }
      )),
    ];
  }

  /** The clip that is shown. There is none while no row passes the filters. */
  get clip() {
    return this.clips.all[this.table.current];
  }

  isShown(row) {
    switch (byId("show").value) {
      case "flagged": return this.findings.has(row);
      case "open": return !this.decisions.get(this.data.ids[row]);
      case "decided": return Boolean(this.decisions.get(this.data.ids[row]));
      case "left-out": return ["drop", "exclude"].includes(this.decisions.get(this.data.ids[row])?.action);
      case "audible": return !["none", "needs folder"].includes(this.player.describe(row));
      default: return true;
    }
  }

  // Moving

  /** Return to the clip that was shown last and, after a reload, to the table as it was. */
  resume() {
    const isReload = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
    const own = isReload && this.memory.get("view", "sessionStorage");
    const view = own || this.memory.get("view");
    if (own) {
      byId("autoplay").checked = own.autoplay;
      this.table.restore(own.table);
    }
    const clip = view?.trace && this.clips.find(view.trace);
    this.go(clip?.row ?? this.table.step(0), {});
  }

  remember() {
    const view = { trace: this.clip && this.clips.trace(this.clip), table: this.table.view(), autoplay: byId("autoplay").checked };
    for (const area of ["sessionStorage", "localStorage"]) this.memory.set("view", view, area);
  }

  go(row, { plays = false, isVisit = false, scrolls = false }) {
    this.saveText();
    this.table.choose(row, isVisit);
    this.player.load(row);
    this.isVisiting = isVisit && row !== this.table.step(0);
    this.say("");
    this.draw();
    this.remember();
    if (scrolls) document.querySelector("#utterances [aria-current]")?.scrollIntoView({ block: "nearest" });
    if (plays && byId("autoplay").checked) this.player.play();
  }

  move(count) {
    this.go(this.table.step(count), { plays: true, scrolls: true });
  }

  visit(step) {
    const { row } = this.clip;
    if (row >= this.data.packed) return this.say("The bundle does not know where this clip is in the corpus.");
    this.go(Math.max(0, Math.min(row + step, this.data.packed - 1)), { isVisit: true });
    this.player.play();
  }

  // Deciding

  decide(action) {
    this.saveText();
    this.decisions.set(this.clip, action);
    if (!this.isVisiting) this.move(1);
  }

  /** Keep the clip with the text that was typed. One that is unchanged counts only if it `isConfirmed`. */
  saveText(isConfirmed = false) {
    const [text, isChanged] = [byId("text").value.trim(), this.isTyping()];
    this.shownText = byId("text").value;
    if (isChanged && text) this.decisions.set(this.clip, "keep", text);
    else if (isChanged) this.say("An empty text changes nothing; D drops the clip.");
    else if (isConfirmed) this.decisions.set(this.clip, "keep");
    if (isChanged) this.draw();
  }

  isTyping() {
    return byId("text").value.trim() !== (this.shownText ?? byId("text").value).trim();
  }

  undo() {
    const clip = this.decisions.undo();
    if (clip) this.go(clip.row, { scrolls: true });
    else this.say("Nothing to undo. To change what the bundle already has, decide on that clip again.");
  }

  restoreText() {
    if (!byId("listed").hidden) this.decisions.set(this.clip, "keep", this.clips.listedText(this.clip));
  }

  download() {
    this.file.download(this.decisions.rows());
    this.decisions.noteDownload();
    this.say(`To apply them, run: ${byId("message").dataset.command}`);
  }

  async load(file) {
    try {
      const { taken, newer, unknown } = this.decisions.take(this.file.read(new Uint8Array(await file.arrayBuffer())));
      this.say([
        `Loaded ${taken} decisions from ${file.name}.`,
        newer ? `For ${newer} clips, a later decision stays: the bundle's, or yours that is not downloaded yet.` : "",
        unknown.length ? `${unknown.length} rows are about no clip of this page, such as ${unknown[0]}.` : "",
      ].join(" "));
    } catch (error) {
      this.say(`Nothing was loaded from ${file.name}: ${error.message}.`);
    }
  }

  // Showing

  say(message) {
    byId("message").textContent = message;
  }

  draw() {
    const { clip, decisions } = this;
    byId("current-id").textContent = clip?.id ?? "";
    byId("decision").textContent = clip ? decisions.describe(clip) : "";
    byId("findings").replaceChildren(...(this.findings.get(clip?.row) ?? []).map(([kind, detail]) => (
      element("div", {}, element("span", { className: "kind", textContent: kind }), ` ${detail}`)
    )));
    const [text, listed] = clip ? [decisions.textOf(clip), this.clips.listedText(clip)] : ["", ""];
    if (!this.isTyping()) {
      Object.assign(byId("text"), { value: text, disabled: !clip });
      this.shownText = byId("text").value;  // the box has its own line ends
    }
    byId("listed").hidden = !listed || listed === text;
    byId("listed-text").textContent = listed;
    const { decided, waiting, elsewhere } = decisions.counts();
    byId("progress").textContent = [
      `${decided} decided`,
      waiting && `${waiting} not downloaded yet`,
      elsewhere && `${elsewhere} more wait for a page that has their clips`,
      !decisions.isStored && "this browser does not keep them, so download them before you leave",
    ].filter(Boolean).join(", ");
    byId("progress").className = waiting ? "kind" : "quiet";
    this.table.draw(row => decisions.get(this.data.ids[row])?.action ?? "");
  }

  // Keys and clicks

  listen() {
    const onClip = command => () => this.clip && command();
    const commands = [
      ["play", [" "], onClip(() => this.player.toggle())],
      ["keep", ["k"], onClip(() => this.decide("keep"))],
      ["drop", ["d", "delete"], onClip(() => this.decide("drop"))],
      ["edit", ["e"], () => byId("text").focus()],
      ["restore", ["r"], () => this.restoreText()],
      ["undo", ["u"], () => this.undo()],
      ["previous", ["arrowup", "p"], () => this.move(-1)],
      ["next", ["arrowdown", "n"], () => this.move(1)],
      ["before", ["arrowleft"], onClip(() => this.visit(-1))],
      ["after", ["arrowright"], onClip(() => this.visit(1))],
      ["page-back", ["pageup"], () => this.move(-PAGE_ROWS)],
      ["page-on", ["pagedown"], () => this.move(PAGE_ROWS)],
      ["download", ["s"], () => this.download()],
      ["load", ["l"], () => byId("load-file").click()],
      ["folder", ["o"], () => byId("folder-files").click()],
      ["search", ["/"], () => byId("search").focus()],
    ];
    const byKey = new Map(commands.flatMap(([, keys, command]) => keys.map(key => [key, command])));
    document.addEventListener("keydown", event => this.onKey(event, byKey));
    for (const [id, , command] of commands) byId(id).addEventListener("click", command);
    for (const link of document.querySelectorAll("[data-row]")) {
      link.addEventListener("click", () => {
        this.go(Number(link.dataset.row), { scrolls: true });
        this.player.play();
      });
    }
    onFiles("load-file", ([file]) => this.load(file));
    onFiles("folder-files", files => {
      this.player.folder.add(files);
      if (byId("show").value === "audible") this.table.filter();
      this.go(this.table.current ?? this.table.step(0), {});
    });
    byId("autoplay").addEventListener("change", () => this.remember());
    byId("text").addEventListener("blur", () => this.saveText());
    window.addEventListener("pagehide", () => this.saveText());
    window.addEventListener("beforeunload", event => {
      this.saveText();
      if (!this.decisions.isStored && this.decisions.counts().waiting) event.preventDefault();
    });
    keepKeysAfterClicks();
  }

  onKey(event, byKey) {
    const { target, key } = event;
    if (event.isComposing || event.altKey || event.metaKey || (event.ctrlKey && key !== " ")) return;
    if (target.matches("textarea, [type=search]") && !event.ctrlKey) {
      if (key !== "Escape" && (key !== "Enter" || event.shiftKey)) return;
      event.preventDefault();
      if (target.matches("textarea") && key === "Escape") target.value = this.shownText;
      else if (target.matches("textarea")) this.saveText(true);
      target.blur();
      return;
    }
    const command = byKey.get(key.toLowerCase()) ?? byKey.get(keyAtSamePlace(event));
    if (command && !(key === " " && target.matches("button, [type=checkbox]"))) {
      event.preventDefault();
      if (!event.repeat || key.startsWith("Arrow") || key.startsWith("Page")) command();
    }
  }
}

/** The key that a US keyboard has there, unless the layout has Latin letters of its own. */
function keyAtSamePlace({ key, code }) {
  if (code === "Slash") return "/";
  const isLatin = /^[\p{Script=Latin}\p{ASCII}]$/u.test(key);
  return isLatin ? undefined : code.match(/^Key(.)$/)?.[1].toLowerCase();
}

function onFiles(id, take) {
  byId(id).addEventListener("change", ({ target }) => {
    if (target.files.length) take(Array.from(target.files));
    target.value = "";  // so that the same can be chosen again
  });
}

/** No control keeps the focus after a click. An edit ends only once the click is whole, since saving it moves things. */
function keepKeysAfterClicks() {
  document.addEventListener("mousedown", event => {
    if (document.activeElement === byId("text") && event.target.closest("button, tr, label, .bars")) event.preventDefault();
  });
  document.addEventListener("click", event => {
    if (event.detail && event.target.closest("button, tr, label, .bars")) document.activeElement.blur();
  }, true);
  for (const id of ["show", "speed", "autoplay"]) byId(id).addEventListener("change", ({ target }) => target.blur());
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
