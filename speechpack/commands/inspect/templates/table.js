const PAGE_ROWS = 100;
const BARS = 30;
const MAX_CELL = 500;

function byId(id) {
  return document.getElementById(id);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The rows that pass the filters, in their order. Only the page of them around the current row is drawn. */
class Table {
  constructor(columns, firstOrder, isShown, onChoose) {
    Object.assign(this, { columns, order: firstOrder, isShown, onChoose, sorts: [], range: null, first: 0 });
    this.bars = new Map();
    this.heads = columns.map(column => element("th", {}, element("button", { textContent: column.title })));
    this.heads.forEach((head, number) => head.addEventListener("click", () => {
      this.sort(number, head.ariaSort === "ascending" ? -1 : 1);
      this.refilter();
    }));
    document.querySelector("#utterances thead tr").append(...this.heads);
    byId("histograms").append(...columns.filter(column => column.hasHistogram).flatMap(c => this.histogram(c)));
    byId("range").addEventListener("click", () => {
      this.setRange(null);
      this.refilter();
    });
    byId("search").addEventListener("input", () => this.refilter());
    byId("show").addEventListener("change", () => this.refilter());
    this.filter();
  }

  /** How it is sorted and filtered, for `restore`. */
  view() {
    return { search: byId("search").value, show: byId("show").value, sorts: this.sorts, range: this.range };
  }

  restore({ search, show, sorts, range }) {
    byId("search").value = search;
    byId("show").value = show;
    for (const [title, sign] of sorts) {
      const number = this.columns.findIndex(column => column.title === title);
      if (number >= 0) this.sort(number, sign);
    }
    this.setRange(this.bars.has(range) ? range : null);
    this.filter();
  }

  filter() {
    const wanted = byId("search").value.toLowerCase();
    const texts = this.columns.filter(({ isNumber, isSearched = true }) => !isNumber && isSearched);
    const isInRange = this.bars.get(this.range) ?? (() => true);
    const isFound = row => !wanted || texts.some(column => column.value(row).toLowerCase().includes(wanted));
    this.rows = this.order.filter(row => this.isShown(row) && isInRange(row) && isFound(row));
    this.place = 0;
  }

  refilter() {
    this.filter();
    this.onChoose(this.rows[0], false);
  }

  sort(number, sign) {
    for (const head of this.heads) head.ariaSort = null;
    this.heads[number].ariaSort = sign > 0 ? "ascending" : "descending";
    const { title, isNumber, value } = this.columns[number];
    this.sorts = [...this.sorts.filter(([own]) => own !== title), [title, sign]];
    const compare = isNumber ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
    const isEmpty = row => value(row) === null || value(row) === "";
    const filled = this.order.filter(row => !isEmpty(row)).sort((a, b) => sign * compare(value(a), value(b)));
    this.order = filled.concat(this.order.filter(isEmpty));
  }

  /** Show only the rows of the histograms' bar of this name. */
  setRange(name) {
    this.range = name;
    Object.assign(byId("range"), { hidden: !name, textContent: `${name} ✕` });
  }

  histogram({ title, value }) {
    const values = this.order.map(value).filter(own => own !== null);
    if (!values.length) return [];
    const [low, high] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
    const barOf = own => Math.min(BARS - 1, Math.floor(BARS * (own - low) / (high - low || 1)));
    const edge = bar => Number((low + bar * (high - low) / BARS).toPrecision(4));
    const counts = new Array(BARS).fill(0);
    for (const own of values) counts[barOf(own)] += 1;
    const bars = counts.map((count, bar) => {
      const name = `${title} ${edge(bar)} to ${edge(bar + 1)}`;
      const made = element("div", { title: `${name}: ${count}` });
      made.style.setProperty("--height", `${count && 8 + 92 * count / Math.max(...counts)}%`);  // one outlier shows
      const test = row => value(row) !== null && barOf(value(row)) === bar;
      this.bars.set(name, test);
      made.addEventListener("click", () => {
        this.bars.set(name, test);  // very narrow bars share a name
        this.setRange(name);
        this.refilter();
      });
      return made;
    });
    const ends = [low, high].map(own => element("span", { textContent: own }));
    return element(
      "figure", {},
      element("figcaption", { textContent: title }),
      element("div", { className: "bars" }, ...bars),
      element("div", { className: "ends quiet" }, ...ends),
    );
  }

  /** The row that is some steps from the last one that was chosen in the table. */
  step(count) {
    return this.rows[Math.max(0, Math.min(this.place + count, this.rows.length - 1))];
  }

  /**
   * A row that the filters hide is shown while it is needed.
   * A neighbour in the corpus is only visited: going on continues from the same place in the table.
   */
  choose(row, isVisit) {
    this.current = row;
    if (row !== undefined && !isVisit) {
      if (this.rows.includes(row)) this.place = this.rows.indexOf(row);
      else this.rows.splice(this.place, 0, row);
    }
    this.first = this.place - this.place % PAGE_ROWS;
  }

  draw(classOf) {
    const shown = this.rows.slice(this.first, this.first + PAGE_ROWS);
    const lines = shown.map(row => {
      const cells = this.columns.map(({ isNumber, value }) => {
        const text = String(value(row) ?? "").slice(0, MAX_CELL);
        return element("td", { textContent: text, ...isNumber ? { className: "number" } : { title: text, dir: "auto" } });
      });
      const line = element("tr", { className: classOf(row), ariaCurrent: row === this.current ? "true" : null }, ...cells);
      line.addEventListener("click", () => this.onChoose(row, true));
      return line;
    });
    document.querySelector("#utterances tbody").replaceChildren(...lines);
    const count = this.rows.length.toLocaleString("en");
    byId("count").textContent = shown.length ? `Rows ${this.first + 1} to ${this.first + shown.length} of ${count}` : "No rows";
  }
}
