// Logs in, and shows the page that the address names.

import { call, leave, logIn, visit } from "./api.js";
import { cluster } from "./cluster.js";
import { el, link } from "./dom.js";
import { editor } from "./editor.js";
import { loads } from "./loads.js";
import { queries, query } from "./queries.js";
import { oneTable, tables } from "./tables.js";
import { timeline } from "./timeline.js";

// A tab that is left open stops asking, and so its login can expire.
const ATTENTION_MS = 10 * 60 * 1000;
// By route: the tab, what draws it with no number and with one, and how often.
const PAGES = {
  cluster: { tab: "Cluster", all: cluster, seconds: 3 },
  tables: { tab: "Tables", all: tables, one: oneTable },
  queries: { tab: "Queries", all: queries, one: query, seconds: 2 },
  loads: { tab: "Loads", all: loads, seconds: 1 },
  timelines: { one: timeline, seconds: 1 },
  editor: { tab: "Editor", all: editor },
};

const [header, main] = ["header", "main"].map((tag) => document.querySelector(tag));
let [turn, lastInput] = [0, Date.now()];

function loginForm() {
  const field = (text, properties) => el("label", {}, text, el("input", properties));
  const error = el("pre.error", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    logIn(Object.fromEntries(new FormData(event.target))).then(show, (cause) => (error.textContent = cause.message));
  };
  return el(
    "form", { onsubmit },
    el("h1", {}, "Log in"),
    field("User", { name: "user", value: "admin", required: true, autocomplete: "username" }),
    field("Password", { name: "password", type: "password", autofocus: true, autocomplete: "current-password" }),
    field("Database", { name: "database", value: "dev", required: true }),
    el("button.primary", {}, "Log in"),
    error,
  );
}

function navigation(route) {
  const tab = ([name, { tab }]) => tab && Object.assign(link(name, tab), { ariaCurrent: name === route ? "page" : null });
  return [
    ...Object.entries(PAGES).map(tab).filter(Boolean),
    el("span.who", {}, `${visit().user} on ${visit().database}`),
    el("button", { onclick: () => call("logout").finally(leave) }, "Log out"),
  ];
}

async function show() {
  const mine = ++turn;
  header.replaceChildren(el("strong", {}, "Slipher"));
  if (!visit()) return main.replaceChildren(loginForm());
  const [, route = "cluster", id] = location.hash.match(/^#\/([a-z]+)(?:\/(\d{1,15}))?$/) ?? [];
  const page = Object.hasOwn(PAGES, route) ? PAGES[route] : PAGES.cluster;
  const draw = (id ? page.one : page.all) ?? (() => [el("h1", {}, "There is no such page")]);
  header.append(...navigation(route));
  main.replaceChildren(el("p.faint", {}, "Loading…"));
  const isWatched = () => !document.hidden && getSelection().isCollapsed && Date.now() - lastInput < ATTENTION_MS;
  const pause = () => new Promise((resume) => setTimeout(resume, 1000 * page.seconds));
  for (let drawn = null; mine === turn; await pause()) {
    if (drawn !== null && !isWatched()) continue;
    const parts = await (async () => draw(Number(id)))().catch((cause) => [el("pre.error", {}, cause.message)]);
    const fresh = el("div", {}, parts);
    // What has not changed stays, with its scrolling.
    if (mine === turn && !fresh.isEqualNode(drawn)) main.replaceChildren((drawn = fresh));
    if (!page.seconds) break;
  }
}

for (const input of ["pointermove", "pointerdown", "keydown"]) addEventListener(input, () => (lastInput = Date.now()));
addEventListener("hashchange", show);
show();
