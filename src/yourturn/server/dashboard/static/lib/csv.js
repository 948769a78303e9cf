// A spreadsheet runs a cell that starts like a formula, and a user's name can start with anything.
const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/;

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

/** Saves objects that all have the same fields. The byte order mark tells Excel that it is UTF-8. */
export function saveCsv(name, rows) {
  const lines = [Object.keys(rows[0] ?? {}), ...rows.map(Object.values)];
  const text = lines.map((line) => `${line.map(cell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `yourturn-${name}.csv` }).click();
  URL.revokeObjectURL(href);
}
