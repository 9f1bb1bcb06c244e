//! Each of COPY's options, with a file that needs it, and what is kept of the rows that fail.

use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;

use crate::support::{Cluster, Layout, Session, assert_mentions};

const TWO: &str = "a VARCHAR(6), b VARCHAR(6)";

/// Written by fastavro, with Snappy and a block for each of its two records.
const AVRO: &[u8] = include_bytes!("fixtures/orders.avro");

/// The columns, the file, the options, and the rows or else the SQLSTATE.
type Case = (
    &'static str,
    &'static [u8],
    &'static str,
    &'static [&'static str],
);

#[rustfmt::skip]
const CASES: &[Case] = &[
    (TWO, b"|  \n", "EMPTYASNULL", &["NULL|  "]),
    (TWO, b"| \t\n", "BLANKSASNULL", &["|NULL"]),
    (TWO, b" a \t|b\n", "TRIMBLANKS", &[" a|b"]),
    ("a VARCHAR(3), b CHAR(2)", "ééé|abc\n".as_bytes(), "TRUNCATECOLUMNS", &["é|ab"]),
    (TWO, b"a\xe9b|\xef\xbf\xbe\n", "ACCEPTINVCHARS AS '^'", &["a^b|^^^"]),
    ("a CHAR(6), b INT", b"a\xe9b|1\n", "ACCEPTINVCHARS", &["22021"]),
    ("a DECIMAL(5,2), b DECIMAL(5,2)", b"7.468|-0.005\n", "ROUNDEC", &["7.47|-0.01"]),
    (TWO, b"\0|x\n", r"NULL AS '\0'", &["NULL|x"]),
    (TWO, b"a|b\n\n\r\nc|d\n", "IGNOREBLANKLINES", &["a|b", "c|d"]),
    ("a INT, b VARCHAR, c CHAR, d INT", b"1\n2|x|y\n", "FILLRECORD", &["1||NULL|NULL", "2|x|y|NULL"]),
    (TWO, b"a\n", "FILLRECORD EMPTYASNULL", &["a|NULL"]),
    (TWO, b"a|b|c\n", "FILLRECORD", &["22P04"]),
    (TWO, b"a\\|b|\\\n\\\\\n\\N|\\101\n", "ESCAPE", &["a|b|\n\\", "NULL|101"]),
    (TWO, b"a|b\\\n", "ESCAPE", &["22P04"]),
    (TWO, b"\"a|b\"|'c'\r\nd\"|e\n", "REMOVEQUOTES", &["a|b|c", "d\"|e"]),
    (TWO, b"\"a|b\n", "REMOVEQUOTES", &["22P04"]),
    // As MySQL's INTO OUTFILE writes it.
    ("a INT, b VARCHAR, c DATE", b"1,\"5\\\" disk,\\\nnew\",\\N\n", "DELIMITER ',' REMOVEQUOTES ESCAPE", &["1|5\" disk,\nnew|NULL"]),
    ("a INT, b VARCHAR(7), c INT", " 12größe 7\n  3\\N    8".as_bytes(), "FIXEDWIDTH 'a:3,b:6,c:2' TRIMBLANKS", &["3|NULL|8", "12|größe|7"]),
    (TWO, b"abcde\n", "FIXEDWIDTH '0:2,1:2'", &["22P04"]),
    (TWO, b"abcd\n", "FIXEDWIDTH '0:4'", &["22023"]),
    ("a INT, b DATE", b"id,day\n1,20250312\n2,00000000\n", "CSV IGNOREHEADER 1 DATEFORMAT 'YYYYMMDD' ACCEPTANYDATE", &["1|2025-03-12", "2|NULL"]),
    ("a DATE, b TIMESTAMP", b"2025-03-04|04/03/25 2:05 pm\n", "DATEFORMAT 'YYYY-DD-MM' TIMEFORMAT AS 'DD/MM/YY HH12:MI AM'", &["2025-04-03|2025-03-04 14:05:00"]),
    ("a DATE, b TIMESTAMPTZ", b"2025.071|12 Mar 14:05:09 2025 EST\n", "DATEFORMAT 'auto' TIMEFORMAT 'auto'", &["2025-03-12|2025-03-12 19:05:09+00"]),
    ("a TIMESTAMP, b TIMESTAMPTZ", b"86400|-1.5\n", "TIMEFORMAT 'epochsecs'", &["1970-01-02 00:00:00|1969-12-31 23:59:58.5+00"]),
    ("a TIMESTAMP, b INT", b"1741788309250|1\n", "TIMEFORMAT 'epochmillisecs'", &["2025-03-12 14:05:09.25|1"]),
    ("a TIMESTAMP, b INT", b"1741788309250|1\n", "TIMEFORMAT 'epochsecs'", &["22008"]),
    (TWO, b"\xff\xfe\xe9\0|\0\xac\x20\n\0", "ENCODING UTF16", &["é|€"]),
    (TWO, b"\0\xe9\0|\0b", "ENCODING AS UTF16BE", &["é|b"]),
    (TWO, b"\xe9\0|\0b", "ENCODING UTF16LE", &["22021"]),
    (TWO, b"\xe9|\xdf\n", "ENCODING ISO88591", &["é|ß"]),
    ("a INT, b VARCHAR, c SUPER", br#"{"a": 1, "b": "\\N\u00e9", "c": {"d": [1]}, "e": 0}
        {"A": 2,
         "b": [1,2]}{"a": "3", "b": null, "c": "x"}"#, "FORMAT AS JSON 'auto'", &[r#"1|\Né|{"d":[1]}"#, r#"3|NULL|"x""#, "NULL|[1,2]|NULL"]),
    ("a DECIMAL(30,2), b VARCHAR", br#"{"A": 12345678901234567890.12, "B": ""}"#, "JSON 'auto ignorecase'", &["12345678901234567890.12|"]),
    (TWO, br#"{"k l": {"m": "x"}, "tags": [0, "y"]} {"tags": [1, 2]}"#, "JSON 'paths'", &["x|y", "NULL|2"]),
    (TWO, br#"{"tags": [0]}"#, "JSON 'paths'", &["22P04"]),
    ("a SUPER", br#"[1, {"b": 2}]"#, "JSON 'noshred'", &[r#"[1,{"b":2}]"#]),
    (TWO, br#"[{"a": 1}, {"a": 2}]"#, "JSON 'auto'", &["22P04"]),
    (TWO, br#"{"a": 1} {"a": "#, "JSON 'auto'", &["22P04"]),
    ("a INT, b INT", b"{\"a\": 1}\n{\"a\" 2}\nstray\n{\"a\": 3}\n", "JSON 'auto' MAXERROR 3", &["1|NULL", "3|NULL"]),
    ("a INT", b"{\n \"a\": oops,\n \"kids\": [\n  {\"a\": 8},\n  {\"a\": 9}\n ]\n}\n{\"a\": 2}\n", "JSON 'auto' MAXERROR 2", &["2"]),
    ("a INT", b"{\"a\": 1,\n{\"a\": 2}\n{\"a\": x, \"kid\":\n{\"a\": 9}}\n", "JSON 'auto' MAXERROR 3", &["2"]),
    ("a INT NOT NULL, b CHAR", b"1|a\nx|b\n|c\n4\n5|\xff\n6|f\n", "MAXERROR 5", &["1|a", "6|f"]),
    ("a INT NOT NULL, b CHAR", b"1|a\nx|b\n|c\n4\n5|\xff\n6|f\n", "MAXERROR AS 4", &["22P02"]),
    ("a INT, b CHAR", b"x|\"a\"\"\"\n1|\"b\"|c\n2|\"\"\"\"\n", "CSV DELIMITER '|' IGNOREALLERRORS", &["2|\""]),
    (TWO, b"a,b\nc,\"d\ne,f\n", "CSV IGNOREALLERRORS", &["22P04"]),
    (TWO, b"a|b\n", "NOLOAD", &[]),
    (TWO, b"a\n", "NOLOAD", &["22P04"]),
    ("id INT, note VARCHAR, amount DECIMAL(9,2), day DATE, placed TIMESTAMP, state CHAR(4), buyer VARCHAR", AVRO, "FORMAT AS AVRO 'auto ignorecase'", &[
        "1|a \"b\"\né|-12.50|2024-02-29|2025-03-12 14:05:09.25|OPEN|{\"name\":\"x\",\"tags\":[7,8]}",
        "2|NULL|0.01|1969-12-31|1970-01-01 00:00:00|DONE|{\"name\":\"y\",\"tags\":[9]}",
    ]),
    ("day TIMESTAMP, placed DATE", AVRO, "AVRO 'auto' DATEFORMAT 'DD/MM/YYYY' TIMEFORMAT 'epochsecs' ACCEPTANYDATE", &["1969-12-31 00:00:00|1970-01-01", "2024-02-29 00:00:00|2025-03-12"]),
    ("day VARCHAR, placed BIGINT", AVRO, "AVRO 'auto'", &["1969-12-31|0", "2024-02-29|1741788309250000"]),
    ("state VARCHAR, id INT", AVRO, "AVRO 'auto'", &["DONE|NULL", "OPEN|NULL"]),
    ("a VARCHAR, b INT", AVRO, "AVRO 'buyer_paths'", &["x|7", "y|9"]),
    ("state VARCHAR, note VARCHAR(2)", AVRO, "AVRO 'auto' MAXERROR 2", &["DONE|NULL"]),
    ("state VARCHAR", AVRO.split_at(AVRO.len() - 20).0, "AVRO 'auto'", &["22P04"]),
    (TWO, b"a|b\n", "AVRO 'auto'", &["22P04"]),
    // Two archives end to end, from Python's gzip.
    (TWO, b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x4b\xac\x49\xe2\x02\x00\x75\x3e\x2b\x48\x04\x00\x00\x00\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x4b\xae\x49\xe1\x02\x00\x78\x51\x78\xb4\x04\x00\x00\x00", "GZIP", &["a|b", "c|d"]),
    (TWO, b"a|b\n", "GZIP", &["22P04"]),
    (TWO, b"a|b\n", "GZIP ZSTD", &["42601"]),
    (TWO, b"a|b\n", "CSV ESCAPE", &["42601"]),
    (TWO, b"a|b\n", "MAXERROR 100001", &["22023"]),
];

async fn send(session: &Session, options: &str, data: &[u8]) -> Result<u64, tokio_postgres::Error> {
    let mut sink = pin!(
        session
            .client
            .copy_in(&format!("COPY t FROM STDIN {options}"))
            .await?
    );
    sink.send(Bytes::copy_from_slice(data)).await?;
    sink.finish().await
}

#[tokio::test]
async fn each_option_gives_the_same_from_a_file_and_from_a_client() {
    let cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;
    cluster.import("paths", r#"{"jsonpaths": ["$['k l'].m", "$.tags[1]"]}"#);
    cluster.import(
        "buyer_paths",
        r#"{"jsonpaths": ["$.buyer.name", "$.buyer.tags[0]"]}"#,
    );
    let mut failures = Vec::new();
    for &(columns, data, options, expected) in CASES {
        for is_file in [true, false] {
            session
                .run(&format!(
                    "DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})"
                ))
                .await;
            let copy = format!("COPY t FROM '{}' {options}", cluster.import("input", data));
            let outcome = match is_file {
                true => session.try_run(&copy).await.map(drop),
                // This client loses its place in the protocol if a COPY fails before it asks for data.
                false => send(&cluster.session().await, options, data)
                    .await
                    .map(drop),
            };
            let mut found = session.rows("SELECT * FROM t ORDER BY 1").await;
            found.extend(
                outcome
                    .as_ref()
                    .err()
                    .and_then(|error| Some(error.code()?.code().to_owned())),
            );
            if found != expected {
                failures.push(format!(
                    "{options} on {}: {found:?} {outcome:?}",
                    data.escape_ascii()
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn a_long_input_that_cannot_be_split_goes_to_one_slice_in_order() {
    let cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;
    session
        .run("CREATE TABLE t (id INT, note VARCHAR(99))")
        .await;
    let rows = (0..40_000).map(|id| format!("{{\"id\": {id},\n \"note\": \"{id:070}\"}}\n"));
    let data = String::from_iter(rows) + "\\.\n";
    assert_eq!(
        send(&session, "JSON 'auto'", data.as_bytes())
            .await
            .unwrap(),
        40_000
    );
    assert_eq!(
        session
            .row("SELECT count(DISTINCT id) FROM t WHERE note::INT = id")
            .await,
        "40000"
    );
}

#[tokio::test]
async fn bad_rows_are_listed_after_a_rollback_and_a_restart() {
    let mut cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;
    session
        .run("CREATE TABLE t (id INT, name VARCHAR(12), day DATE)")
        .await;
    let mut lines = Vec::from_iter((1..=40_000).map(|id| format!("{id}|name {id}|2025-03-12\n")));
    lines[6] = "7|a name that is too long|2025-03-12\n".to_owned();
    lines[20_000] = "20001|short\n".to_owned();
    lines[39_990] = "39991|x|2025-02-30\n".to_owned();
    cluster.scratch.write("s3/b/rows", lines.concat());
    cluster.scratch.write("s3/b/one", "x|y|\n");
    assert_eq!(
        session
            .row("SELECT pg_last_copy_id(), pg_last_copy_count()")
            .await,
        "-1|0"
    );

    session
        .run("BEGIN; COPY t FROM 's3://b/rows' MAXERROR 4; ROLLBACK")
        .await;
    assert_eq!(session.row("SELECT pg_last_copy_count()").await, "39997");
    let files = "SELECT count(*) > 1, sum(lines_scanned), sum(errors), min(filename) FROM stl_load_commits WHERE query = pg_last_copy_id()";
    assert_eq!(session.row(files).await, "t|40000|3|s3://b/rows");
    assert_mentions(
        &session
            .error("COPY t FROM 's3://b/rows' MAXERROR 3")
            .await
            .to_string(),
        "MAXERROR is 3",
    );
    assert_mentions(
        &session.error("COPY t FROM 's3://b/one'").await.to_string(),
        "stl_load_errors",
    );
    assert_eq!(
        session
            .row("SELECT count(*), pg_last_copy_count() FROM t")
            .await,
        "0|0"
    );

    cluster.crash_and_restart().await;
    let session = cluster.session().await;
    let errors = "SELECT line_number, colname, type, position, raw_field_value, err_code, min(raw_line), count(*)
        FROM stl_load_errors GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1";
    assert_eq!(
        session.rows(errors).await,
        [
            "1|id|integer|0|x|1207|x|y||1",
            "7|name|character varying|2|a name that is too long|1204|7|a name that is too long|2025-03-12|2",
            "20001|day|date|0||1214|20001|short|2",
            "39991|day|date|8|2025-02-30|1205|39991|x|2025-02-30|2",
        ]
    );
    assert_eq!(
        session
            .row("SELECT count(*) FROM sys_load_error_detail")
            .await,
        "7"
    );
}

#[tokio::test]
async fn a_manifest_names_whole_files() {
    let cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;
    session.run("CREATE TABLE t (id INT)").await;
    for (key, id) in [("b/day", "1"), ("b/day2", "2"), ("c/x", "30")] {
        cluster.scratch.write(&format!("s3/{key}"), id);
    }
    let copy = "COPY t FROM 's3://b/list' IAM_ROLE default MANIFEST";
    let list = |entries: &str| {
        cluster
            .scratch
            .write("s3/b/list", format!(r#"{{"entries": [{entries}]}}"#))
    };
    list(
        r#"{"url": "s3://b/day"}, {"url": "s3://b/gone"}, {"url": "s3://c/x"}, {"url": "s3://c/x", "mandatory": true}"#,
    );
    session.run(copy).await;
    assert_eq!(session.row("SELECT sum(id) FROM t").await, "61");
    for (entries, code) in [
        (
            r#"{"url": "s3://b/day"}, {"url": "s3://b/gone", "mandatory": true}"#,
            "58P01",
        ),
        (r#"{"url": "s3://b/da"}"#, "58P01"),
        (
            r#"{"url": "s3://b/day", "meta": {"content_length": 9}}"#,
            "22P04",
        ),
        (r#"{"url": "s3://b/../../leader/flags"}"#, "42501"),
        (r#""s3://b/day""#, "22P04"),
    ] {
        list(entries);
        assert_eq!(session.code(copy).await, code, "{entries}");
    }
}
