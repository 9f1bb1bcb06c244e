// One connection's statements along a common axis of time.

import { read } from "./api.js";
import { clip, clock, count, duration, el, figures, link, section, status, sum, table, toneOf, track } from "./dom.js";

const MAX_STATEMENTS = 300;

// `id` is that of any of its statements.
export async function timeline(id) {
  const [[known]] = await read(`SELECT session_id, transaction_id >> 32 AS era FROM sys_query_history WHERE query_id = ${id}`);
  if (!known) return [el("h1", {}, "There is no such session")];
  // A process id comes round again after a restart. A transaction's id has the leader's epoch in its upper half.
  const [latest] = await read(
    `SELECT *, DATEDIFF(microsecond, TIMESTAMP '2000-01-01', start_time) AS start FROM sys_query_history
      WHERE session_id = ${known.session_id} AND transaction_id >> 32 = ${known.era} ORDER BY query_id DESC LIMIT ${MAX_STATEMENTS}`,
  );
  const all = latest.reverse();
  const span = Math.max(...all.map((it) => it.start + it.elapsed_time)) - all[0].start;
  return [
    el("h1", {}, `Session ${known.session_id}`),
    figures({
      User: all[0].username,
      "Since, UTC": clock(all[0].start_time),
      Statements: count(all.length),
      Span: duration(span),
      Busy: duration(sum(all, (it) => it.elapsed_time)),
    }),
    section("Timeline", table(all, [
      ["Statement", (it) => link(`queries/${it.query_id}`, clip(it.query_text, "code"))],
      ["Status", status],
      ["", (it) => track(it.elapsed_time / span, toneOf(it.status), (it.start - all[0].start) / span), "wide"],
      ["Elapsed", (it) => duration(it.elapsed_time), "number"],
    ])),
  ];
}
