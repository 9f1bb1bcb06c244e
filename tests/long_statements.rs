//! Statements that are long, or costly to plan, keep within the leader's memory and can be stopped.

use tokio_postgres::NoTls;

use crate::support::{Cluster, Layout, Session, assert_mentions};

/// Enough for several pieces, and for several windows of text.
const ROWS: usize = 9000;

fn listed(count: usize, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(", ")
}

/// Short, but with 90,000 columns in its plan.
fn wide_union() -> String {
    let columns = listed(300, |n| format!("{n} AS c{n}"));
    let union = ["SELECT * FROM w"; 300].join(" UNION ALL ");
    format!("WITH w AS (SELECT {columns}) SELECT COUNT(c7) FROM ({union})")
}

#[tokio::test]
async fn a_long_insert_stores_every_kind_of_cell() {
    let cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;
    session
        .run(
            "CREATE TABLE t (id INT IDENTITY, n INT, note VARCHAR(40) DEFAULT 'none',
                 day DATE, chance FLOAT DEFAULT RANDOM(), doc SUPER)",
        )
        .await;
    let cell = |n: usize| match n % 7 {
        0 => ("'é, ''a''); -- ('".to_owned(), "é, 'a'); -- (".to_owned()),
        1 => ("DEFAULT".to_owned(), "none".to_owned()),
        2 => (format!("{n}"), format!("{n}")),
        3 => (format!("/* ', */ 'a' || {n} -- ,'\n"), format!("a{n}")),
        4 => ("$x$, $$ ,$x$".to_owned(), ", $$ ,".to_owned()),
        5 => (
            "CASE WHEN RANDOM() < 2 THEN 'b' ELSE (1 / 0)::VARCHAR END".to_owned(),
            "b".to_owned(),
        ),
        _ => ("COALESCE(NULL, 'c ')".to_owned(), "c ".to_owned()),
    };
    let rows = listed(ROWS, |n| {
        format!("(JSON_PARSE('[{n}]'), -{n}, '2024-02-29', {})", cell(n).0)
    });
    session
        .run(&format!(
            "INSERT INTO public.t (doc, n, day, note) VALUES {rows}"
        ))
        .await;
    let expected = (0..ROWS).map(|n| format!("{n}|{}|2024-02-29|[{n}]", cell(n).1));
    let stored = session.rows("SELECT -n, note, day, doc FROM t ORDER BY 1");
    assert_eq!(stored.await, Vec::from_iter(expected));
    let counts = "SELECT COUNT(DISTINCT id), COUNT(DISTINCT chance) FROM t";
    assert_eq!(session.row(counts).await, format!("{ROWS}|{ROWS}"));
    let blanks = session.row("SELECT COUNT(*) FROM t WHERE note = 'c'").await;
    assert_eq!(blanks, (ROWS / 7).to_string());
}

#[tokio::test]
async fn a_long_insert_keeps_its_order_its_parameters_and_its_clauses() {
    let cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;
    let create =
        "CREATE TABLE t (k INT PRIMARY KEY ENFORCED, n INT); CREATE TABLE u (k INT, n INT)";
    session.run(create).await;
    let rows = listed(ROWS, |n| format!("({}, {n})", n % 4000));
    session
        .run(&format!(
            "INSERT INTO t VALUES {rows} ON CONFLICT DO NOTHING"
        ))
        .await;
    let kept = session.row("SELECT COUNT(*), MAX(n) FROM t").await;
    assert_eq!(kept, "4000|3999");

    let script = format!(
        "INSERT INTO u VALUES {rows} LIMIT 5000; INSERT INTO u VALUES {rows} UNION ALL SELECT 1, 1;
         SET standard_conforming_strings TO on; INSERT INTO u VALUES (LEN('\\\\'), -1), {rows}"
    );
    session.run(&script).await;
    let sql = format!("INSERT INTO u VALUES ($1, -2), {rows}, ($2, -3)");
    let added = session.client.execute(&sql, &[&7, &8]).await.unwrap();
    assert_eq!(added, ROWS as u64 + 2);
    let count = session.row("SELECT COUNT(*) FROM u WHERE n >= 0").await;
    assert_eq!(count, (5001 + 3 * ROWS).to_string());
    let marked = session.rows("SELECT k FROM u WHERE n < 0 ORDER BY n DESC");
    assert_eq!(marked.await, ["2", "7", "8"]);
}

#[tokio::test]
async fn a_fault_in_a_long_insert_is_pointed_at_and_nothing_is_stored() {
    let cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;
    session.run("CREATE TABLE t (n INT, note VARCHAR)").await;
    for (row, code, subject) in [
        ("('ten', 'a')", "22P02", Some("'ten'")),
        ("(1, nowhere)", "42703", Some("nowhere")),
        ("(1, 'a') (2, 'b')", "42601", Some("(2, 'b')")),
        ("(1, 'a' 77 + 1)", "42601", Some("77 + 1")),
        ("(1)", "42601", None),
        ("((SELECT 1), 'a')", "0A000", None),
        ("(1 / 0, 'a')", "22012", None),
    ] {
        for place in [0, ROWS / 2, ROWS - 1] {
            let rows = listed(ROWS, |n| match n == place {
                true => row.to_owned(),
                false => format!("({n}, 'é')"),
            });
            let sql = format!("INSERT INTO t VALUES (1, 'a'); INSERT INTO t VALUES {rows}");
            let error = session.error(&sql).await;
            assert_eq!(error.code().code(), code, "{row} at {place}");
            if let Some(subject) = subject {
                let position = sql[..sql.find(subject).unwrap()].chars().count() as u32 + 1;
                let expected = tokio_postgres::error::ErrorPosition::Original(position);
                assert_eq!(error.position(), Some(&expected), "{row} at {place}");
            }
        }
    }
    assert_eq!(session.row("SELECT COUNT(*) FROM t").await, "0");
}

#[tokio::test]
async fn planning_keeps_within_the_budget_and_gives_its_memory_back() {
    let cluster = Cluster::with_memory(Layout::Processes, "16MB").await;
    let session = cluster.session().await;
    session.run("CREATE TABLE t (n INT)").await;
    let among = |count| format!("SELECT 1 IN ({})", listed(count, |n| n.to_string()));
    for sql in [among(500_000), " ".repeat(8 << 20), wide_union()] {
        let error = session.error(&sql).await;
        assert_eq!(error.code().code(), "53200");
        assert_mentions(error.hint().unwrap(), "--memory");
    }
    let failed = "SELECT error_message FROM sys_query_history WHERE query_text LIKE 'WITH w%'";
    assert_eq!(session.row(failed).await, "out of memory");
    // As one syntax tree, these rows would be refused too.
    let rows = listed(200_000, |n| format!("({n})"));
    session.run(&format!("INSERT INTO t VALUES {rows}")).await;
    assert_eq!(session.row("SELECT MAX(n) FROM t").await, "199999");

    let batch = format!(
        "INSERT INTO t VALUES {};",
        listed(1000, |n| format!("({n})"))
    );
    let batches = (0..100).map(|number| format!("PREPARE batch{number} AS {batch}"));
    session.run(&String::from_iter(batches)).await;
    assert_eq!(session.run("EXECUTE batch99").await.count, 1000);

    let mut prepared = 0;
    let prepare = |number| format!("PREPARE p{number} AS {}", among(10_000));
    while session.try_run(&prepare(prepared)).await.is_ok() {
        prepared += 1;
        assert!(prepared < 100, "prepared statements are not counted");
    }
    session.run("DEALLOCATE ALL").await;
    assert_eq!(session.row(&among(10_000)).await, "t");
}

#[tokio::test]
async fn planning_holds_up_no_login_and_can_be_stopped() {
    let cluster = Cluster::start(Layout::Processes).await;
    let planning = "SELECT COUNT(*) FROM sys_query_history WHERE status = 'planning' AND query_text LIKE 'WITH w%'";
    let sql = wide_union();
    // One for each of the leader's threads.
    let threads = std::thread::available_parallelism().unwrap().get().min(4);
    let sessions = futures::future::join_all((0..threads).map(|_| cluster.session())).await;
    let errors = futures::future::join_all(sessions.iter().map(|it| it.code(&sql)));
    let interrupt = async {
        let other: Session = cluster.session().await;
        other.wait_for_rows(planning, &[&threads.to_string()]).await;
        for session in &sessions {
            let token = session.client.cancel_token();
            token.cancel_query(NoTls).await.unwrap();
        }
    };
    let (codes, ()) = tokio::join!(errors, interrupt);
    assert_eq!(codes, vec!["57014"; threads]);

    sessions[0].run("SET statement_timeout TO 50").await;
    assert_eq!(sessions[0].code(&sql).await, "57014");
    let other = cluster.session().await;
    let began = "SELECT DISTINCT status, queue_time + execution_time FROM sys_query_history WHERE query_text LIKE 'WITH w%'";
    assert_eq!(other.rows(began).await, ["canceled|0"]);

    sessions[0].run("RESET statement_timeout").await;
    let shut_down = async {
        other.wait_for_rows(planning, &["1"]).await;
        cluster.leader.signal(libc::SIGTERM);
    };
    let (code, ()) = tokio::join!(sessions[0].code(&sql), shut_down);
    assert_eq!(code, "57P01");
}
