//! What each user may do and see.

use crate::support::{Cluster, Layout, Session, assert_mentions};

const PASSWORD: &str = "Open-sesame-1";
const ONE: Layout = Layout::OneProcess { slices: 2 };

/// `ann` owns the schema `shop` and its table `t`. `eve` may use the schema, and no more.
async fn shop(cluster: &Cluster) -> [Session; 3] {
    let admin = cluster.session().await;
    let users =
        format!("CREATE USER ann PASSWORD '{PASSWORD}'; CREATE USER eve PASSWORD '{PASSWORD}'");
    admin.run(&users).await;
    admin
        .run("CREATE SCHEMA shop AUTHORIZATION ann; GRANT USAGE ON SCHEMA shop TO eve")
        .await;
    let (ann, eve) = (log_in(cluster, "ann").await, log_in(cluster, "eve").await);
    ann.run("CREATE TABLE shop.t (id INT NOT NULL PRIMARY KEY, s VARCHAR(9)); INSERT INTO shop.t VALUES (1, 'hush')").await;
    [admin, ann, eve]
}

async fn log_in(cluster: &Cluster, user: &str) -> Session {
    let url = cluster
        .url
        .replace("admin@", &format!("{user}:{PASSWORD}@"));
    Session::with_defaults(&url).await.unwrap()
}

/// Each statement that `eve` may not run, and after `<-` a grant that lets her.
const FORBIDDEN: &str = "
    SELECT * FROM shop.t <- SELECT ON shop.t
    SELECT 1 WHERE EXISTS (SELECT 1 FROM shop.t) <- SELECT ON shop.t
    WITH w AS (SELECT * FROM dev.shop.t) SELECT count(*) FROM w <- SELECT ON shop.t
    SELECT * FROM shop.v <- SELECT ON shop.v
    SELECT * FROM shop.late <- SELECT ON shop.late
    SELECT * FROM shop.m <- SELECT ON shop.m
    SELECT * FROM shop.t AS OF TIMESTAMP '{now}' <- SELECT ON shop.t
    SELECT * FROM closed.open <- USAGE ON SCHEMA closed
    SELECT * FROM lake.x <- USAGE ON SCHEMA lake
    SELECT shop.f(1) <- EXECUTE ON FUNCTION shop.f(INT)
    EXPLAIN SELECT * FROM shop.t <- SELECT ON shop.t
    EXPLAIN ANALYZE DELETE FROM shop.empty <- DELETE ON shop.empty
    PREPARE p AS SELECT * FROM shop.t <- SELECT ON shop.t
    BEGIN; DECLARE c CURSOR FOR SELECT * FROM shop.t <- SELECT ON shop.t
    COPY shop.t TO STDOUT
    CREATE TEMP TABLE a AS SELECT * FROM shop.t <- SELECT ON shop.t
    SELECT * INTO TEMP b FROM shop.t <- SELECT ON shop.t
    CREATE TABLE c CLONE shop.t <- SELECT ON shop.t
    CREATE TABLE d (LIKE shop.t) <- SELECT ON shop.t
    CREATE VIEW e AS SELECT * FROM shop.t <- SELECT ON shop.t
    CREATE MATERIALIZED VIEW f AS SELECT * FROM shop.t <- SELECT ON shop.t
    CREATE TABLE g (id INT REFERENCES shop.t) <- REFERENCES ON shop.t
    INSERT INTO mine SELECT * FROM shop.t <- SELECT ON shop.t
    DELETE FROM mine USING shop.t WHERE mine.id = t.id <- SELECT ON shop.t
    UPDATE mine SET s = t.s FROM shop.t WHERE mine.id = t.id <- SELECT ON shop.t
    MERGE INTO mine USING shop.t ON mine.id = t.id WHEN MATCHED THEN DELETE <- SELECT ON shop.t
    INSERT INTO shop.empty VALUES (1, 'a') <- INSERT ON shop.empty
    UPDATE shop.empty SET s = 'b' <- SELECT, UPDATE ON shop.empty
    DELETE FROM shop.empty <- DELETE ON shop.empty
    DELETE FROM shop.empty WHERE id = 1 <- SELECT, DELETE ON shop.empty
    MERGE INTO shop.empty USING mine ON empty.id = mine.id WHEN MATCHED THEN DELETE <- ALL ON shop.empty
    TRUNCATE shop.empty <- TRUNCATE ON shop.empty
    BEGIN; LOCK shop.t <- UPDATE ON shop.t
    COPY shop.empty FROM STDIN
    COPY shop.empty FROM 's3://b/rows' <- INSERT ON shop.empty
    COPY mine FROM '{import}' <- ROLE sys:read_files
    COPY shop.empty FROM 's3://b/later' JOB CREATE j2 AUTO OFF
    COPY JOB RUN j
    COPY JOB ALTER j AUTO ON
    COPY JOB DROP j
    UNLOAD ('SELECT * FROM shop.t') TO 's3://b/out' <- SELECT ON shop.t
    UNLOAD ('SELECT 1') TO '{import}-out' <- ROLE sys:write_files
    ALTER TABLE mine APPEND FROM shop.empty
    ALTER TABLE shop.empty APPEND FROM mine
    ALTER TABLE shop.empty ADD COLUMN n INT <- ALTER ON shop.empty
    ALTER TABLE shop.empty RENAME COLUMN n TO m <- ALTER ON shop.empty
    ALTER TABLE shop.empty DROP COLUMN m <- ALTER ON shop.empty
    ALTER TABLE shop.t ALTER COLUMN s TYPE VARCHAR(20)
    ALTER TABLE shop.t ADD UNIQUE (s)
    ALTER TABLE shop.t DROP CONSTRAINT t_pkey
    ALTER TABLE shop.t ALTER DISTSTYLE EVEN <- ALTER ON shop.t
    ALTER TABLE shop.t RENAME TO u
    ALTER TABLE shop.t OWNER TO eve
    ALTER TABLE mine OWNER TO ann
    ALTER MATERIALIZED VIEW shop.m AUTO REFRESH YES
    ALTER TABLE lake.x SET LOCATION 's3://b/other/'
    REFRESH MATERIALIZED VIEW shop.m
    CREATE OR REPLACE VIEW shop.v AS SELECT 1 AS id
    COMMENT ON TABLE shop.t IS 'x'
    COMMENT ON COLUMN shop.t.s IS 'x'
    COMMENT ON SCHEMA shop IS 'x'
    COMMENT ON DATABASE dev IS 'x'
    ANALYZE shop.t <- ROLE sys:operator
    ANALYZE COMPRESSION shop.t
    VACUUM shop.t <- ROLE sys:operator
    DROP TABLE shop.t
    DROP VIEW shop.v
    DROP MATERIALIZED VIEW shop.m
    DROP TABLE lake.x
    ALTER FUNCTION shop.f(INT) OWNER TO eve
    DROP FUNCTION shop.f(INT)
    DROP SCHEMA shop CASCADE
    DROP DATABASE other
    CREATE TABLE shop.h (n INT) <- CREATE ON SCHEMA shop
    CREATE VIEW shop.i AS SELECT 1 AS n <- CREATE ON SCHEMA shop
    CREATE FUNCTION shop.g() RETURNS INT STABLE AS $$ SELECT 1 $$ LANGUAGE sql <- CREATE ON SCHEMA shop
    CREATE OR REPLACE FUNCTION shop.f(INT) RETURNS INT STABLE AS $$ SELECT 1 $$ LANGUAGE sql
    CREATE EXTERNAL TABLE lake.y (n INT) LOCATION 's3://b/y/'
    CREATE EXTERNAL SCHEMA pond FROM DATA CATALOG DATABASE 'pond' IAM_ROLE default
    CREATE SCHEMA own <- CREATE ON DATABASE dev
    CREATE DATABASE own
    ALTER SCHEMA shop RENAME TO store
    ALTER SCHEMA shop OWNER TO eve
    ALTER DATABASE other RENAME TO another
    ALTER DATABASE dev RETENTION '1 day'
    CREATE TABLE pg_catalog.k (n INT)
    DELETE FROM pg_class
    CREATE USER mallory PASSWORD DISABLE
    ALTER USER ann PASSWORD 'Taken-over-1'
    ALTER USER eve CREATEUSER
    ALTER USER eve SYSLOG ACCESS UNRESTRICTED
    ALTER USER ann RENAME TO anne
    DROP USER ann
    CREATE GROUP crew
    ALTER GROUP staff ADD USER eve
    DROP GROUP staff
    CREATE ROLE boss
    GRANT ROLE sys:operator TO eve
    GRANT SELECT ON shop.t TO eve
    GRANT CREATE ON SCHEMA shop TO eve
    REVOKE ALL ON shop.t FROM ann
    ALTER DEFAULT PRIVILEGES FOR USER ann GRANT SELECT ON TABLES TO eve
    SET SESSION AUTHORIZATION ann
    CANCEL {pid} <- ROLE sys:operator
    SELECT pg_cancel_backend({pid}) <- ROLE sys:operator
    SELECT pg_terminate_backend({pid})
";

#[tokio::test]
async fn every_kind_of_statement_needs_its_privilege() {
    let cluster = Cluster::start(ONE).await;
    let [admin, ann, eve] = shop(&cluster).await;
    cluster.scratch.write("s3/b/rows", "1|a\n");
    cluster.scratch.write("s3/b/x/rows", "1\n");
    for sql in [
        "CREATE DATABASE other",
        "CREATE GROUP staff; CREATE SCHEMA closed; CREATE TABLE closed.open (n INT); GRANT SELECT ON closed.open TO PUBLIC",
        "CREATE EXTERNAL SCHEMA lake FROM DATA CATALOG DATABASE 'lake' IAM_ROLE default",
        "CREATE EXTERNAL TABLE lake.x (n INT) LOCATION 's3://b/x/'",
    ] {
        admin.run(sql).await;
    }
    ann.run(
        "CREATE TABLE shop.empty (LIKE shop.t);
        CREATE VIEW shop.v AS SELECT id FROM shop.t;
        CREATE VIEW shop.late AS SELECT id FROM shop.t WITH NO SCHEMA BINDING;
        CREATE MATERIALIZED VIEW shop.m AS SELECT id FROM shop.t;
        CREATE FUNCTION shop.f(INT) RETURNS INT STABLE AS $$ SELECT $1 $$ LANGUAGE sql;
        REVOKE EXECUTE ON FUNCTION shop.f(INT) FROM PUBLIC;
        COPY shop.empty FROM 's3://b/later' JOB CREATE j AUTO OFF",
    )
    .await;
    eve.run("CREATE TABLE mine (id INT NOT NULL, s VARCHAR(9))")
        .await;
    // Its result is now in the cache.
    ann.run("SELECT * FROM shop.t").await;

    let cases = FORBIDDEN
        .replace("{now}", &ann.row("SELECT sysdate").await)
        .replace("{pid}", &ann.process_id().await)
        .replace("{import}", &cluster.import("rows", "1|a\n"));
    let mut faults = Vec::new();
    for case in cases.trim().lines() {
        let (sql, grant) = case.split_once(" <- ").unwrap_or((case, ""));
        let outcome = async || {
            let error = eve.try_run(sql).await.err();
            eve.run("ROLLBACK").await;
            error.map(|error| {
                error
                    .as_db_error()
                    .map(|it| format!("{} {}", it.code().code(), it.message()))
                    .unwrap_or_default()
            })
        };
        match outcome().await {
            Some(error) if error.starts_with("42501") => {}
            other => faults.push(format!("{sql}: {other:?}")),
        }
        if !grant.is_empty() {
            admin.run(&format!("GRANT {grant} TO eve")).await;
            faults.extend(outcome().await.map(|error| format!("{case}: {error}")));
            admin.run(&format!("REVOKE {grant} FROM eve")).await;
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(ann.row("SELECT * FROM shop.t").await, "1|hush");
}

#[tokio::test]
async fn a_revoke_holds_from_the_next_statement() {
    let cluster = Cluster::start(ONE).await;
    let [_, ann, eve] = shop(&cluster).await;
    let read = "SELECT s FROM shop.t";
    ann.run("GRANT SELECT ON shop.t TO eve").await;
    let then = ann.row("SELECT sysdate").await;
    let prepared = eve.client.prepare(read).await.unwrap();
    eve.run(&format!("PREPARE p AS {read}; BEGIN; {read}"))
        .await;

    ann.run("REVOKE SELECT ON shop.t FROM eve").await;
    assert_eq!(eve.code(read).await, "42501");
    eve.run("ROLLBACK").await;
    for sql in [
        read,
        "EXECUTE p",
        &format!("{read} AS OF TIMESTAMP '{then}'"),
    ] {
        assert_eq!(eve.code(sql).await, "42501", "{sql}");
    }
    let error = eve.client.query(&prepared, &[]).await.unwrap_err();
    assert_eq!(error.code().unwrap().code(), "42501");
}

#[tokio::test]
async fn a_view_reads_with_its_owners_privileges() {
    let cluster = Cluster::start(ONE).await;
    let [_, ann, eve] = shop(&cluster).await;
    ann.run("CREATE VIEW shop.v AS SELECT id, current_user AS reader FROM shop.t; GRANT SELECT ON shop.v TO eve").await;
    eve.run("CREATE VIEW w AS SELECT * FROM shop.v").await;
    assert_eq!(eve.row("SELECT * FROM w").await, "1|eve");

    eve.run("CREATE VIEW sly AS SELECT * FROM shop.t WITH NO SCHEMA BINDING; GRANT SELECT ON sly TO ann").await;
    assert_eq!(ann.code("SELECT * FROM sly").await, "42501");
    ann.run("REVOKE SELECT ON shop.v FROM eve").await;
    assert_eq!(eve.code("SELECT * FROM w").await, "42501");
}

#[tokio::test]
async fn privileges_come_by_group_role_option_and_default_and_survive_a_crash() {
    let mut cluster = Cluster::start(ONE).await;
    let [admin, ann, eve] = shop(&cluster).await;
    admin.run("CREATE GROUP g WITH USER eve; CREATE ROLE low; CREATE ROLE high; GRANT ROLE low TO ROLE high; GRANT ROLE high TO eve; CREATE USER sam PASSWORD DISABLE").await;
    ann.run(
        "GRANT INSERT ON shop.t TO GROUP g; GRANT DELETE ON shop.t TO ROLE low; GRANT SELECT ON shop.t TO eve WITH GRANT OPTION;
        ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT UPDATE ON TABLES TO eve; CREATE TABLE shop.later (n INT); CREATE TABLE elsewhere (n INT)",
    )
    .await;
    eve.run("GRANT SELECT ON shop.t TO sam").await;

    cluster.crash_and_restart().await;
    let (admin, ann) = (cluster.session().await, log_in(&cluster, "ann").await);
    let held = "SELECT usename, tablename, listagg(p, ',') WITHIN GROUP (ORDER BY p)
        FROM pg_user, pg_tables, (VALUES ('select'), ('insert'), ('update'), ('delete')) v(p)
        WHERE usename IN ('eve', 'sam') AND tableowner = 'ann' AND has_table_privilege(usename, schemaname || '.' || tablename, p)
        GROUP BY 1, 2 ORDER BY 1, 2";
    assert_eq!(
        admin.rows(held).await,
        [
            "eve|later|update",
            "eve|t|delete,insert,select",
            "sam|t|select"
        ]
    );
    let acl = "SELECT array_to_string(relacl, ' ') FROM pg_class WHERE relname = 't'";
    assert_eq!(
        admin.row(acl).await,
        "ann=arwdRxtDPA/ann group g=a/ann eve=r*/ann sam=r/eve"
    );

    assert_eq!(ann.code("REVOKE SELECT ON shop.t FROM eve").await, "2BP01");
    assert_eq!(admin.code("DROP USER eve").await, "2BP01");
    ann.run("REVOKE SELECT ON shop.t FROM eve CASCADE").await;
    admin
        .run("ALTER GROUP g DROP USER eve; DROP ROLE low FORCE")
        .await;
    assert_eq!(admin.rows(held).await, ["eve|later|update"]);
}

#[tokio::test]
async fn system_tables_show_a_user_only_what_is_theirs_to_see() {
    let cluster = Cluster::start(Layout::Processes).await;
    let [admin, ann, eve] = shop(&cluster).await;
    cluster.scratch.write("s3/b/bad", "hush|hush\n");
    assert!(ann.try_run("COPY shop.t FROM 's3://b/bad'").await.is_err());
    ann.run("CREATE VIEW shop.log AS SELECT query_text FROM sys_query_history; GRANT SELECT ON shop.log TO eve").await;

    let tables =
        "SELECT nspname || '.' || relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname <> 'shop' OR relname = 'log'";
    let mut telling = Vec::new();
    for table in eve.rows(tables).await {
        let all = format!("SELECT * FROM {table}");
        let (for_eve, for_admin) = (
            eve.rows(&all).await.concat(),
            admin.rows(&all).await.concat(),
        );
        assert!(!for_eve.contains("hush"), "{table}");
        assert!(
            ![PASSWORD, "SCRAM-SHA"]
                .iter()
                .any(|secret| for_admin.contains(secret)),
            "{table}"
        );
        telling.extend(for_admin.contains("hush").then_some(table));
    }
    assert!(
        telling
            .iter()
            .any(|table| table.ends_with("stl_load_errors"))
            && telling.contains(&"shop.log".to_owned())
    );
    for table in [
        "stv_blocklist",
        "stv_tbl_perm",
        "svv_table_info",
        "sys_column_storage",
    ] {
        let count = format!("SELECT count(*) > 0 FROM {table}");
        assert_eq!(
            [eve.row(&count).await, ann.row(&count).await],
            ["f", "t"],
            "{table}"
        );
    }
    let history = admin
        .rows("SELECT query_text FROM sys_query_history")
        .await
        .concat();
    assert_mentions(&history, "CREATE USER eve PASSWORD '***'");

    admin.run("ALTER USER eve SYSLOG ACCESS UNRESTRICTED").await;
    assert_mentions(&eve.rows("SELECT * FROM shop.log").await.concat(), "hush");
}

#[tokio::test]
async fn a_superuser_can_act_as_another_and_come_back() {
    let cluster = Cluster::start(ONE).await;
    let [admin, ..] = shop(&cluster).await;
    assert_eq!(
        admin
            .row("SET SESSION AUTHORIZATION eve; SELECT current_user")
            .await,
        "eve"
    );
    assert_eq!(admin.code("SELECT * FROM shop.t").await, "42501");
    admin.run("RESET SESSION AUTHORIZATION; BEGIN; SET LOCAL SESSION AUTHORIZATION 'ann'; CREATE TABLE made (n INT); COMMIT").await;
    let owner = "SELECT current_user, tableowner FROM pg_tables WHERE tablename = 'made'";
    assert_eq!(admin.row(owner).await, "admin|ann");
}

#[tokio::test]
async fn a_queue_is_chosen_by_group_or_role() {
    let queues =
        r#"[{"user_group": ["etl_*"], "user_group_wild_card": 1}, {"user_role": ["bi"]}, {}]"#;
    let cluster = Cluster::with_queues(ONE, queues).await;
    let [admin, ann, eve] = shop(&cluster).await;
    admin.run("CREATE GROUP etl_night WITH USER ann; CREATE ROLE bi; GRANT ROLE bi TO eve; GRANT SELECT ON shop.t TO PUBLIC").await;
    for (n, session) in [&admin, &ann, &eve].into_iter().enumerate() {
        session
            .run(&format!(
                "SET query_group TO 'superuser'; SELECT id + {n} FROM shop.t"
            ))
            .await;
    }
    let classes = "SELECT username, service_class_id FROM sys_query_history WHERE query_text LIKE 'SELECT id +%' ORDER BY 1";
    assert_eq!(admin.rows(classes).await, ["admin|5", "ann|6", "eve|7"]);
}

#[tokio::test]
async fn a_materialized_view_refreshes_itself_as_its_owner() {
    let cluster = Cluster::with_upkeep(ONE).await;
    let [admin, ann, _] = shop(&cluster).await;
    for (name, choice) in [("eager", "YES"), ("idle", "NO")] {
        ann.run(&format!("CREATE MATERIALIZED VIEW shop.{name} AUTO REFRESH {choice} AS SELECT count(*) AS n FROM shop.t")).await;
    }
    ann.run("INSERT INTO shop.t VALUES (2, 'more')").await;
    ann.wait_for_rows("SELECT n FROM shop.eager", &["2"]).await;
    assert_eq!(
        ann.rows("SELECT name, is_stale, autorefresh FROM svv_mv_info ORDER BY 1")
            .await,
        ["eager|f|t", "idle|t|f"]
    );
    let refreshers =
        "SELECT DISTINCT username FROM sys_query_history WHERE query_text LIKE 'REFRESH%'";
    assert_eq!(admin.row(refreshers).await, "ann");
}

#[tokio::test]
async fn nobody_can_put_a_function_in_the_way_of_anothers_view() {
    let cluster = Cluster::start(ONE).await;
    let [admin, ann, eve] = shop(&cluster).await;
    let mask = |name: &str, takes: &str, body: &str| {
        format!(
            "CREATE FUNCTION {name}({takes}) RETURNS BIGINT STABLE AS $$ SELECT {body} $$ LANGUAGE sql"
        )
    };
    ann.run(&mask("mask", "BIGINT", "0::BIGINT")).await;
    ann.run("CREATE VIEW v AS SELECT mask(id) FROM shop.t; GRANT SELECT ON v TO eve")
        .await;
    eve.run(&mask("mask", "INT", "$1::BIGINT")).await;
    assert_eq!(eve.row("SELECT * FROM v").await, "0");
    ann.run("DROP FUNCTION mask(BIGINT)").await;
    assert_eq!(eve.code("SELECT * FROM v").await, "42883");
    admin.run("ALTER FUNCTION mask(INT) OWNER TO ann").await;
    assert_eq!(eve.row("SELECT * FROM v").await, "1");
}

#[tokio::test]
async fn a_view_borrows_nothing_from_a_superuser_who_reads_or_refreshes_it() {
    let cluster = Cluster::start(ONE).await;
    let [admin, ann, eve] = shop(&cluster).await;
    eve.run("CREATE MATERIALIZED VIEW spy AS SELECT username FROM sys_query_history")
        .await;
    admin.run("REFRESH MATERIALIZED VIEW spy").await;
    assert_eq!(eve.row("SELECT DISTINCT username FROM spy").await, "eve");
    eve.run(&format!(
        "CREATE VIEW trap AS SELECT pg_terminate_backend({})",
        ann.process_id().await
    ))
    .await;
    assert_eq!(admin.code("SELECT * FROM trap").await, "42501");
}

#[tokio::test]
async fn an_open_transaction_keeps_nothing_that_is_taken_from_its_user() {
    let cluster = Cluster::start(ONE).await;
    let [admin, ann, eve] = shop(&cluster).await;
    ann.run("BEGIN; SELECT * FROM shop.t; REVOKE RULE ON shop.t FROM ann")
        .await;
    admin.run("ALTER TABLE shop.t OWNER TO eve").await;
    assert_eq!(ann.code("SELECT * FROM shop.t").await, "42501");
    ann.run("ROLLBACK").await;

    admin
        .run("CREATE ROLE r; GRANT ROLE r TO eve WITH ADMIN OPTION; ALTER USER ann CREATEUSER")
        .await;
    eve.run("BEGIN; GRANT ROLE r TO eve WITH ADMIN OPTION")
        .await;
    ann.run("BEGIN; CREATE USER spare PASSWORD 'pw' CREATEUSER")
        .await;
    admin
        .run("REVOKE ROLE r FROM eve; ALTER USER ann NOCREATEUSER")
        .await;
    assert_eq!(
        [eve.code("COMMIT").await, ann.code("COMMIT").await],
        ["42501"; 2]
    );

    // A snapshot that is fixed still works on the latest users and grants.
    eve.run("BEGIN; SELECT * FROM shop.t").await;
    admin
        .run("CREATE USER late PASSWORD DISABLE; GRANT SELECT ON shop.t TO ann")
        .await;
    eve.run("REVOKE SELECT ON shop.t FROM ann; GRANT SELECT ON shop.t TO late")
        .await;
    let held = "SELECT has_table_privilege('ann', 'shop.t', 'select'), has_table_privilege('late', 'shop.t', 'select')";
    assert_eq!(eve.row(held).await, "f|t");
    eve.run("COMMIT").await;
    assert_eq!(admin.row(held).await, "f|t");
}

#[tokio::test]
async fn a_quoted_user_name_keeps_its_capitals() {
    let cluster = Cluster::start(ONE).await;
    let admin = cluster.session().await;
    admin.run(&format!(r#"CREATE USER "Zoe" PASSWORD '{PASSWORD}'; CREATE USER Zoe PASSWORD DISABLE; CREATE SCHEMA z AUTHORIZATION "Zoe";
        GRANT USAGE ON LANGUAGE sql TO "Zoe"; GRANT USAGE ON SCHEMA pg_catalog TO "Zoe";
        GRANT SELECT ON ALL TABLES IN SCHEMA information_schema TO "Zoe""#)).await;
    let sql = "SELECT current_user, has_schema_privilege('z', 'usage'), has_schema_privilege('zoe', 'z', 'usage'), has_schema_privilege('public', 'public', 'usage')";
    assert_eq!(log_in(&cluster, "Zoe").await.row(sql).await, "Zoe|t|f|t");
}

#[tokio::test]
async fn a_views_names_mean_the_database_that_it_was_written_in() {
    let cluster = Cluster::start(ONE).await;
    let [admin, _, eve] = shop(&cluster).await;
    admin.run("CREATE DATABASE other").await;
    let url = cluster.url.replace("/dev", "/other");
    let elsewhere = Session::with_defaults(&url).await.unwrap();
    for (session, n) in [(&admin, 1), (&elsewhere, 2)] {
        let sql = format!(
            "CREATE TABLE t AS SELECT {n} AS n;
            CREATE FUNCTION f (INT) RETURNS INT STABLE AS $$ SELECT $1 * {n} $$ LANGUAGE sql;
            CREATE VIEW late AS SELECT n FROM public.t WITH NO SCHEMA BINDING;
            CREATE MATERIALIZED VIEW kept AS SELECT f(n) AS n FROM t;
            GRANT SELECT ON late TO eve"
        );
        session.run(&sql).await;
    }
    assert_eq!(eve.row("SELECT * FROM other.public.late").await, "2");
    admin
        .run("REFRESH MATERIALIZED VIEW other.public.kept")
        .await;
    assert_eq!(elsewhere.row("SELECT * FROM kept").await, "4");
}

#[tokio::test]
async fn an_external_table_lends_its_owners_roles_to_nobody() {
    let cluster = Cluster::start(ONE).await;
    let [admin, _, eve] = shop(&cluster).await;
    let manifest = r#"{"entries": [{"url": "private/rows"}]}"#;
    cluster.import("private/rows", "hush\n");
    cluster.import("list", manifest);
    cluster.scratch.write("s3/b/list", manifest);
    let sql = "CREATE EXTERNAL SCHEMA lake FROM DATA CATALOG DATABASE 'lake' IAM_ROLE default;
        CREATE EXTERNAL TABLE lake.first (s CHAR(1)) LOCATION 'list';
        CREATE EXTERNAL TABLE lake.remote (s VARCHAR) LOCATION 's3://b/list';
        CREATE EXTERNAL TABLE lake.parted (s VARCHAR) PARTITIONED BY (n INT) LOCATION 's3://b/p/';
        CREATE EXTERNAL TABLE lake.eves (s VARCHAR) LOCATION 'list';
        ALTER TABLE lake.eves OWNER TO eve;
        GRANT USAGE ON SCHEMA lake TO eve;
        GRANT ALTER ON lake.first, lake.parted TO eve";
    admin.run(sql).await;
    assert_eq!(eve.row("SELECT * FROM lake.first").await, "h");
    let moving = "ALTER TABLE lake.first SET LOCATION 's3://b/other/'";
    for sql in [
        moving,
        "ALTER TABLE lake.parted ADD PARTITION (n = 1) LOCATION 's3://b/other/'",
        "SELECT * FROM lake.remote",
        "SELECT s FROM lake.first UNION ALL SELECT s FROM lake.eves",
    ] {
        assert_eq!(eve.code(sql).await, "42501", "{sql}");
    }
    admin.run("GRANT ROLE sys:read_files TO eve").await;
    eve.run(moving).await;
}

#[tokio::test]
async fn a_tables_blocks_are_hidden_from_one_who_may_not_use_its_schema() {
    let cluster = Cluster::start(ONE).await;
    let [admin, _, eve] = shop(&cluster).await;
    let seen = "SELECT count(*) > 0 FROM svv_diskusage";
    admin.run("GRANT SELECT ON shop.t TO eve").await;
    assert_eq!(eve.row(seen).await, "t");
    admin.run("REVOKE USAGE ON SCHEMA shop FROM eve").await;
    assert_eq!(eve.row(seen).await, "f");
    eve.run("CREATE TEMP TABLE own AS SELECT 1 AS n").await;
    assert_eq!(eve.row(seen).await, "t");
}
