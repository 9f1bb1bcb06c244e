"""Runs COPY and UNLOAD against SeaweedFS on loopback. Amazon's client checks what they did."""

import argparse
import gzip
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import duckdb
import psycopg
from engines import Slipher

from seaweed import BUCKET, KEY, SECRET, seaweedfs

KEYS = f"ACCESS_KEY_ID '{KEY}' SECRET_ACCESS_KEY '{SECRET}'"
# A listing has 1,000 keys a page.
OBJECTS = 1100


def read(s3, key):
    return s3.get_object(Bucket=BUCKET, Key=key)["Body"].read()


def listed(s3, prefix):
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
    return [entry["Key"] for page in pages for entry in page.get("Contents", [])]


def a_prefix_of_several_pages_loads_once(s3, sql, _):
    for n in range(OBJECTS):
        s3.put_object(Bucket=BUCKET, Key=f"days/d {n}+é.gz", Body=gzip.compress(b"%d|x\n" % n))
    s3.put_object(Bucket=BUCKET, Key="days/other", Body=b"not a row")
    sql.execute("CREATE TABLE days (n INT, s CHAR)")
    sql.execute(f"COPY days FROM 's3://{BUCKET}/days/d' {KEYS} GZIP")
    assert sql.execute("SELECT n FROM days ORDER BY n").fetchall() == [(n,) for n in range(OBJECTS)]


def a_large_file_goes_in_parts_and_comes_back(s3, sql, _):
    rows = "SELECT n, REPEAT(''x'', 250) FROM generate_series(1, 100000) g(n) ORDER BY n"
    sql.execute(f"UNLOAD ('{rows}') TO 's3://{BUCKET}/big/' {KEYS} PARALLEL OFF MANIFEST")
    assert read(s3, "big/000") == b"".join(b"%d|%b\n" % (n, b"x" * 250) for n in range(1, 100001))
    # Only the tag of a multipart upload ends in its count of parts.
    assert "-" in s3.head_object(Bucket=BUCKET, Key="big/000")["ETag"]
    credentials = f"CREDENTIALS 'aws_access_key_id={KEY};aws_secret_access_key={SECRET}'"
    sql.execute("CREATE TABLE big (n INT, s VARCHAR)")
    sql.execute(f"COPY big FROM 's3://{BUCKET}/big/manifest' {credentials} MANIFEST")
    assert sql.execute("SELECT count(*), sum(n) FROM big").fetchall() == [(100000, 5000050000)]


def duckdb_reads_partitioned_parquet(s3, sql, folder):
    s3.put_object(Bucket=BUCKET, Key="sales/k=plain/stale", Body=b"")
    sql.execute("CREATE TABLE sales (k VARCHAR, n INT, amount DECIMAL(9,2), at TIMESTAMP)")
    sql.execute(
        "INSERT INTO sales VALUES ('plain', 1, 2.50, '2025-03-12 14:05:09.25'),"
        " ('../a b%', 2, NULL, NULL), ('größe', 3, -0.01, '1901-01-01')"
    )
    sql.execute(
        f"UNLOAD ('SELECT * FROM sales') TO 's3://{BUCKET}/sales' {KEYS}"
        " PARQUET PARTITION BY (k) CLEANPATH"
    )
    for key in listed(s3, "sales/"):
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(read(s3, key))
    query = 'SELECT k, n, amount, "at" FROM {} ORDER BY n'
    theirs = duckdb.execute(query.format(f"read_parquet('{folder}/sales/*/*')")).fetchall()
    assert theirs == sql.execute(query.format("sales")).fetchall()


def encrypted_asks_the_server_to_encrypt(s3, sql, _):
    sql.execute(f"UNLOAD ('SELECT 1') TO 's3://{BUCKET}/sealed/' {KEYS} ENCRYPTED PARALLEL OFF")
    assert s3.head_object(Bucket=BUCKET, Key="sealed/000")["ServerSideEncryption"] == "AES256"
    assert read(s3, "sealed/000") == b"1\n"


def a_refusal_has_its_state_and_no_secret(_s3, sql, _):
    wrong = KEYS.replace(SECRET, "dummy-wrong")
    for statement, state in [
        (f"COPY days FROM 's3://{BUCKET}/days/' {wrong}", "42501"),
        (f"COPY days FROM 's3://{BUCKET}/days/'", "42501"),
        (f"COPY days FROM 's3://{BUCKET}/nothing' {KEYS}", "58P01"),
        (f"COPY days FROM 's3://absent/days/' {KEYS}", "58P01"),
        (f"UNLOAD ('SELECT 1') TO 's3://{BUCKET}/new/' {wrong}", "42501"),
        (f"UNLOAD ('SELECT 1') TO 's3://{BUCKET}/big/' {KEYS}", "58P02"),
    ]:
        try:
            sql.execute(statement)
        except psycopg.Error as error:
            assert error.sqlstate == state and "dummy" not in str(error), (statement, error)
        else:
            raise AssertionError(f"{statement} succeeded")
    assert "dummy" not in str(sql.execute("SELECT * FROM sys_query_history").fetchall())


def the_own_identity_is_used_only_if_lent(s3, sql, folder, binary):
    copy = f"COPY days FROM 's3://{BUCKET}/days/d 1' IAM_ROLE default GZIP"
    try:
        sql.execute(copy)
    except psycopg.Error as error:
        assert "--aws-identity" in error.diag.message_hint, error
    else:
        raise AssertionError("the role was granted")
    os.environ["SLIPHER_AWS_IDENTITY"] = "true"
    with Slipher(binary, folder / "lent", folder, nodes=2).running() as lent:
        lent.execute("CREATE EXTERNAL SCHEMA x FROM DATA CATALOG DATABASE 'x' IAM_ROLE default")
        location = f"LOCATION 's3://{BUCKET}/feed/'"
        lent.execute(f"CREATE EXTERNAL TABLE x.feed (n INT) {location}")
        lent.execute("CREATE TABLE fed (n INT)")
        lent.execute(f"COPY fed FROM 's3://{BUCKET}/feed/' IAM_ROLE default JOB CREATE j AUTO OFF")
        lent.execute(f"UNLOAD ('SELECT 1') TO 's3://{BUCKET}/feed/' IAM_ROLE default")
        lent.execute("COPY JOB RUN j")
        s3.put_object(Bucket=BUCKET, Key="feed/more.gz", Body=gzip.compress(b"2\n"))
        both = "SELECT (SELECT sum(n) FROM x.feed), sum(n) FROM fed"
        assert lent.execute(both).fetchall() == [(3, 1)]


def a_table_comes_back_from_a_snapshot(s3, sql, _):
    place = f"IN 's3://{BUCKET}/vault' {KEYS}"
    sql.execute(f"CREATE SNAPSHOT first {place}")
    sql.execute(f"RESTORE TABLE days AS restored FROM SNAPSHOT first {place}")
    total = OBJECTS * (OBJECTS - 1) // 2
    assert sql.execute("SELECT COUNT(*), SUM(n) FROM restored").fetchall() == [(OBJECTS, total)]
    assert "vault/snapshots/first.slipher-snapshot" in listed(s3, "vault/")
    sql.execute(f"DROP SNAPSHOT first {place}")
    assert listed(s3, "vault/") == []


def main():
    parser = argparse.ArgumentParser(prog="benches/python tests/s3", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="slipher")
    parser.add_argument("--weed", type=Path, required=True, help="SeaweedFS's program")
    options = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        s3 = stack.enter_context(seaweedfs(options.weed.resolve(), folder))
        os.environ["AWS_ENDPOINT_URL"] = s3.meta.endpoint_url
        os.environ.update(AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET)
        slipher = Slipher(options.binary.resolve(), folder / "slipher", folder, nodes=2)
        sql = stack.enter_context(slipher.running())
        for check in [
            a_prefix_of_several_pages_loads_once,
            a_large_file_goes_in_parts_and_comes_back,
            duckdb_reads_partitioned_parquet,
            encrypted_asks_the_server_to_encrypt,
            a_refusal_has_its_state_and_no_secret,
            a_table_comes_back_from_a_snapshot,
        ]:
            check(s3, sql, folder)
            print("ok:", check.__name__.replace("_", " "), flush=True)
        the_own_identity_is_used_only_if_lent(s3, sql, folder, slipher.binary)
        print("ok: the own identity is used only if lent")


main()
