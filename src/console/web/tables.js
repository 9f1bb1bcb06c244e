import { read } from "./api.js";
import { badge, bytes, clip, count, el, faint, figures, link, meter, section, spark, sum, table } from "./dom.js";

const INFO = `SELECT table_id, "schema" AS schema_name, "table" AS table_name,
  "schema" || '.' || "table" AS name, diststyle, sortkey1, unsorted, tbl_rows, skew_rows,
  estimated_visible_rows FROM svv_table_info`;
const ADVICE = `SELECT table_id, ddl, reason FROM svv_alter_table_recommendations WHERE "database" = current_database()`;

const keyOf = (it) => JSON.stringify([it.schema_name, it.table_name]);
const isEverywhere = (info) => /^(ALL|AUTO\(ALL\))$/.test(info.diststyle);
// A few rows are uneven by chance.
const isSkewed = (info, rows) => !isEverywhere(info) && Math.max(...rows) > 2 * Math.min(...rows) + 200;
const unsorted = ({ unsorted }) => (unsorted === null ? faint("–") : `${unsorted.toFixed(0)}%`);

const advice = (rows) =>
  section("The advisor suggests", table(rows, [
    ["Statement", (it) => el("code", {}, it.ddl), "wrap"],
    ["Why", (it) => it.reason, "wrap"],
  ], "Nothing, going by the statements so far."));

export async function tables() {
  const [infos, shares, sizes, suggestions] = await read(
    `${INFO} ORDER BY tbl_rows DESC, name`,
    "SELECT id, rows FROM stv_tbl_perm ORDER BY id, slice",
    "SELECT schema_name, table_name, SUM(stored_bytes) AS bytes FROM sys_column_storage GROUP BY 1, 2",
    ADVICE,
  );
  const [sharesOf, sizeOf] = [Map.groupBy(shares, (it) => it.id), new Map(sizes.map((it) => [keyOf(it), it.bytes]))];
  const rowsOf = (info) => sharesOf.get(info.table_id)?.map((it) => it.rows) ?? [];
  const spread = (it) => (isEverywhere(it) ? faint("on every node") : spark(rowsOf(it), isSkewed(it, rowsOf(it)) ? "warn" : ""));
  return [
    el("h1", {}, "Tables"),
    section(null, table(infos, [
      ["Table", (it) => link(`tables/${it.table_id}`, clip(it.name))],
      ["Distribution", (it) => clip(it.diststyle)],
      ["Rows per slice", spread],
      ["", (it) => isSkewed(it, rowsOf(it)) && badge("skewed", "warn")],
      ["Sort key", (it) => clip(it.sortkey1)],
      ["Unsorted", unsorted, "number"],
      ["Rows", (it) => count(it.estimated_visible_rows), "number"],
      ["Size", (it) => bytes(sizeOf.get(keyOf(it)) ?? 0), "number"],
    ], "No table that you may read has rows.")),
    advice(suggestions),
  ];
}

export async function oneTable(id) {
  const [[info], shares, columns, suggestions] = await read(
    `${INFO} WHERE table_id = ${id}`,
    `SELECT slice, rows FROM stv_tbl_perm WHERE id = ${id} ORDER BY slice`,
    `SELECT s.*, c.data_type FROM sys_column_storage s
      JOIN svv_table_info t ON t."schema" = s.schema_name AND t."table" = s.table_name
      JOIN svv_columns c ON c.table_schema = s.schema_name AND c.table_name = s.table_name AND c.column_name = s.column_name
      WHERE t.table_id = ${id} ORDER BY c.ordinal_position`,
    `${ADVICE} AND table_id = ${id}`,
  );
  if (!info) return [el("h1", {}, "There is no such table")];
  const [rows, largest] = [shares.map((it) => it.rows), Math.max(...columns.map((it) => it.stored_bytes))];
  const tone = isSkewed(info, rows) ? "warn" : "";
  return [
    el("h1", {}, info.name),
    figures({
      Rows: count(info.estimated_visible_rows),
      Size: bytes(sum(columns, (it) => it.stored_bytes)),
      Distribution: info.diststyle,
      "Sort key": info.sortkey1 ?? "none",
      Unsorted: unsorted(info),
    }),
    section("Columns", table(columns, [
      ["Column", (it) => clip(it.column_name)],
      ["Type", (it) => it.data_type],
      ["Encoding", (it) => it.encoding],
      ["Stored", (it) => meter(it.stored_bytes / largest, bytes(it.stored_bytes))],
      ["Raw", (it) => bytes(it.raw_bytes), "number"],
      ["Ratio", (it) => it.stored_bytes > 0 && `${(it.raw_bytes / it.stored_bytes).toFixed(1)}×`, "number"],
    ])),
    section("Rows per slice", table(shares, [
      ["Slice", (it) => it.slice],
      ["Rows, deleted ones included", (it) => meter(it.rows / Math.max(...rows), count(it.rows), tone)],
    ])),
    advice(suggestions),
  ];
}
