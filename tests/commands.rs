//! `slipher sql` and `slipher demo`, as a script would run them: with no terminal.

use std::fs;

use tokio::process::Command;

use crate::support::{Cluster, Layout, Scratch, assert_mentions, finish, wait_until};

fn client(cluster: &Cluster, arguments: [&str; 2]) -> Command {
    let mut command = cluster.scratch.slipher(&format!("sql {}", cluster.url));
    command.args(arguments);
    command
}

#[tokio::test]
async fn the_client_runs_a_command() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 1 }).await;
    let output = finish(&mut client(&cluster, ["-c", "SELECT 6 * 7 AS answer"]))
        .await
        .output();
    for part in ["answer", "42", "(1 row)"] {
        assert_mentions(&output, part);
    }

    let complaint = finish(&mut client(&cluster, ["-c", "SELECT * FROM missing"]))
        .await
        .complaint();
    assert_mentions(&complaint, "missing");
}

#[tokio::test]
async fn the_client_runs_a_file() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 1 }).await;
    cluster.scratch.write(
        "script.sql",
        "CREATE TABLE notes (note VARCHAR(20));
         -- A comment; and a semicolon in a string.
         INSERT INTO notes
         VALUES ('one; two');
         SELECT note FROM notes",
    );
    let output = finish(&mut client(&cluster, ["-f", "script.sql"]))
        .await
        .output();
    assert_mentions(&output, "one; two");
    assert_eq!(
        cluster.session().await.rows("SELECT * FROM notes").await,
        ["one; two"]
    );
}

#[tokio::test]
async fn the_client_ends_statements_where_the_server_does() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 1 }).await;
    let script = r"SET standard_conforming_strings TO on; SELECT 'C:\' AS p; SELECT 'a;b' AS q;
        /* /* nested */ ; SELECT 1 / 0; */ SELECT '\.' AS r;
        RESET standard_conforming_strings; SELECT '\';' AS s";
    let output = finish(client(&cluster, ["-c", script]).arg("--csv")).await;
    assert_eq!(output.output(), "p\nC:\\\nq\na;b\nr\n\"\\.\"\ns\n';\n");
}

#[tokio::test]
async fn the_client_describes_and_copies_and_writes_each_format() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 1 }).await;
    let run = async |sql| finish(&mut client(&cluster, ["-c", sql])).await.output();
    let rows = "1,t,\"a,\"\"b\"\"\",12345678901234567890.50\n2,f,,\n";
    cluster.scratch.write(
        "in put.csv",
        format!("\u{feff}{}", rows.replace('\n', "\r\n")),
    );
    run(r#"CREATE TABLE "it's (odd)" (n INT PRIMARY KEY DISTKEY, b BOOL, s VARCHAR(9), d DECIMAL(22, 2) DEFAULT 7);
        CREATE VIEW v AS SELECT 1 AS one; CREATE SCHEMA shop; CREATE TABLE shop.sales (n INT);
        CREATE FUNCTION twice(INT) RETURNS INT IMMUTABLE AS $$ SELECT 2 * $1 $$ LANGUAGE sql"#).await;
    assert_eq!(
        run(r#"\copy "it's (odd)" from 'in put.csv' csv emptyasnull"#).await,
        "COPY 2\n"
    );
    assert_eq!(
        run(r#"\copy (SELECT * FROM "it's (odd)" ORDER BY n) TO out.csv CSV"#).await,
        "COPY 2\n"
    );
    assert_eq!(
        fs::read_to_string(cluster.scratch.path("out.csv")).unwrap(),
        rows
    );

    let all = r#"SELECT * FROM "it's (odd)" ORDER BY n"#;
    let written = async |flag| {
        finish(client(&cluster, ["-c", all]).arg(flag))
            .await
            .output()
    };
    assert_eq!(written("--csv").await, format!("n,b,s,d\n{rows}"));
    let json = [
        r#"{"n":1,"b":true,"s":"a,\"b\"","d":12345678901234567890.50}"#,
        r#"{"n":2,"b":false,"s":null,"d":null}"#,
    ];
    assert_eq!(written("--json").await, json.join("\n") + "\n");
    assert_mentions(&written("-x").await, "-[ RECORD 2 ]\nn | 2\nb | f\n");

    for (command, present, absent) in [
        (r"\d", "it's (odd)", "stv_"),
        (r"\dt", "it's (odd)", "view"),
        (r"\dt SHOP.s*", "sales", "odd"),
        (r"\dv+", "description", "odd"),
        (r#"\d "it's (odd)""#, "PRIMARY KEY (n)", "CREATE"),
        (r"\d it*", "numeric(22,2)", "CREATE"),
        (r"\d+ shop.sales", "CREATE TABLE", "odd"),
        (r"\d stv_slices", "localslice", "odd"),
        (r"\dn", "shop", "pg_"),
        (r"\df", "twice", "odd"),
        (r"\du", "admin", "odd"),
        (r"\dp v", "privileges", "odd"),
        (r"\l", "dev", "odd"),
    ] {
        let output = run(command).await;
        assert!(
            output.contains(present) && !output.contains(absent),
            "{command}\n{output}"
        );
    }
}

#[tokio::test]
async fn the_client_reads_libpqs_variables_and_exits_as_psql_does() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 1 }).await;
    cluster
        .session()
        .await
        .run("CREATE USER ann PASSWORD 'Ann-secret-1'")
        .await;
    cluster.scratch.write("bad.sql", "SELECT * FROM missing;");
    let port = cluster.sql_address().split_once(':').unwrap().1;
    let run = async |password, arguments: [&str; 2]| {
        let variables = [
            ("PGHOST", "localhost"),
            ("PGPORT", port),
            ("PGUSER", "ann"),
            ("PGPASSWORD", password),
            ("PGAPPNAME", "nightly"),
        ];
        finish(
            cluster
                .scratch
                .slipher("sql --csv")
                .args(arguments)
                .envs(variables),
        )
        .await
    };
    let who = "SELECT current_user, current_setting('application_name')";
    assert_mentions(
        &run("Ann-secret-1", ["-c", who]).await.output(),
        "ann,nightly",
    );
    for (password, arguments, code) in [
        ("Ann-secret-1", ["-c", "SELECT * FROM missing"], 1),
        ("Ann-secret-1", ["-f", "absent.sql"], 1),
        ("Ann-secret-1", ["--no-such", "flag"], 1),
        ("wrong", ["-c", "SELECT 1"], 2),
        (
            "Ann-secret-1",
            [
                "-c",
                "SELECT pg_terminate_backend(pg_backend_pid()); SELECT 1",
            ],
            2,
        ),
        ("Ann-secret-1", ["-f", "bad.sql"], 3),
    ] {
        assert_eq!(
            run(password, arguments).await.status.code(),
            Some(code),
            "{arguments:?}"
        );
    }
}

/// The demo, with a temporary directory of its own.
fn demo(scratch: &Scratch, scale: &str) -> Command {
    fs::create_dir_all(scratch.path("tmp")).unwrap();
    let mut command = scratch.slipher(&format!("demo --scale {scale}"));
    command.env("TMPDIR", scratch.path("tmp"));
    command
}

fn temporary_files(scratch: &Scratch) -> usize {
    fs::read_dir(scratch.path("tmp")).unwrap().count()
}

#[tokio::test]
async fn the_demo_shows_plans_and_answers_and_cleans_up() {
    let scratch = Scratch::new();
    let output = finish(&mut demo(&scratch, "0.005")).await.output();
    for part in [
        "Seq Scan on lineorder",
        "DS_DIST_NONE",
        "DS_DIST_ALL_NONE",
        "revenue",
        " ms",
    ] {
        assert_mentions(&output, part);
    }
    assert_eq!(output.contains("unoptimised"), cfg!(debug_assertions));
    assert_eq!(temporary_files(&scratch), 0);
}

#[tokio::test]
async fn an_interrupted_demo_cleans_up() {
    let scratch = Scratch::new();
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut process = scratch.spawn("demo", &mut demo(&scratch, "1"));
        process.announcement("Started ").await;
        wait_until("the demo's directory", async || {
            temporary_files(&scratch) > 0
        })
        .await;
        assert_eq!(process.stop(signal).await.code(), Some(128 + signal));
        assert_eq!(temporary_files(&scratch), 0);
    }
}

#[tokio::test]
async fn the_demo_refuses_a_scale_out_of_range() {
    let scratch = Scratch::new();
    assert_mentions(
        &finish(&mut demo(&scratch, "0")).await.complaint(),
        "--scale",
    );
}
