// The parts that pages are made of. Text only ever enters the page as a text node.

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat().filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}

export const link = (route, ...text) => el("a", { href: `#/${route}` }, ...text);
export const faint = (text) => el("span.faint", {}, text);
export const clip = (text, tag = "span") => el(`${tag}.clip`, { title: text ?? "" }, text);
export const badge = (text, tone) => el(`span.badge.${tone}`, {}, text);
export const section = (title, ...children) => el("section", {}, title && el("h2", {}, title), ...children);

export const figures = (all) =>
  section(null, el("div.figures", {}, Object.entries(all).map(([name, value]) => el("div", {}, faint(name), el("b", {}, value)))));

// Each column is a heading, a function of the row, and perhaps a class.
export function table(rows, columns, ifEmpty = "None.") {
  if (rows.length === 0) return faint(ifEmpty);
  const cells = (row) => columns.map(([, cell, kind = ""]) => el(`td.${kind}`, {}, cell(row)));
  return el(
    "table", {},
    el("thead", {}, el("tr", {}, columns.map(([heading, , kind = ""]) => el(`th.${kind}`, {}, heading)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, cells(row)))),
  );
}

const percent = (share) => `${100 * Math.min(1, Math.max(0, share || 0))}%`;

export function track(share, tone = "", from = 0) {
  const fill = el(`span.fill.${tone}`);
  Object.assign(fill.style, { left: percent(from), width: percent(share) });
  return el("span.track", {}, fill);
}

export const meter = (share, text, tone) => el("span.meter", {}, track(share, tone), text);

export function spark(values, tone = "") {
  const most = Math.max(...values);
  const bar = (value, at) => {
    const span = el("span", { title: `Slice ${at}: ${count(value)}` });
    span.style.height = percent(value / most);
    return span;
  };
  return el(`span.spark.${tone}`, {}, values.map(bar));
}

export const sum = (rows, of) => rows.reduce((total, row) => total + of(row), 0);
export const count = (number) => number?.toLocaleString("en-US");
export const clock = (timestamp) => timestamp?.slice(0, 19);
const rounded = (number) => (number >= 100 ? number.toFixed(0) : number.toFixed(1));

export function bytes(number) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, number)) / 10));
  return power === 0 ? `${number} B` : `${rounded(number / 1024 ** power)} ${" KMGTP"[power]}B`;
}

export function duration(micros) {
  const [size, unit] = [[60e6, "min"], [1e6, "s"]].find(([size]) => micros >= size) ?? [1e3, "ms"];
  return `${rounded(micros / size)} ${unit}`;
}

export const toneOf = (status) => ({ success: "good", failed: "bad", canceled: "warn", queued: "warn" })[status] ?? "busy";
export const status = (row) => badge(row.status === "returning" ? "waiting for client" : row.status, toneOf(row.status));
