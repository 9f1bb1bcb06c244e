"""Drives every page of the console in headless Chromium, on a loaded cluster of three nodes."""

import argparse
import csv
import gzip
import os
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psycopg
from engines import Slipher, load_slipher
from workload import generate

from browser import browser, wait_until

MARKUP = "<img src=x onerror=alert(1)>"
TABLE = f"""{MARKUP}'";--\\"""
QUOTED = '"' + TABLE.replace('"', '""') + '"'
ENDLESS = "SELECT COUNT(*) FROM lineorder a, lineorder b WHERE a.lo_revenue + b.lo_tax = 1"


def prepare(sql, workload, folder):
    load_slipher(sql, workload)
    sql.execute(f'CREATE TABLE {QUOTED} ("</td><script>" VARCHAR(60), n INT) DISTKEY (n)')
    rows = [f"{MARKUP}|7"] * 1000 + [f"=1+1|{MARKUP}"]
    (folder / "<b>.txt").write_text("\n".join(rows))
    sql.execute(f"COPY {QUOTED} FROM 's3://{folder.name}/<b>.txt' MAXERROR 5")
    sql.execute("CREATE USER ann PASSWORD 'Ann-secret-1'; GRANT SELECT ON part TO ann")
    for query in workload.queries()[3:7]:
        sql.execute(query.sql)


def the_login_refuses_a_wrong_password(page, _):
    page.log_in("ann", "wrong")
    page.expect("password authentication failed")
    page.save("login")
    page.driver.get_log("browser")
    page.log_in("admin", "")


def the_cluster_page_shows_each_node(page, _):
    page.expect("Healthy", "3 of 3", "of 1.0 GB")
    assert page.texts(".badge") == ["up"] * 3
    page.save("cluster")


def the_tables_page_shows_skew_and_columns(page, cluster):
    page.open("Tables")
    with cluster.connect() as sql:
        [(rows,)] = sql.execute("SELECT COUNT(*) FROM lineorder")
    page.expect(TABLE, f"{rows:,}", "ALTER DISTSTYLE EVEN")
    [skewed] = [row for row in page.texts("section:first-of-type tr") if "skewed" in row]
    assert TABLE in skewed
    page.save("tables")
    page.click("a", "lineorder")
    page.expect("lo_revenue", "Rows per slice")
    page.save("table")
    page.open("Tables")
    page.click("a", MARKUP)
    page.expect("</td><script>", "1,000")


def a_plan_is_drawn_in_stages(page, _):
    page.open("Queries")
    page.click("a", "", beside="c_nation")
    page.expect("Seq Scan on lineorder", "moved between nodes", "LEADER", "STAGE 1")
    assert len(page.texts(".step.costliest")) == 1
    page.save("query")


def a_running_query_is_cancelled(page, cluster):
    page.open("Queries")
    with cluster.connect() as sql, ThreadPoolExecutor() as threads:
        running = threads.submit(sql.execute, f"{ENDLESS} /* {MARKUP} */")
        try:
            page.expect(MARKUP, "running", within="section:first-of-type")
            page.save("queries")
            page.click("button", "Cancel")
            assert isinstance(running.exception(60), psycopg.errors.QueryCanceled)
        finally:
            sql.cancel()
    page.expect("canceled")
    assert "sys_query_history" not in page.expect()


def a_load_shows_as_it_runs_and_on_its_timeline(page, cluster):
    page.open("Loads")
    page.expect("<b>.txt", f"=1+1|{MARKUP}", "1,001")
    with cluster.connect() as sql, ThreadPoolExecutor() as threads:
        sql.execute("CREATE TEMP TABLE staged DISTSTYLE EVEN AS SELECT p_partkey FROM part")
        # Gzip's members may follow one another, so a small file holds two billion lines.
        (page.downloads / "endless.gz").write_bytes(gzip.compress(b"1\n" * 2_000_000) * 1000)
        threads.submit(sql.execute, "COPY staged FROM 's3://bucket/endless.gz' GZIP")
        try:
            page.expect("bucket/endless.gz", "MB", within="section:first-of-type")
            page.save("loads")
        finally:
            sql.cancel()
        with sql.cursor().copy("COPY staged FROM STDIN") as copy:
            copy.write("1234567\n" * 500_000)
            page.expect("from the client")
            page.click("a", "session", beside="STDIN")
            page.expect("Timeline", "CREATE TEMP TABLE", "FROM STDIN")
        sql.execute("DELETE FROM staged WHERE p_partkey > 100")
        page.expect("DELETE FROM staged")
    page.save("timeline")


def the_editor_runs_cancels_and_downloads(page, _):
    page.open("Editor")
    page.type(
        "textarea",
        f"BEGIN; SELECT *, '=1+1' AS \"@sum\", -n AS less, NULL AS nil FROM {QUOTED} UNION ALL SELECT 'é,\"', 1, '-', -1, NULL ORDER BY 2",
    )
    page.click("button", "Run")
    page.expect(MARKUP, "1,001 rows, of which 1,000 are shown")
    page.save("editor")
    page.click("button", "Download CSV")
    wait_until("the download", (page.downloads / "result.csv").exists)
    with (page.downloads / "result.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[:3] == [
        ["</td><script>", "n", "'@sum", "less", "nil"],
        ['é,"', "1", "'-", "-1", ""],
        [MARKUP, "7", "'=1+1", "-7", ""],
    ]
    assert len(rows) == 1002

    page.type("textarea", ENDLESS)
    page.click("button", "Run")
    wait_until("the cancel", lambda: page.click("button", "Cancel") or page.texts("pre.error"))
    page.expect("canceling statement")
    page.type("textarea", "SELECT 1")
    page.click("button", "Run")
    page.expect("current transaction is aborted")


def a_lost_node_shows(page, cluster):
    page.open("Cluster")
    os.kill(cluster.process_ids[1], signal.SIGKILL)
    page.expect("Degraded", "2 of 3", "down")
    page.save("degraded")


def a_user_sees_only_what_they_may(page, _):
    page.click("button", "Log out")
    page.log_in("ann", "Ann-secret-1")
    page.expect("ann on dev", within="header")
    for tab, shown in [("Tables", "public.part"), ("Queries", "None."), ("Loads", "None.")]:
        page.open(tab)
        text = page.expect(shown)
        assert "lineorder" not in text and MARKUP not in text, text


def main():
    parser = argparse.ArgumentParser(prog="benches/python tests/console", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="slipher")
    parser.add_argument("--generator", type=Path, required=True, help="write-workload")
    parser.add_argument("--screenshots", type=Path, help="a folder for a picture of each page")
    options = parser.parse_args()
    workload = generate("ssb", 0.02, options.generator)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "bucket")
        folder.mkdir()
        os.environ["SLIPHER_S3_DIR"] = scratch
        slipher = Slipher(options.binary.resolve(), Path(scratch, "data"), workload.dir, 3, "1GB")
        with replace(slipher, slices=2).started() as cluster:
            with cluster.connect() as sql:
                prepare(sql, workload, folder)
            with browser(cluster.console, folder, options.screenshots) as page:
                for check in [
                    the_login_refuses_a_wrong_password,
                    the_cluster_page_shows_each_node,
                    the_tables_page_shows_skew_and_columns,
                    a_plan_is_drawn_in_stages,
                    a_running_query_is_cancelled,
                    a_load_shows_as_it_runs_and_on_its_timeline,
                    the_editor_runs_cancels_and_downloads,
                    a_lost_node_shows,
                    a_user_sees_only_what_they_may,
                ]:
                    check(page, cluster)
                    assert page.texts("main img, main script, main b b") == []
                    assert page.driver.get_log("browser") == []
                    print("ok:", check.__name__.replace("_", " "), flush=True)


main()
