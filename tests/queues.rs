//! Who waits for whom, and the ways to stop a statement or a session.

use futures::SinkExt;

use crate::support::{Cluster, Layout, Scratch, Session, assert_mentions, finish, wait_until};

const ENDLESS: &str =
    "SELECT COUNT(*) FROM numbers a, numbers b, numbers c WHERE a.n + b.n + c.n < 0";
const STATES: &str = "SELECT service_class, state FROM stv_wlm_query_state ORDER BY query";
const ONE: Layout = Layout::OneProcess { slices: 2 };

async fn with_numbers(cluster: Cluster) -> (Cluster, [Session; 3]) {
    let numbers = (0..20_000).map(|n| n.to_string());
    cluster
        .create("numbers", "(n INT) DISTSTYLE EVEN", numbers)
        .await;
    let sessions = [
        cluster.session().await,
        cluster.session().await,
        cluster.session().await,
    ];
    (cluster, sessions)
}

#[tokio::test]
async fn a_full_queue_holds_back_all_but_short_queries_and_other_queues() {
    let queues = r#"[
        {"query_group": ["report*"], "query_group_wild_card": 1, "query_concurrency": 2},
        {"user": ["admin"], "query_concurrency": 1},
        {},
        {"short_query_queue": true}
    ]"#;
    let (_cluster, [analyst, writer, admin]) =
        with_numbers(Cluster::with_queues(Layout::Processes, queues).await).await;
    let (analyst_id, insert) = (analyst.process_id().await, "INSERT INTO numbers VALUES (1)");
    let write = async {
        admin.wait_for_rows(STATES, &["7|Running"]).await;
        writer.run(insert).await.count
    };
    let watch = async {
        admin
            .wait_for_rows(STATES, &["7|Running", "7|QueuedWaiting"])
            .await;
        assert_eq!(admin.row("SELECT MAX(n) FROM numbers").await, "19999");
        for group in ["reporting", "superuser"] {
            admin
                .run(&format!("SET query_group TO '{group}'; {insert}"))
                .await;
        }
        admin.run(&format!("CANCEL {analyst_id} 'Too long'")).await;
    };
    let (error, written, ()) = tokio::join!(analyst.error(ENDLESS), write, watch);
    assert_eq!(
        (error.code().code(), error.message(), written),
        ("57014", "Too long", 1)
    );

    let sql = "SELECT query_type, query_label, service_class_id, status FROM sys_query_history
        WHERE service_class_id IS NOT NULL ORDER BY query_id";
    let expected = [
        "COPY|default|7|success",
        "SELECT|default|7|canceled",
        "INSERT|default|7|success",
        "SELECT|default|14|success",
        "INSERT|reporting|6|success",
        "INSERT|superuser|5|success",
    ];
    assert_eq!(admin.rows(sql).await, expected);
    admin
        .run("SET query_group TO report; SET wlm_query_slot_count TO 2")
        .await;
    admin.run(insert).await;
    admin.run("SET wlm_query_slot_count TO 3").await;
    assert_eq!(admin.code(insert).await, "22023");
}

#[tokio::test]
async fn nobody_who_waits_for_a_lock_or_a_client_holds_a_slot() {
    let cluster = Cluster::with_queues(ONE, r#"[{"query_concurrency": 1}]"#).await;
    let (cluster, [holder, waiter, reader]) = with_numbers(cluster).await;
    holder
        .run("CREATE TABLE loaded (n INT) DISTSTYLE EVEN")
        .await;
    holder.run("BEGIN; LOCK numbers").await;
    let delete = waiter.blocked("DELETE FROM numbers").await;
    reader
        .run("BEGIN; DECLARE c CURSOR FOR SELECT a.n FROM numbers a, numbers b; FETCH 1 FROM c")
        .await;
    let loader = cluster.session().await;
    let sink = loader
        .client
        .copy_in("COPY loaded FROM STDIN")
        .await
        .unwrap();
    let mut sink = std::pin::pin!(sink);
    sink.send(&b"1\n"[..]).await.unwrap();
    holder
        .wait_for_rows(STATES, &["6|Returning", "6|Returning"])
        .await;

    let locks = format!(
        "SELECT lock_status FROM stv_locks WHERE lock_owner_pid = {} OR lock_status LIKE 'Wait%' ORDER BY 1",
        holder.process_id().await
    );
    assert_eq!(
        holder.rows(&locks).await,
        ["Holding write lock", "Waiting for lock"]
    );
    holder.run("INSERT INTO numbers VALUES (1); COMMIT").await;
    assert_eq!(delete.await.unwrap().count, 20_001);
    assert_eq!(sink.finish().await.unwrap(), 1);
}

#[tokio::test]
async fn a_query_that_only_seemed_short_moves_to_its_queue() {
    let (_cluster, [analyst, admin, _]) = with_numbers(Cluster::start(ONE).await).await;
    // The planner takes these filters to leave few rows, and they leave all.
    let sql = "WITH few AS (SELECT n FROM numbers WHERE n / 20000 = 0 AND n / 20001 = 0 AND n / 20002 = 0 AND n / 20003 = 0)
        SELECT COUNT(*) FROM few a, few b, few c WHERE a.n + b.n + c.n < 0";
    let cancel = format!("SELECT pg_cancel_backend({})", analyst.process_id().await);
    let watch = async {
        admin.wait_for_rows(STATES, &["14|Running"]).await;
        admin.wait_for_rows(STATES, &["6|Running"]).await;
        admin.row(&cancel).await
    };
    let (code, found) = tokio::join!(analyst.code(sql), watch);
    assert_eq!((&*code, &*found), ("57014", "1"));
}

#[tokio::test]
async fn steady_readers_do_not_keep_the_fast_lane() {
    let (cluster, [viewer, ..]) = with_numbers(Cluster::start(ONE).await).await;
    let mut readers = Vec::new();
    for _ in 0..8 {
        let reader = cluster.session().await;
        let declare = "BEGIN; DECLARE c CURSOR FOR
            SELECT a.n FROM numbers a JOIN numbers b ON a.n / 20000 = b.n / 20000";
        reader.run(declare).await;
        reader.run("FETCH 1 FROM c").await;
        readers.push(reader);
    }
    let reading = futures::future::join_all(readers.iter().map(async |reader| {
        while !reader.rows("FETCH 8192 FROM c").await.is_empty() {}
    }));
    tokio::select! {
        most = viewer.row("SELECT MAX(n) FROM numbers") => assert_eq!(most, "19999"),
        _ = reading => panic!("the short query waited for 400 million rows"),
    }
}

#[tokio::test]
async fn timeouts_end_statements_and_idle_transactions() {
    let queues = r#"[{"query_group": ["brief"], "max_execution_time": 300}, {}]"#;
    let (_cluster, [session, idler, _]) =
        with_numbers(Cluster::with_queues(Layout::Processes, queues).await).await;
    let write = format!("INSERT INTO numbers {ENDLESS}");
    for (setting, cause) in [
        ("statement_timeout TO 300", "statement timeout"),
        ("query_group TO brief", "max_execution_time"),
    ] {
        session.run(&format!("SET {setting}")).await;
        for sql in [ENDLESS, &write] {
            let error = session.error(sql).await;
            assert_eq!(error.code().code(), "57014");
            assert_mentions(error.message(), cause);
        }
        session.run("RESET ALL").await;
    }
    assert_eq!(
        session
            .row("SET statement_timeout TO '1.5min'; SHOW statement_timeout")
            .await,
        "90000"
    );
    assert_eq!(session.code("SET statement_timeout TO -1").await, "22023");

    idler
        .run("SET idle_in_transaction_session_timeout TO 300")
        .await;
    idler.run("BEGIN; DELETE FROM numbers").await;
    assert_eq!(session.run("DELETE FROM numbers").await.count, 20_000);
    wait_until("the idle session to end", async || idler.client.is_closed()).await;
}

#[tokio::test]
async fn a_session_can_be_ended_from_another() {
    let (_cluster, [busy, idle, admin]) =
        with_numbers(Cluster::start(Layout::Processes).await).await;
    idle.run("BEGIN; DELETE FROM numbers").await;
    let others = "FROM stv_sessions WHERE process <> pg_backend_pid()";
    (admin.wait_for_rows(&format!("SELECT COUNT(*) {others}"), &["2"])).await;
    let oldest =
        format!("SELECT pg_terminate_backend(process) {others} ORDER BY starttime LIMIT 1");
    assert_eq!(admin.code(&oldest).await, "0A000");
    let terminate = async {
        admin.wait_for_rows(STATES, &["6|Running"]).await;
        admin
            .rows(&format!("SELECT pg_terminate_backend(process) {others}"))
            .await
    };
    let (code, found) = tokio::join!(busy.code(ENDLESS), terminate);
    assert_eq!((&*code, &*found.concat()), ("57P01", "11"));
    assert_eq!(admin.run("DELETE FROM numbers").await.count, 20_000);

    assert_eq!(
        admin
            .row("SELECT pg_terminate_backend(0), pg_cancel_backend(NULL)")
            .await,
        "0|NULL"
    );
    assert_eq!(admin.code("CANCEL 0").await, "42704");
    assert_eq!(
        admin
            .code("SELECT n FROM numbers WHERE pg_cancel_backend(n) = 1")
            .await,
        "0A000"
    );
}

#[tokio::test]
async fn a_bad_budget_or_queue_file_stops_the_start() {
    let scratch = Scratch::new();
    scratch.write("wlm.json", r#"[{"slots": 3}]"#);
    for (flags, reason) in [
        ("--memory lots", "such as 512MB"),
        ("--memory 1024", "at least 16MB"),
        ("--wlm wlm.json", "unknown field `slots`"),
        ("--wlm absent.json", "absent.json"),
    ] {
        let mut command = scratch.slipher(&format!("start --listen 127.0.0.1:0 {flags}"));
        let finished = finish(&mut command).await;
        assert!(!finished.status.success());
        assert_mentions(&finished.stderr, reason);
    }
}
