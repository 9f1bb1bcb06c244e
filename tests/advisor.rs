//! `svv_alter_table_recommendations`, and what following it does.

use crate::support::{Cluster, Layout, Session};

const ADVICE: &str = "SELECT ddl FROM svv_alter_table_recommendations ORDER BY 1";

/// Each query's answer, and the bytes that all moved and the zones that all read.
async fn run_all(session: &Session, queries: &[&str]) -> (Vec<String>, u64, u64) {
    let (mut answers, mut bytes, mut zones) = (Vec::new(), 0, 0);
    for sql in queries {
        answers.push(session.row(sql).await);
        let plan = session.explain_analyze(sql).await;
        bytes += plan.bytes_moved();
        zones += plan.zones_read();
    }
    (answers, bytes, zones)
}

#[tokio::test]
async fn its_statements_halve_what_is_moved_and_read() {
    let cluster = Cluster::start(Layout::Processes).await;
    let sales = (0..400_000).map(|id| format!("{id}|{}|{}", id * 7 % 997, id % 10));
    cluster
        .create("sales", "(id INT, day INT, kind INT) DISTSTYLE EVEN", sales)
        .await;
    let returns = (0..100_000).map(|id| (id * 4).to_string());
    cluster
        .create("returns", "(sale INT) DISTSTYLE EVEN", returns)
        .await;
    let days = (0..997).map(|day| format!("{day}|{}", day / 30));
    cluster
        .create("days", "(day INT, month INT) DISTSTYLE EVEN", days)
        .await;
    let session = cluster.session().await;
    session
        .run(r#"ALTER TABLE days RENAME TO "the ""days"; SELECT 1"#)
        .await;
    assert!(session.rows(ADVICE).await.is_empty());

    let queries = [
        r#"SELECT count(*) FROM sales JOIN "the ""days" USING (day) WHERE month = 3"#,
        r#"SELECT sum(id) FROM sales JOIN "the ""days" USING (day) WHERE month = 9 AND kind < 8"#,
        "SELECT count(*) FROM sales JOIN returns ON id = sale WHERE day < 300",
        "SELECT count(*) FROM sales WHERE day = 5",
    ];
    let before = run_all(&session, &queries).await;
    let statements = session.rows(ADVICE).await;
    assert_eq!(
        statements,
        [
            r#"ALTER TABLE "public"."returns" ALTER DISTSTYLE KEY DISTKEY "sale";"#,
            r#"ALTER TABLE "public"."sales" ALTER COMPOUND SORTKEY ("day");"#,
            r#"ALTER TABLE "public"."sales" ALTER DISTSTYLE KEY DISTKEY "id";"#,
            r#"ALTER TABLE "public"."the ""days" ALTER DISTSTYLE ALL;"#,
        ]
    );
    let evidence = "SELECT count(*) FROM svv_alter_table_recommendations WHERE coalesce(bytes_moved, zones_read) > 0";
    assert_eq!(session.row(evidence).await, "4");
    for ddl in statements {
        session.run(&ddl).await;
    }
    let after = run_all(&session, &queries).await;
    assert_eq!(before.0, after.0);
    assert!(
        after.1 * 2 < before.1 && after.2 * 2 < before.2,
        "{before:?} {after:?}"
    );
    assert!(session.rows(ADVICE).await.is_empty());
}

#[tokio::test]
async fn it_warns_of_skew_and_proposes_no_key_that_would_bring_some() {
    let cluster = Cluster::start(Layout::Processes).await;
    for (table, style) in [
        ("a", "DISTKEY (flag)"),
        ("b", "DISTSTYLE EVEN"),
        ("c", "DISTSTYLE EVEN"),
    ] {
        let rows = (0..600).map(|id| format!("{id}|{}", id % 2));
        cluster
            .create(table, &format!("(id INT, flag INT) {style}"), rows)
            .await;
    }
    let session = cluster.session().await;
    session
        .run("SELECT count(*) FROM b JOIN c USING (flag)")
        .await;
    let advice = "SELECT ddl, reason LIKE '%skewed%' FROM svv_alter_table_recommendations";
    assert_eq!(
        session.rows(advice).await,
        [r#"ALTER TABLE "public"."a" ALTER DISTSTYLE EVEN;|t"#]
    );
}

#[tokio::test]
async fn a_key_that_has_proved_skewed_is_not_proposed_again() {
    let cluster = Cluster::start(Layout::Processes).await;
    let mostly_one = (0..3000).map(|id| (if id % 3 == 0 { id } else { 1 }).to_string());
    cluster
        .create("f", "(k INT) DISTSTYLE EVEN", mostly_one)
        .await;
    cluster
        .create(
            "g",
            "(k INT) DISTKEY (k)",
            (0..3000).map(|id| id.to_string()),
        )
        .await;
    let session = cluster.session().await;
    for change in [r#"KEY DISTKEY "k""#, "EVEN"] {
        session.run("SELECT count(*) FROM f JOIN g USING (k)").await;
        let ddl = session.row(ADVICE).await;
        assert_eq!(
            ddl,
            format!(r#"ALTER TABLE "public"."f" ALTER DISTSTYLE {change};"#)
        );
        session.run(&ddl).await;
    }
    assert!(session.rows(ADVICE).await.is_empty());
}
