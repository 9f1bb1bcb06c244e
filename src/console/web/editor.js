import { call, visit } from "./api.js";
import { count, duration, el, faint, section, table } from "./dom.js";

const SHOWN_ROWS = 1000;

// A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first.
function csvField(text, isNumber) {
  if (text === null) return "";
  if (isNumber && Number.isFinite(Number(text))) return text;
  return `"${text.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
}

function download({ columns, rows }) {
  const heading = columns.map((column) => csvField(column.name, false));
  const lines = [heading, ...rows.map((row) => row.map((cell, at) => csvField(cell, columns[at].numeric)))];
  // Without the byte order mark, Excel does not take it for UTF-8.
  const file = new Blob(["\ufeff", ...lines.map((fields) => `${fields.join(",")}\r\n`)], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  el("a", { href, download: "result.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function result(outcome) {
  const { tag, columns, rows, count: all } = outcome;
  if (!columns) return section(null, el("code", {}, tag));
  const grid = columns.map(({ name, numeric }, at) => [name, (row) => row[at] ?? faint("NULL"), numeric ? "number" : ""]);
  const shown = rows.slice(0, SHOWN_ROWS);
  return section(
    null,
    el(
      "div.actions", {},
      el("button", { onclick: () => download(outcome) }, rows.length < all ? `Download the first ${count(rows.length)} as CSV` : "Download CSV"),
      faint(`${count(all)} ${all === 1 ? "row" : "rows"}${shown.length < all ? `, of which ${count(shown.length)} are shown` : ""}`),
    ),
    el("div.grid", {}, table(shown, grid, "")),
  );
}

const text = el("textarea", { ariaLabel: "SQL", spellcheck: false, placeholder: "SELECT * FROM stv_nodes;" });
const [output, elapsed] = [el("div"), faint("Ctrl-Enter runs the selection, or else all.")];
const runButton = el("button.primary", { onclick: run }, "Run");
const cancelButton = el("button", { onclick: () => call("cancel"), disabled: true }, "Cancel");

async function run() {
  if (runButton.disabled) return;
  const [sql, start] = [text.value.slice(text.selectionStart, text.selectionEnd) || text.value, performance.now()];
  [runButton.disabled, cancelButton.disabled, elapsed.textContent] = [true, false, "Running…"];
  output.replaceChildren();
  const { results = [], notices = [], error } = await call("run", { sql }).catch((cause) => ({ error: cause.message }));
  [runButton.disabled, cancelButton.disabled] = [false, true];
  elapsed.textContent = duration(1000 * (performance.now() - start));
  output.append(el(
    "div", {},
    error && section(null, el("pre.error", { role: "alert" }, error)),
    notices.length > 0 && section(null, el("pre.faint", {}, notices.join("\n"))),
    results.map(result),
  ));
}

const scriptKey = () => `slipher-editor ${visit().user}`;
text.oninput = () => sessionStorage.setItem(scriptKey(), text.value);
text.onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && run());

// The same elements each time, so that a look at another page loses nothing.
export function editor() {
  text.value ||= sessionStorage.getItem(scriptKey()) ?? "";
  return [el("h1", {}, "Editor"), text, el("div.actions", {}, runButton, cancelButton, elapsed), output];
}
