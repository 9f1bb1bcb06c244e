//! UNLOAD: what it writes, where it may, and that COPY reads it back.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Cluster, Layout, Session, assert_mentions};

const EVERY_TYPE: &str = r#"
    CREATE TABLE t (
        id INT, flag BOOLEAN, small SMALLINT, big BIGINT, money DECIMAL(38,4), single REAL, double FLOAT8, code CHAR(4),
        note VARCHAR(40), bytes VARBYTE(8), day DATE, clock TIME, zoned TIMETZ, at TIMESTAMP, instant TIMESTAMPTZ,
        span INTERVAL DAY TO SECOND, doc SUPER
    ) DISTSTYLE EVEN;
    INSERT INTO t VALUES (
        1, true, -32768, 9223372036854775807, -1234567890123456789012345678901234.5678, 'NaN', 0.1, 'a|', 'plain',
        FROM_HEX('00ff'), '0001-01-01', '23:59:59.999999', '01:00:00+05', '9999-12-31 23:59:59.5', '1969-12-31 20:00:00-08',
        '-1 2:03:04.5', JSON_PARSE('{"a": ["x,y|\\"z\\"", null]}')
    );
    INSERT INTO t (id, double, note) VALUES (2, '-Infinity', ''), (3, 1e300, NULL), (4, NULL, ' "q" \'r\', s|t '),
        (5, 0, 'two\nlines\r\n'), (6, 0, 'back\\slash\\'), (7, 0, 'größe 😀\t'), (8, 0, '"')"#;

async fn start() -> (Cluster, Session) {
    let cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;
    (cluster, session)
}

/// The files under a folder of the scratch folder, by their paths in it.
fn files(cluster: &Cluster, folder: &str) -> Vec<String> {
    let top = cluster.scratch.path(folder);
    let (mut found, mut pending) = (Vec::new(), vec![top.clone()]);
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => found.push(path.strip_prefix(&top).unwrap().display().to_string()),
        }
    }
    found.sort();
    found
}

fn read(cluster: &Cluster, path: &str) -> String {
    fs::read_to_string(cluster.scratch.path(path)).unwrap()
}

#[tokio::test]
async fn every_type_and_awkward_string_comes_back() {
    let (_cluster, session) = start().await;
    session.run(EVERY_TYPE).await;
    session
        .run("CREATE TABLE back (LIKE t); SET timezone TO 'Asia/Kolkata'")
        .await;
    for (written, read) in [
        (r"ESCAPE NULL AS '\\N'", "ESCAPE"),
        (
            r"ADDQUOTES ESCAPE DELIMITER ',' NULL AS '\\N' BZIP2",
            "REMOVEQUOTES ESCAPE DELIMITER ',' BZIP2",
        ),
        (
            "CSV HEADER NULL AS 'none' GZIP",
            "CSV IGNOREHEADER 1 NULL AS 'none' GZIP",
        ),
        (r"CSV NULL AS '\\N' PARALLEL OFF", "CSV"),
        ("JSON ZSTD", "JSON 'auto' ZSTD"),
        ("FORMAT AS PARQUET", "FORMAT AS PARQUET"),
    ] {
        session.run(&format!("UNLOAD ('SELECT * FROM t') TO 's3://b/t_' IAM_ROLE default {written} MANIFEST VERBOSE CLEANPATH")).await;
        assert_eq!(session.row("SELECT pg_last_unload_count()").await, "8");
        session
            .run(&format!(
                "TRUNCATE back; COPY back FROM 's3://b/t_manifest' MANIFEST {read}"
            ))
            .await;
        let (theirs, ours) = (
            "SELECT * FROM back ORDER BY id",
            "SELECT * FROM t ORDER BY id",
        );
        assert_eq!(
            session.rows(theirs).await,
            session.rows(ours).await,
            "{written}"
        );
    }
}

#[tokio::test]
async fn each_format_has_the_bytes_and_names_that_redshift_gives() {
    let (cluster, session) = start().await;
    session.run("CREATE TABLE t DISTSTYLE EVEN AS SELECT 2 AS n, 'a,\"b' AS s, true AS f UNION ALL SELECT 1, NULL, NULL").await;
    for (options, name, expected) in [
        ("", "000", "1||\n2|a,\"b|t\n"),
        (
            "CSV HEADER EXTENSION 'csv'",
            "000.csv",
            "n,s,f\n1,,\n2,\"a,\"\"b\",t\n",
        ),
        (
            "ADDQUOTES ESCAPE NULL AS '-'",
            "000",
            "\"1\"|\"-\"|\"-\"\n\"2\"|\"a,\\\"b\"|\"t\"\n",
        ),
        ("FIXEDWIDTH 'n:2,s:5,f:1'", "000", "1       \n2 a,\"b t\n"),
        (
            "JSON",
            "000",
            "{\"n\":1,\"s\":null,\"f\":null}\n{\"n\":2,\"s\":\"a,\\\"b\",\"f\":\"t\"}\n",
        ),
    ] {
        session
            .run(&format!(
                "UNLOAD ('SELECT * FROM t ORDER BY n') TO 'out/' {options} PARALLEL OFF CLEANPATH"
            ))
            .await;
        assert_eq!(files(&cluster, "import/out"), [name]);
        assert_eq!(read(&cluster, &format!("import/out/{name}")), expected);
    }
    session
        .run("UNLOAD ('SELECT n FROM t UNION ALL SELECT n FROM t') TO 's3://b/all/t' GZIP")
        .await;
    assert_eq!(
        files(&cluster, "s3/b/all"),
        Vec::from_iter((0..6).map(|slice| format!("t000{slice}_part_00.gz")))
    );

    for (rest, code) in [
        ("TO 'out/'", "58P02"),
        ("TO 'new' FIXEDWIDTH 'n:2,s:3,f:1'", "22001"),
        ("TO 'new' PARQUET GZIP", "42601"),
        ("TO 'new' MAXFILESIZE 4", "22023"),
        ("TO 'new' PARTITION BY (n, s, f)", "22023"),
        ("TO 'new' PARTITION BY (missing)", "42703"),
    ] {
        assert_eq!(
            session
                .code(&format!("UNLOAD ('SELECT * FROM t') {rest}"))
                .await,
            code,
            "{rest}"
        );
    }
}

#[tokio::test]
async fn a_large_result_is_cut_into_files_in_order_and_a_cut_archive_loads_nothing() {
    let (cluster, session) = start().await;
    let query = "SELECT n, MD5(n::VARCHAR) || REPEAT(''x'', 200) FROM generate_series(1, 30000) g(n) ORDER BY n DESC";
    session
        .run(&format!(
            "UNLOAD ('{query}') TO 'big/' PARALLEL OFF MAXFILESIZE 5 MB"
        ))
        .await;
    assert_eq!(files(&cluster, "import/big"), ["000", "001"]);
    let parts = ["000", "001"].map(|name| read(&cluster, &format!("import/big/{name}")));
    assert!((4 << 20..=5 << 20).contains(&parts[0].len()));
    let numbers = parts
        .iter()
        .flat_map(|part| part.lines())
        .map(|line| line.split_once('|').unwrap().0.parse::<u32>().unwrap());
    assert!(numbers.eq((1..=30_000).rev()));

    session.run("CREATE TABLE t (n INT, s VARCHAR)").await;
    for (option, suffix) in [("GZIP", "gz"), ("BZIP2", "bz2"), ("ZSTD", "zst")] {
        session
            .run(&format!(
                "UNLOAD ('{query} LIMIT 3000') TO 'cut' PARALLEL OFF CLEANPATH {option}"
            ))
            .await;
        let whole = fs::read(cluster.scratch.path(&format!("import/cut000.{suffix}"))).unwrap();
        for kept in [whole.len() / 2, whole.len() - 1] {
            let path = cluster.import("part", &whole[..kept]);
            assert_mentions(
                session
                    .error(&format!("COPY t FROM '{path}' {option} IGNOREALLERRORS"))
                    .await
                    .message(),
                "cut short",
            );
        }
    }
    assert_eq!(session.row("SELECT count(*) FROM t").await, "0");
}

#[tokio::test]
async fn a_partition_value_stays_one_folder() {
    let (cluster, session) = start().await;
    session.run("CREATE TABLE t (k VARCHAR, n INT); INSERT INTO t VALUES ('../../up', 1), (NULL, 2), ('a b=%', 3), ('a b=%', 4)").await;
    let unload = "TO 's3://b/p' PARTITION BY (k) PARALLEL OFF";
    session
        .run(&format!("UNLOAD ('SELECT * FROM t') {unload}"))
        .await;
    let expected = [
        "p/k=..%2F..%2Fup/000",
        "p/k=__HIVE_DEFAULT_PARTITION__/000",
        "p/k=a b%3D%25/000",
    ];
    assert_eq!(files(&cluster, "s3/b"), expected);
    assert_eq!(read(&cluster, &format!("s3/b/{}", expected[1])), "2\n");

    cluster.scratch.write("s3/b/p/k=a b%3D%25/stale", "");
    let unload = unload.replace("(k)", "(k) INCLUDE");
    session
        .run(&format!(
            "UNLOAD ('SELECT * FROM t WHERE n > 2 ORDER BY n DESC') {unload} CLEANPATH"
        ))
        .await;
    assert_eq!(files(&cluster, "s3/b"), expected);
    assert_eq!(
        read(&cluster, &format!("s3/b/{}", expected[2])),
        "a b=%|4\na b=%|3\n"
    );
}

#[tokio::test]
async fn nothing_is_written_outside_the_servers_folders_or_kept_of_a_secret() {
    let (cluster, session) = start().await;
    let scratch = &cluster.scratch;
    let kept = scratch.write("outside/000", "kept");
    symlink(scratch.path("outside"), scratch.path("import/link")).unwrap();
    symlink(&kept, scratch.path("import/file000")).unwrap();
    let absolute = scratch.path("outside/x").display().to_string();
    for location in [
        &absolute,
        "../outside/",
        "link/",
        "link/new/",
        "file",
        "new/../../outside/",
        "s3://b/../../outside/",
    ] {
        let sql = format!("UNLOAD ('SELECT 1') TO '{location}' PARALLEL OFF ALLOWOVERWRITE");
        assert_eq!(session.code(&sql).await, "42501", "{location}");
    }
    assert_eq!(
        (files(&cluster, "outside"), read(&cluster, "outside/000")),
        (vec!["000".to_owned()], "kept".to_owned())
    );

    session
        .run("UNLOAD ('SELECT 1') TO 's3://b/k' ACCESS_KEY_ID 'dummy' SECRET_ACCESS_KEY 'hush'")
        .await;
    let leaks = "SELECT count(*) FROM sys_query_history WHERE query_type = 'UNLOAD' AND query_text LIKE '%hush%'";
    assert_eq!(session.row(leaks).await, "0");
}
