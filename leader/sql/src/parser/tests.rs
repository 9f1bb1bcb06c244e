use slipher_common::load::{CopySource, Credentials, FileFormat, TextFormat};

use super::parse;
use crate::statement::{ColumnRef, Copy, CreateTable, Ddl, DistStyle, KeyRole, SortKey, Statement};

fn one(sql: &str) -> Statement {
    let [statement] = parse(sql).expect(sql).try_into().unwrap();
    statement
}

fn table(sql: &str) -> CreateTable {
    match one(sql) {
        Statement::Ddl(ref ddl) if let Ddl::CreateTable(table) = &**ddl => table.clone(),
        _ => panic!("{sql}"),
    }
}

fn copy(rest: &str) -> Copy {
    let Statement::Copy(copy) = one(&format!("COPY t FROM {rest}")) else {
        panic!("{rest}")
    };
    copy
}

#[test]
fn syntax_errors_point_at_a_character() {
    for (sql, message, position) in [
        ("SELEC 1", r#"syntax error at or near "selec""#, 1),
        (
            "SELECT 'é';\nSELECT 1 2",
            r#"syntax error at or near "2""#,
            22,
        ),
        ("SELECT (1", "syntax error at end of input", 10),
        ("SELECT 'a", "unterminated string literal", 8),
        (
            "CREATE TABLE t (a INT,)",
            r#"syntax error at or near ")""#,
            23,
        ),
    ] {
        let error = parse(sql).unwrap_err();
        assert_eq!(
            (error.state.code(), &*error.message, error.position),
            ("42601", message, Some(position))
        );
    }
    assert!(parse(" ; -- nothing\n;").unwrap().is_empty());
}

#[test]
fn column_and_table_clauses_are_gathered() {
    let created = table(
        r#"CREATE TABLE IF NOT EXISTS dev.public."T" (a INT REFERENCES u (x), b INT DISTKEY,
           c VARCHAR DEFAULT 'it''s \\' || 1 NOT NULL, CONSTRAINT pk PRIMARY KEY (b, a))
           BACKUP YES DISTSTYLE KEY COMPOUND SORTKEY (c, a) ENCODE AUTO"#,
    );
    let named = |name: &str| ColumnRef::Name(name.to_owned());
    let new = created.table;
    assert_eq!((&*new.name.table, new.if_not_exists), ("t", true));
    assert_eq!(new.dist_style, Some(DistStyle::Key(named("b"))));
    assert_eq!(
        new.sort_key,
        Some(SortKey::Compound(vec![named("c"), named("a")]))
    );
    assert_eq!(
        created.columns[2].default.as_deref(),
        Some(r"'it''s \\' || 1")
    );
    let primary = &created.keys[1];
    assert_eq!(
        (primary.name.as_deref(), &primary.role),
        (Some("pk"), &KeyRole::Primary)
    );
    assert_eq!(primary.columns, ["b", "a"]);
}

#[test]
fn types_have_aliases_and_default_sizes() {
    for (written, expected) in [
        ("NUMERIC", "numeric(18,0)"),
        ("FLOAT", "double precision"),
        ("FLOAT4", "real"),
        ("NCHAR", "character(1)"),
        ("BPCHAR", "character(256)"),
        ("CHAR(MAX)", "character(4096)"),
        ("TEXT", "character varying(256)"),
        ("NVARCHAR(MAX)", "character varying(65535)"),
        ("CHARACTER VARYING(3)", "character varying(3)"),
        ("VARBYTE", "binary varying(64000)"),
        ("BINARY VARYING(9)", "binary varying(9)"),
        ("TIMETZ", "time with time zone"),
        ("TIMESTAMP WITH TIME ZONE", "timestamp with time zone"),
    ] {
        assert_eq!(
            table(&format!("CREATE TABLE t (a {written})")).columns[0]
                .sql_type
                .to_string(),
            expected
        );
    }
}

#[test]
fn copy_reads_both_dialects_of_options() {
    let text = |delimiter, quote, header_lines, null_text: &str| {
        FileFormat::from(TextFormat {
            delimiter,
            quote,
            header_lines,
            null_text: null_text.to_owned(),
            ..TextFormat::default()
        })
    };
    for (rest, expected) in [
        ("'/f'", text(b'|', None, 0, r"\N")),
        (
            r"'/f' DELIMITER AS '\037' IGNOREHEADER 2 NULL AS '\0'",
            text(31, None, 2, "\0"),
        ),
        (
            "'/f' FORMAT AS CSV QUOTE AS '%' COMPUPDATE OFF STATUPDATE ON",
            text(b',', Some(b'%'), 0, r"\N"),
        ),
        (
            "'/f' COMPUPDATE PRESET STATUPDATE OFF",
            text(b'|', None, 0, r"\N"),
        ),
        ("'/f' STATUPDATE COMPUPDATE", text(b'|', None, 0, r"\N")),
        (
            "'/f' COMPUPDATE ON STATUPDATE FALSE",
            text(b'|', None, 0, r"\N"),
        ),
        ("STDIN CSV HEADER", text(b',', Some(b'"'), 1, r"\N")),
        (
            r"STDIN WITH (FORMAT csv, HEADER false, DELIMITER E'\t', NULL '')",
            text(b'\t', Some(b'"'), 0, ""),
        ),
        (
            "'s3://b/k' IAM_ROLE default FORMAT AS PARQUET",
            FileFormat::Parquet(Default::default()),
        ),
    ] {
        assert_eq!(copy(rest).format, expected, "{rest}");
    }
}

#[test]
fn copy_reads_every_form_of_credentials() {
    let keys = Credentials::Keys {
        access_key_id: "K".to_owned(),
        secret_access_key: "S=".to_owned(),
        session_token: Some("T".to_owned()),
    };
    for (auth, expected) in [
        ("IAM_ROLE 'arn:x'", Credentials::Role("arn:x".to_owned())),
        (
            "CREDENTIALS 'aws_iam_role=arn:x'",
            Credentials::Role("arn:x".to_owned()),
        ),
        (
            "ACCESS_KEY_ID 'K' SECRET_ACCESS_KEY 'S=' SESSION_TOKEN 'T'",
            keys.clone(),
        ),
        (
            "WITH CREDENTIALS AS 'aws_access_key_id=K; aws_secret_access_key=S=;token=T'",
            keys,
        ),
    ] {
        let CopySource::Location { access, .. } =
            copy(&format!("'s3://b/k' {auth} REGION 'r'")).source
        else {
            panic!("{auth}")
        };
        assert_eq!(
            (access.credentials, access.region.as_deref()),
            (expected, Some("r"))
        );
    }
}

#[test]
fn copy_errors_keep_secrets() {
    for (rest, code) in [
        ("SECRET_ACCESS_KEY hush", "42601"),
        (r#"SECRET_ACCESS_KEY "hush""#, "42601"),
        ("SECRET_ACCESS_KEY 'hush'", "42601"),
        ("SECRET_ACCESS_KEY 'hush", "42601"),
        ("CREDENTIALS 'hush=hush'", "22023"),
        ("IAM_ROLE 'hush' CREDENTIALS 'token=hush'", "42601"),
        ("DELIMITER 'hush'", "22023"),
    ] {
        let error = parse(&format!("COPY t FROM 's3://b/k' {rest}")).unwrap_err();
        assert_eq!(error.state.code(), code, "{rest}");
        assert!(!format!("{error:?}").contains("hush"), "{error:?}");
    }
}

#[test]
fn session_statements() {
    for (sql, expected) in [
        (
            "START TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY",
            "Begin { read_only: true }",
        ),
        ("BEGIN WORK", "Begin { read_only: false }"),
        ("END", "Commit"),
        ("ABORT TRANSACTION", "Rollback"),
        (
            "SET DateStyle TO ISO, 'MDY'",
            r#"Set { name: "datestyle", value: Some("iso, MDY"), local: false }"#,
        ),
        (
            "SET SESSION extra_float_digits = -1",
            r#"Set { name: "extra_float_digits", value: Some("-1"), local: false }"#,
        ),
        (
            "SET TIME ZONE 'UTC'",
            r#"Set { name: "timezone", value: Some("UTC"), local: false }"#,
        ),
        (
            "SET a TO DEFAULT",
            r#"Set { name: "a", value: None, local: false }"#,
        ),
        (
            "RESET ALL",
            r#"Set { name: "all", value: None, local: false }"#,
        ),
        (
            "SHOW TRANSACTION ISOLATION LEVEL",
            r#"Show { name: "transaction_isolation" }"#,
        ),
    ] {
        assert_eq!(format!("{:?}", one(sql)), expected);
    }
    assert!(matches!(
        one("EXPLAIN ANALYZE INSERT INTO t (SELECT 1)"),
        Statement::Explain {
            analyze: true,
            verbose: false,
            ..
        }
    ));
    assert!(
        matches!(one("DROP TABLE IF EXISTS a, b CASCADE"), Statement::Ddl(ddl) if matches!(&*ddl, Ddl::DropRelations(_, drop) if drop.if_exists && drop.cascade && drop.names.len() == 2))
    );
}

#[test]
fn later_features_are_refused_by_name() {
    for (sql, name) in [
        ("CALL p()", "CALL"),
        ("GRANT SELECT (a) ON t TO u", "a privilege on columns"),
        ("COPY t FROM '/f' LZOP", "COPY option LZOP"),
        ("COPY t FROM '/f' FORMAT AS ORC", "COPY format ORC"),
        ("COPY t TO '/f'", "COPY TO a file"),
        ("SET ROLE a", "SET ROLE"),
    ] {
        let error = parse(sql).unwrap_err();
        assert_eq!(
            (error.state.code(), error.message),
            ("0A000", format!("{name} is not supported"))
        );
    }
}
