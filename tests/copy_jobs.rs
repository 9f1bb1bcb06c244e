//! COPY JOB loads each new file once.

use crate::support::{Cluster, Layout};

const ROWS: &str = "SELECT n FROM t ORDER BY n";

fn put(cluster: &Cluster, key: &str, contents: &str) {
    let draft = cluster.scratch.write("draft", contents);
    let path = cluster.scratch.path(&format!("s3/lake/{key}"));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::rename(draft, path).unwrap();
}

async fn with_job(layout: Layout, auto: &str) -> Cluster {
    let cluster = Cluster::start(layout).await;
    put(&cluster, "in/old", "n\n0\n");
    let job = format!(
        "COPY t FROM 's3://lake/in/' IAM_ROLE default IGNOREHEADER 1 JOB CREATE feed {auto}"
    );
    cluster
        .session()
        .await
        .run(&format!("CREATE TABLE t (n INT); {job}"))
        .await;
    cluster
}

#[tokio::test]
async fn new_files_load_once_across_crashes() {
    let mut cluster = with_job(Layout::Processes, "AUTO ON").await;
    put(&cluster, "in/a", "n\n1\n");
    put(&cluster, "in/_draft", "n\n-1\n");
    put(&cluster, "elsewhere", "n\n-2\n");
    cluster.session().await.wait_for_rows(ROWS, &["1"]).await;

    for (failpoint, n) in [("before-commit", 2), ("after-commit", 3)] {
        cluster.arm(&format!("{failpoint}=pause")).await;
        put(&cluster, &format!("in/more/{n}"), &format!("n\n{n}\n"));
        let loaded = format!(
            "SELECT count(*) > 0 FROM stl_load_commits WHERE filename LIKE '%/{n}' AND copy_job_id > 0"
        );
        cluster.session().await.wait_for_rows(&loaded, &["t"]).await;
        if failpoint == "after-commit" {
            cluster
                .session()
                .await
                .wait_for_rows(ROWS, &["1", "2", "3"])
                .await;
        }
        cluster.crash_and_restart().await;
        cluster
            .session()
            .await
            .wait_for_rows("SELECT max(n) FROM t", &[&n.to_string()])
            .await;
    }
    put(&cluster, "in/a", "n\n-3\n");
    put(&cluster, "in/z", "n\n4\n");
    cluster
        .session()
        .await
        .wait_for_rows(ROWS, &["1", "2", "3", "4"])
        .await;
}

#[tokio::test]
async fn a_bad_file_holds_up_no_other_and_loads_once_mended() {
    let cluster = with_job(Layout::OneProcess { slices: 2 }, "AUTO OFF").await;
    let session = cluster.session().await;
    for (key, contents) in [
        ("in/a", "n\n1\n"),
        ("in/b", "n\n2\nx\n"),
        ("in/c", "n\n3\n"),
    ] {
        put(&cluster, key, contents);
    }
    session.run("COPY JOB ALTER feed AUTO ON").await;
    session.wait_for_rows(ROWS, &["1", "3"]).await;
    let errors = "SELECT DISTINCT filename, line_number FROM stl_load_errors JOIN sys_copy_job ON copy_job_id = job_id";
    assert_eq!(session.rows(errors).await, ["s3://lake/in/b|3"]);
    put(&cluster, "in/b", "n\n2\n");
    session.wait_for_rows(ROWS, &["1", "2", "3"]).await;

    put(&cluster, "in/d", "n|m\n4|5\n");
    std::os::unix::fs::symlink("nowhere", cluster.scratch.path("s3/lake/in/.lock")).unwrap();
    session
        .wait_for_rows(
            "SELECT max(filename) FROM stl_load_errors",
            &["s3://lake/in/d"],
        )
        .await;
    session.run("ALTER TABLE t ADD COLUMN m INT").await;
    session.wait_for_rows("SELECT sum(m) FROM t", &["5"]).await;
}

#[tokio::test]
async fn runs_are_part_of_their_transactions() {
    let cluster = with_job(Layout::OneProcess { slices: 2 }, "AUTO OFF").await;
    let (one, other) = (cluster.session().await, cluster.session().await);
    put(&cluster, "in/a", "n\n1\n");
    one.run("BEGIN; COPY JOB RUN feed; ROLLBACK").await;
    assert_eq!(one.run("BEGIN; COPY JOB RUN feed").await.count, 1);
    assert_eq!(other.run("COPY JOB RUN feed").await.count, 1);
    assert_eq!(one.code("COMMIT").await, "40001");
    assert_eq!(one.run("COPY JOB RUN feed").await.count, 0);
    assert_eq!(one.rows(ROWS).await, ["1"]);

    put(&cluster, "in/b", "n\n2\n");
    one.run("ALTER TABLE t RENAME TO u; CREATE TABLE t (n INT); COPY JOB RUN feed")
        .await;
    assert_eq!(one.row("SELECT sum(n) FROM u").await, "3");
    assert!(one.row("COPY JOB SHOW feed").await.contains("|feed|"));
    for (sql, code) in [
        ("COPY t FROM 's3://lake/' JOB CREATE feed", "42710"),
        ("COPY t FROM STDIN JOB CREATE other", "42601"),
        ("COPY t (x) FROM 's3://lake/' JOB CREATE other", "42703"),
        ("COPY t FROM '../leader/' JOB CREATE other", "42501"),
        (
            "COPY t FROM 's3://lake/' ACCESS_KEY_ID 'k' SECRET_ACCESS_KEY 's' JOB CREATE other",
            "0A000",
        ),
        ("COPY JOB DROP other", "42704"),
    ] {
        assert_eq!(one.code(sql).await, code, "{sql}");
    }
    one.run("COPY t FROM 's3://lake/in/' JOB CREATE other AUTO OFF")
        .await;
    assert_eq!(one.rows("COPY JOB LIST").await.len(), 2);
    one.run("DROP TABLE u; COPY JOB DROP other").await;
    assert!(one.rows("COPY JOB LIST").await.is_empty());
}
