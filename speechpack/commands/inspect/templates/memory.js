/** What the browser keeps for one corpus, which it knows by its place or, after a move, by its contents. */
class Memory {
  constructor({ place, contents }) {
    const aliases = [place, contents].map(name => `speechpack corpus ${name}`);
    this.corpus = aliases.map(key => this.read("localStorage", key)).find(Boolean) ?? place;
    for (const key of aliases) this.write("localStorage", key, this.read("localStorage", key) ?? this.corpus);
  }

  key(name) {
    return `speechpack ${name} ${this.corpus}`;
  }

  get(name, area = "localStorage") {
    return this.read(area, this.key(name));
  }

  /** Returns whether it is kept. */
  set(name, value, area = "localStorage") {
    return this.write(area, this.key(name), value);
  }

  read(area, key) {
    try {
      return JSON.parse(window[area].getItem(key));
    } catch {
      return null;
    }
  }

  write(area, key, value) {
    try {
      window[area].setItem(key, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  }
}
