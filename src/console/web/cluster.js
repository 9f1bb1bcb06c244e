import { read } from "./api.js";
import { badge, bytes, count, el, faint, figures, meter, section, sum, table } from "./dom.js";

function usage(used, size, text = `${bytes(used)} of ${bytes(size)}`) {
  if (size === null) return faint("unknown");
  return meter(used / size, text, used / size > 0.9 ? "bad" : "");
}

const slices = (list) => list.replaceAll(",", " ") || faint("none");
const trouble = (number, tone) => (number > 0 ? badge(count(number), tone) : "0");

export async function cluster() {
  const [nodes, copies, servers, rows] = await read(
    "SELECT * FROM stv_nodes ORDER BY node",
    "SELECT * FROM stv_slice_copies ORDER BY slice",
    "SELECT slice, node FROM stv_slices",
    // Every node has the rows of ALL and AUTO(ALL), and shows them under its first slice.
    `SELECT CASE WHEN dist_style NOT IN (8, 10) THEN slice END AS slice, SUM(rows) AS rows FROM stv_tbl_perm
      WHERE dist_style NOT IN (8, 10) OR slice = 0 GROUP BY 1`,
  );
  const serverOf = new Map(servers.map((it) => [it.slice, it.node]));
  const rowsOf = new Map(rows.map((it) => [it.slice, it.rows]));
  const most = Math.max(...rows.filter((it) => it.slice !== null).map((it) => it.rows));
  const up = nodes.filter((node) => node.state !== "down").length;
  const [missing, unavailable] = [sum(copies, (it) => it.missing_copies), sum(copies, (it) => it.unavailable_files)];
  const [word, tone] =
    unavailable > 0 ? ["Rows unavailable", "bad"] : missing > 0 || up < nodes.length ? ["Degraded", "warn"] : ["Healthy", "good"];
  const rowsMeter = ({ slice }) => {
    const text = count(rowsOf.get(slice) ?? 0);
    return slice === null ? text : meter(rowsOf.get(slice) / most, text);
  };
  return [
    el("h1", {}, "Cluster"),
    figures({
      Health: el(`span.${tone}`, {}, word),
      "Nodes up": `${up} of ${nodes.length}`,
      Slices: count(servers.length),
      "Missing copies": count(missing),
    }),
    section("Nodes", table(nodes, [
      ["Node", (it) => it.node],
      ["Address", (it) => it.address],
      ["State", (it) => badge(it.state, { up: "good", down: "bad" }[it.state] ?? "warn")],
      ["Serves slices", (it) => slices(it.serves_slices), "wrap"],
      ["Holds slices", (it) => slices(it.holds_slices), "wrap"],
      ["Memory", (it) => usage(it.memory_used_bytes, it.memory_budget_bytes)],
      ["Disk", (it) => usage(it.disk_bytes - it.disk_free_bytes, it.disk_bytes, `${bytes(it.disk_free_bytes)} free`)],
      ["Files", (it) => count(it.files), "number"],
      ["Missing", (it) => trouble(it.missing_files, "warn"), "number"],
    ])),
    section("Slices", table(copies, [
      ["Slice", (it) => it.slice ?? faint("DISTSTYLE ALL")],
      ["Served by", (it) => (it.slice === null ? faint("every node") : `node ${serverOf.get(it.slice)}`)],
      ["Rows", rowsMeter],
      ["Files", (it) => count(it.files), "number"],
      ["Missing copies", (it) => trouble(it.missing_copies, "warn"), "number"],
      ["Unavailable files", (it) => trouble(it.unavailable_files, "bad"), "number"],
    ])),
  ];
}
