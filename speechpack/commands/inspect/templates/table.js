const PAGE_ROWS = 100;
const BARS = 30;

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
    Object.assign(this, { columns, order: firstOrder, isShown, onChoose, range: null, first: 0, current: 0 });
    this.heads = columns.map(column => element("th", {}, element("button", { textContent: column.title })));
    this.heads.forEach((head, number) => head.addEventListener("click", () => this.sort(number)));
    document.querySelector("#utterances thead tr").append(...this.heads);
    byId("histograms").append(...columns.filter(column => column.hasHistogram).flatMap(c => this.histogram(c)));
    byId("range").addEventListener("click", () => this.setRange(null));
    byId("search").addEventListener("input", () => this.refilter());
    byId("show").addEventListener("change", () => this.refilter());
    this.filter();
  }

  filter() {
    const wanted = byId("search").value.toLowerCase();
    const texts = this.columns.filter(column => !column.isNumber);
    const isFound = row => !wanted || texts.some(column => column.value(row).toLowerCase().includes(wanted));
    this.rows = this.order.filter(row => this.isShown(row) && (!this.range || this.range(row)) && isFound(row));
    this.place = 0;
  }

  refilter() {
    this.filter();
    this.onChoose(this.rows[0] ?? this.current, false);
  }

  sort(number) {
    const sign = this.heads[number].ariaSort === "ascending" ? -1 : 1;
    for (const head of this.heads) head.ariaSort = null;
    this.heads[number].ariaSort = sign > 0 ? "ascending" : "descending";
    const { isNumber, value } = this.columns[number];
    const compare = isNumber ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
    const isEmpty = row => value(row) === null || value(row) === "";
    const filled = this.order.filter(row => !isEmpty(row)).sort((a, b) => sign * compare(value(a), value(b)));
    this.order = filled.concat(this.order.filter(isEmpty));
    this.refilter();
  }

  setRange(test, title) {
    this.range = test;
    Object.assign(byId("range"), { hidden: !test, textContent: `${title} ✕` });
    this.refilter();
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
      made.addEventListener("click", () => this.setRange(row => value(row) !== null && barOf(value(row)) === bar, name));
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
    return this.rows[Math.max(0, Math.min(this.place + count, this.rows.length - 1))] ?? this.current;
  }

  /** A neighbour in the corpus is only visited: going on continues from the same place in the table. */
  choose(row, isVisit) {
    this.current = row;
    if (!isVisit && this.rows.includes(row)) this.place = this.rows.indexOf(row);
    this.first = this.place - this.place % PAGE_ROWS;
  }

  draw(classOf) {
    const shown = this.rows.slice(this.first, this.first + PAGE_ROWS);
    const lines = shown.map(row => {
      const cells = this.columns.map(({ isNumber, value }) => {
        const text = value(row) ?? "";
        return element("td", isNumber ? { textContent: text, className: "number" } : { textContent: text, title: text });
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
