/** A file of corrections, as rows of id, action, text and sound. */
class CorrectionsFile {
  constructor(needsApostrophe) {
    this.needsApostrophe = new RegExp(needsApostrophe, "i");
  }

  /** A spreadsheet shows a cell that begins with an apostrophe as text, and `update` takes that off again. */
  cell(text) {
    const escaped = this.needsApostrophe.test(text) ? `'${text}` : text;
    return /[",;\t\r\n]|^\s|\s$/.test(escaped) ? `"${escaped.replaceAll('"', '""')}"` : escaped;
  }

  unescaped(cell) {
    return cell.startsWith("'") && this.needsApostrophe.test(cell) ? cell.slice(1) : cell;
  }

  download(rows) {
    const names = ["id", "action", "text", "sound"];
    const lines = [names, ...rows.map(row => names.map(name => this.cell(row[name])))];
    const text = `\ufeff${lines.map(cells => cells.join(",")).join("\r\n")}\r\n`;
    const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
    element("a", { href, download: "corrections.csv" }).click();
  }

  /** Throws an error that says what is wrong with the file. */
  read(bytes) {
    const text = CorrectionsFile.decoded(bytes);
    const namesIn = cells => cells.map(cell => cell.toLowerCase());
    const isHeader = names => names.includes("id") && (names.includes("action") || names.includes("text"));
    const firstLine = text.match(/.*/)[0].replace(/["' ]/g, "");
    const separator = [",", ";", "\t", "|"].find(sign => isHeader(namesIn(firstLine.split(sign))));
    if (!separator) throw new Error("its first line is not the header id,action,text; save it as CSV with that header");
    const [header, ...lines] = CorrectionsFile.split(text, separator);
    const names = namesIn(header);
    return lines.flatMap((cells, index) => {
      if (namesIn(cells).join() === names.join()) return [];  // files that were joined repeat it
      const valueOf = name => this.unescaped(cells[names.indexOf(name)] ?? "");
      const [id, action, text, sound] = ["id", "action", "text", "sound"].map(valueOf);
      if (cells.slice(names.length).join("")) throw new Error(`row ${index + 2} has too many cells; put its text in quotes`);
      if (!/^(keep|drop|)$/i.test(action)) throw new Error(`row ${index + 2} has the action “${action}”; write keep or drop`);
      return action || text ? [{ id: id.normalize(), action: action.toLowerCase() || "keep", text, sound }] : [];
    });
  }

  static decoded(bytes) {
    try {
      return new TextDecoder({ 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0]] ?? "utf-8", { fatal: true }).decode(bytes);
    } catch {
      throw new Error("it is not UTF-8 text; save it as “CSV UTF-8”");
    }
  }

  static split(text, separator) {
    const pattern = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|(?!")([^${separator}\r\n]*))([${separator}]|\r\n|\r|\n|$)`, "y");
    const lines = [[]];
    while (pattern.lastIndex < text.length) {
      const match = pattern.exec(text);
      if (!match) throw new Error(`row ${lines.length} has a stray quote; close it, and double the quotes inside a text`);
      lines.at(-1).push((match[1]?.replaceAll('""', '"') ?? match[2]).trim());
      if (match[3] !== separator) lines.push([]);
    }
    return lines;
  }
}
