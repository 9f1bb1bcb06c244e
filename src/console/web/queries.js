import { read } from "./api.js";
import { clip, clock, count, duration, el, figures, link, section, status, table } from "./dom.js";
import { plan } from "./plan.js";

const PAST_ROWS = 100;

function cancelButton({ query_id, session_id }) {
  // The session may have gone on to another statement since the page was drawn.
  const sql = `SELECT pg_cancel_backend(session_id) FROM sys_query_history WHERE query_id = ${query_id} AND end_time IS NULL`;
  const onclick = ({ target }) => read(sql).catch((cause) => target.replaceWith(el("span.error", {}, cause.message)));
  return el("button", { onclick, title: `Cancel what session ${session_id} is running` }, "Cancel");
}

const COLUMNS = [
  ["Query", (it) => link(`queries/${it.query_id}`, it.query_id)],
  ["Status", status],
  ["Statement", (it) => clip(it.query_text, "code")],
  ["User", (it) => clip(it.username)],
  ["Session", (it) => link(`timelines/${it.query_id}`, it.session_id)],
  ["Started, UTC", (it) => clock(it.start_time)],
  ["Queued", (it) => duration(it.queue_time), "number"],
  ["Elapsed", (it) => duration(it.elapsed_time), "number"],
];

export async function queries() {
  const [all] = await read(
    `SELECT * FROM sys_query_history WHERE end_time IS NOT NULL OR session_id <> pg_backend_pid()
      ORDER BY end_time DESC NULLS FIRST, query_id LIMIT ${PAST_ROWS * 10}`,
  );
  const [active, past] = [all.filter((it) => it.end_time === null), all.filter((it) => it.end_time !== null)];
  return [
    el("h1", {}, "Queries"),
    section("Running and queued", table(active, [...COLUMNS, ["", cancelButton]])),
    section("Latest", table(past.slice(0, PAST_ROWS), COLUMNS)),
  ];
}

export async function query(id) {
  const [[it], steps] = await read(
    `SELECT * FROM sys_query_history WHERE query_id = ${id}`,
    `SELECT * FROM svl_query_summary WHERE query = ${id} ORDER BY stm, step`,
  );
  if (!it) return [el("h1", {}, "There is no such query")];
  const plans = [...Map.groupBy(steps, (step) => step.stm).values()];
  const lack = it.end_time === null ? "It is drawn once the statement has ended." : it.result_cache_hit === "t" ? "The result came from the cache." : "This statement had none.";
  return [
    el("h1", {}, `Query ${id} `, status(it), " ", it.end_time === null && cancelButton(it)),
    figures({
      Planning: duration(it.planning_time),
      Queued: duration(it.queue_time),
      Running: duration(it.execution_time),
      "Rows returned": count(it.returned_rows),
      User: it.username,
      Session: link(`timelines/${it.query_id}`, it.session_id),
    }),
    section(null, el("pre", {}, it.query_text), it.error_message && el("pre.error", {}, it.error_message)),
    ...plans.map((steps, at) => section(plans.length > 1 ? `Plan ${at + 1} of ${plans.length}` : "Plan", plan(steps))),
    plans.length === 0 && section("Plan", el("span.faint", {}, lack)),
  ];
}
