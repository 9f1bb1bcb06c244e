import { read } from "./api.js";
import { bytes, clip, clock, count, duration, el, faint, link, meter, section, status, sum, table } from "./dom.js";

const query = (id) => link(`queries/${id}`, id);
// The end of a path tells more than its beginning.
const fileName = (path) => Object.assign(clip(path?.split("/").slice(-2).join("/")), { title: path ?? "" });

const progress = (done, all) => (all > 0 ? meter(done / all, `${bytes(done)} of ${bytes(all)}`) : faint("from the client"));

// A row for each load, and beneath it one for each file that its slices are reading.
function inProgress(slices) {
  return [...Map.groupBy(slices, (it) => it.query)].flatMap(([id, load]) => {
    const done = sum(load, (it) => (it.bytes_to_load > 0 ? it.bytes_loaded : it.bytes_loaded_compressed));
    const whole = progress(done, sum(load, (it) => it.bytes_to_load + it.bytes_to_load_compressed));
    const files = [...Map.groupBy(load.filter((it) => it.current_file), (it) => it.current_file)].map(([path, readers]) => ({
      file: fileName(path),
      slices: readers.map((it) => it.slice).join(" "),
      progress: progress(sum(readers, (it) => it.current_file_bytes_loaded), sum(readers, (it) => it.current_file_bytes)),
    }));
    return [{ query: query(id), file: faint("the whole load"), progress: whole, lines: sum(load, (it) => it.lines) }, ...files];
  });
}

export async function loads() {
  const [running, past, files, rejected] = await read(
    "SELECT * FROM stv_load_state ORDER BY query, slice",
    "SELECT * FROM sys_query_history WHERE query_type = 'COPY' ORDER BY query_id DESC LIMIT 25",
    `SELECT query, filename, SUM(lines_scanned) AS lines, SUM(errors) AS errors FROM stl_load_commits
      GROUP BY 1, 2 ORDER BY 1 DESC, 2 LIMIT 50`,
    "SELECT * FROM stl_load_errors ORDER BY query DESC, filename, line_number LIMIT 50",
  );
  return [
    el("h1", {}, "Loads"),
    section("Running", table(inProgress(running), [
      ["Query", (it) => it.query],
      ["File", (it) => it.file],
      ["Read by slices", (it) => it.slices, "wrap"],
      ["Progress", (it) => it.progress],
      ["Lines", (it) => count(it.lines), "number"],
    ])),
    section("Latest", table(past, [
      ["Query", (it) => query(it.query_id)],
      ["Status", status],
      ["Statement", (it) => clip(it.query_text, "code")],
      ["Timeline", (it) => link(`timelines/${it.query_id}`, `session ${it.session_id}`)],
      ["Started, UTC", (it) => clock(it.start_time)],
      ["Elapsed", (it) => duration(it.elapsed_time), "number"],
    ])),
    section("Rejected rows", table(rejected, [
      ["Query", (it) => query(it.query)],
      ["File", (it) => fileName(it.filename)],
      ["Line", (it) => count(it.line_number), "number"],
      ["Column", (it) => it.colname, "wrap"],
      ["Reason", (it) => it.err_reason, "wrap"],
      ["Row", (it) => clip(it.raw_line, "code")],
    ])),
    section("Loaded files", table(files, [
      ["Query", (it) => query(it.query)],
      ["File", (it) => fileName(it.filename)],
      ["Lines", (it) => count(it.lines), "number"],
      ["Rejected", (it) => count(it.errors), "number"],
    ])),
  ];
}
