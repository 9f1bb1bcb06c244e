//! tokio-postgres, with TLS and a password. `wire.rs` has more of its use of the protocol.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_postgres::error::SqlState;
use tokio_postgres::types::{Kind, ToSql, Type};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::support::{Cluster, Layout};

#[tokio::test]
async fn it_works_over_tls() {
    let cluster = Cluster::start(Layout::Processes).await;
    let admin = cluster.session().await;
    admin.run("CREATE USER ann PASSWORD 'pw'").await;
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(cluster.scratch.path("leader/tls/ca.crt")).unwrap())
        .unwrap();
    #[expect(deprecated, reason = "only one provider is built")]
    let tls = MakeRustlsConnect::new(
        ClientConfig::builder()
            .with_root_certificates(Arc::new(roots))
            .with_no_client_auth(),
    );
    let url = format!(
        "postgres://ann:pw@{}/dev?sslmode=require",
        cluster.sql_address()
    );
    let (mut client, connection) = tokio_postgres::connect(&url, tls.clone()).await.unwrap();
    tokio::spawn(connection);

    // The types that the crate knows by itself go as they are, and the others as text.
    let columns = "a BOOL, b INT2, c INT4, d INT8, e REAL, f FLOAT8, g CHAR(2), h VARCHAR, i TIMESTAMP, j TIMESTAMPTZ, k VARBYTE,
        l DECIMAL(9, 2), m DATE, n TIME, o TIMETZ, p INTERVAL YEAR TO MONTH, q SUPER";
    client
        .batch_execute(&format!("CREATE TABLE kinds ({columns})"))
        .await
        .unwrap();
    let moment = SystemTime::UNIX_EPOCH + Duration::from_micros(1_700_000_000_123_456);
    let texts = [
        "1.50",
        "2024-02-29",
        "01:02:03",
        "01:02:03+00",
        "1 year 2 mons",
        "[1]",
    ];
    let mut values: Vec<&(dyn ToSql + Sync)> = vec![
        &true,
        &-1_i16,
        &2_i32,
        &i64::MAX,
        &1.5_f32,
        &0.1_f64,
        &"ab",
        &"Zoë",
        &moment,
        &moment,
        &"00ff",
    ];
    values.extend(texts.iter().map(|text| text as &(dyn ToSql + Sync)));
    let insert = "INSERT INTO kinds VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, FROM_HEX($11),
        $12::TEXT::DECIMAL(9, 2), $13::TEXT::DATE, $14::TEXT::TIME, $15::TEXT::TIMETZ, $16::TEXT::INTERVAL, JSON_PARSE($17))";
    for commits in [false, true] {
        let transaction = client.transaction().await.unwrap();
        assert_eq!(transaction.execute(insert, &values).await.unwrap(), 1);
        if commits {
            transaction.commit().await.unwrap();
        }
    }
    let row = client.query_one("SELECT *, l::TEXT, m::TEXT, n::TEXT, o::TEXT, p::TEXT, JSON_SERIALIZE(q), TO_HEX(k) FROM kinds", &[]).await.unwrap();
    assert_eq!(
        (
            row.get(0),
            row.get(1),
            row.get(2),
            row.get(3),
            row.get(4),
            row.get(5)
        ),
        (true, -1_i16, 2_i32, i64::MAX, 1.5_f32, 0.1_f64)
    );
    assert_eq!(
        (row.get(6), row.get(7), row.get(8), row.get(9), row.get(23)),
        ("ab", "Zoë", moment, moment, "00ff")
    );
    assert_eq!(
        [17, 18, 19, 20, 21, 22].map(|at| row.get::<_, &str>(at)),
        texts
    );
    // It has looked this one up in `pg_type`.
    let nested = row.columns()[16].type_();
    assert_eq!((nested.name(), nested.kind()), ("super", &Kind::Simple));

    let oid: u32 = client
        .query_one("SELECT oid FROM pg_class WHERE relname = $1", &[&"kinds"])
        .await
        .unwrap()
        .get(0);
    let types = client
        .query(
            "SELECT atttypid FROM pg_attribute WHERE attrelid = $1 ORDER BY attnum",
            &[&oid],
        )
        .await
        .unwrap();
    assert_eq!(
        (types.len(), Type::from_oid(types[0].get(0))),
        (17, Some(Type::BOOL))
    );

    admin
        .run("CREATE TABLE keyed (a INT, b INT, PRIMARY KEY (b, a))")
        .await;
    let key = client
        .query_one("SELECT conkey, '{a,NULL}'::TEXT[] FROM pg_constraint", &[])
        .await
        .unwrap();
    assert_eq!(
        (key.get(0), key.get(1)),
        (vec![2_i16, 1], vec![Some("a"), None])
    );

    let error = client
        .query("SELECT 1 / (c - 2) FROM kinds", &[])
        .await
        .unwrap_err();
    assert_eq!(error.code(), Some(&SqlState::DIVISION_BY_ZERO));

    let endless = "SELECT count(*) FROM generate_series(1, 1000000) a(i), generate_series(1, 1000000) b(j) WHERE (i + j) % 7 = 8";
    let cancel = async {
        admin
            .wait_for_rows(
                "SELECT user_name FROM stv_recents WHERE status = 'Running' AND user_name = 'ann'",
                &["ann"],
            )
            .await;
        client.cancel_token().cancel_query(tls).await.unwrap();
    };
    let (outcome, ()) = tokio::join!(client.query(endless, &[]), cancel);
    assert_eq!(outcome.unwrap_err().code(), Some(&SqlState::QUERY_CANCELED));
}
