"""awswrangler, on the connector and the S3 server."""

from datetime import date
from decimal import Decimal

import awswrangler as wr
import pandas as pd
import pytest
import redshift_connector
from seaweed import BUCKET, KEY, SECRET

KEYS = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}


@pytest.fixture
def con(redshift_settings):
    with redshift_connector.connect(**redshift_settings) as connection:
        yield connection


def frame(ids, words):
    return pd.DataFrame(
        {
            "id": pd.array(ids, dtype="Int64"),
            "words": pd.array(words, dtype="string"),
            "small": pd.array([1, None], dtype="Int16"),
            "wide": [0.1, -2.5],
            "flag": pd.array([True, None], dtype="boolean"),
            "exact": [Decimal("1.25"), Decimal("-3.50")],
            "on_day": [date(2024, 2, 29), None],
            "moment": pd.to_datetime(["2025-03-12 14:05:09.25", None]),
        }
    )


def records(rows):
    rows = rows.sort_values("id").astype(object)
    return rows.where(rows.notna(), None).to_dict("records")


def test_rows_are_inserted_upserted_and_read(con):
    first, second = frame([1, 2], ["it's", "Zoë"]), frame([2, 3], ["new", None])
    where = {"con": con, "table": "by_insert", "schema": "public"}
    wr.redshift.to_sql(first, mode="overwrite", primary_keys=["id"], sortkey=["id"], **where)
    wr.redshift.to_sql(second, mode="upsert", lock=True, **where)
    assert records(wr.redshift.read_sql_table(**where)) == records(first)[:1] + records(second)
    query = "SELECT words FROM by_insert WHERE id = %s"
    assert list(wr.redshift.read_sql_query(query, con, params=[1]).words) == ["it's"]


def test_rows_are_copied_and_unloaded_through_s3(con):
    first, second = frame([1, 2], ["it's", "Zoë"]), frame([2, 3], ["new", None])
    where = {"path": f"s3://{BUCKET}/stage/", "con": con, "table": "by_copy", "schema": "public"}
    wr.redshift.copy(first, mode="overwrite", primary_keys=["id"], **where, **KEYS)
    wr.redshift.copy(second, mode="upsert", **where, **KEYS)
    back = wr.redshift.unload("SELECT * FROM by_copy", f"s3://{BUCKET}/out/", con, **KEYS)
    assert records(back) == records(first)[:1] + records(second)


def test_a_failed_write_is_rolled_back(con, sql):
    where = {"con": con, "table": "kept", "schema": "public"}
    wr.redshift.to_sql(frame([1, 2], ["a", "b"]), **where)
    with pytest.raises(redshift_connector.Error, match="22001"):
        wr.redshift.to_sql(frame([3, 4], ["a", "b" * 300]), chunksize=1, **where)
    assert sql.execute("SELECT count(*) FROM kept").fetchone() == (2,)


def test_cancel(con, sql, once_it_runs):
    with (
        once_it_runs(lambda pid: sql.execute(f"CANCEL {pid}")),
        pytest.raises(redshift_connector.Error, match="57014"),
    ):
        wr.redshift.read_sql_query("SELECT count(*) FROM shop.endless", con)
