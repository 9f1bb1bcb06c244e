"""psycopg 2, psycopg 3 and Amazon's connector."""

import json
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import psycopg
import psycopg2
import pytest
import redshift_connector

ERRORS = (psycopg.Error, psycopg2.Error, redshift_connector.Error)
VALUES = {
    "flag": True,
    "small": -32768,
    "medium": 2147483647,
    "big": -9223372036854775807,
    "exact": Decimal("-1234567890123456.7891"),
    "single": 1.5,
    "wide": 0.1 + 0.2,
    "code": "abc",
    "words": "it's a \\ and a % in Zoë's ✓",
    "on_day": date(1999, 12, 31),
    "at_time": time(23, 59, 58, 123456),
    "zoned_time": time(4, 5, 6, tzinfo=UTC),
    "moment": datetime(2025, 3, 12, 14, 5, 9, 250000),
    "instant": datetime(1969, 7, 20, 20, 17, 40, tzinfo=UTC),
    "span": timedelta(days=3, seconds=3723, microseconds=500000),
}


@pytest.fixture(params=["psycopg2", "psycopg", "connector"])
def connection(request, redshift_settings):
    connect = {
        "psycopg2": lambda: psycopg2.connect(""),
        "psycopg": psycopg.connect,
        "connector": lambda: redshift_connector.connect(**redshift_settings),
    }
    with closing(connect[request.param]()) as connection:
        yield connection


def rows(connection, query, parameters=None):
    cursor = connection.cursor()
    cursor.execute(query, parameters)
    return [tuple(row) for row in cursor.fetchall()] if cursor.description else cursor.rowcount


def state_of(error):
    if isinstance(error, redshift_connector.Error):
        return error.args[0]["C"]
    return error.diag.sqlstate


def test_parameters(connection):
    # psycopg prepares a statement on its sixth run.
    for _ in range(7):
        query = "SELECT id FROM shop.customers WHERE name = %s AND id < %s"
        assert rows(connection, query, ("O'Brien", 5)) == [(1,)]


def test_every_type_goes_both_ways(connection):
    columns, marks = ", ".join(VALUES), ", ".join(["%s"] * len(VALUES))
    for values in (tuple(VALUES.values()), (None,) * len(VALUES)):
        assert rows(connection, f"INSERT INTO shop.kinds ({columns}) VALUES ({marks})", values) == 1
        (back,) = rows(connection, f"SELECT {columns} FROM shop.kinds")
        assert back == values
        connection.rollback()


def test_bytes_and_nested_values(connection):
    nested = {"a": [1, "é", None]}
    insert = "INSERT INTO shop.kinds (bytes, nested) VALUES (FROM_HEX(%s), JSON_PARSE(%s))"
    rows(connection, insert, ("c3a927", json.dumps(nested)))
    ((data, text),) = rows(connection, "SELECT bytes, nested FROM shop.kinds")
    assert json.loads(text) == nested
    # Redshift sends hexadecimal digits, which only its own connector reads as UTF-8.
    assert data == ("é'" if isinstance(connection, redshift_connector.Connection) else "c3a927")


def test_a_transaction_shows_only_once_committed(connection, sql):
    count = "SELECT count(*) FROM ledger"
    sql.execute("DROP TABLE IF EXISTS ledger; CREATE TABLE ledger (n INT)")
    rows(connection, "INSERT INTO ledger VALUES (1)")
    connection.rollback()
    assert rows(connection, "INSERT INTO ledger VALUES (2), (3)") == 2
    assert sql.execute(count).fetchone() == (0,)
    connection.commit()
    assert sql.execute(count).fetchone() == (2,)


def test_an_error_has_its_state_and_aborts_the_transaction(connection):
    for query, state in [("SELECT * FROM missing", "42P01"), ("SELECT 1", "25P02")]:
        with pytest.raises(ERRORS) as raised:
            rows(connection, query)
        assert state_of(raised.value) == state
    connection.rollback()
    assert rows(connection, "SELECT current_user") == [("ann",)]


def test_cancel(connection, sql, once_it_runs):
    def cancel(pid):
        # The connector has no call for it.
        if isinstance(connection, redshift_connector.Connection):
            sql.execute("SELECT pg_cancel_backend(%s)", [pid])
        else:
            connection.cancel()

    with once_it_runs(cancel), pytest.raises(ERRORS) as raised:
        rows(connection, "SELECT count(*) FROM shop.endless")
    assert state_of(raised.value) == "57014"
    connection.rollback()
    assert rows(connection, "SELECT 1") == [(1,)]


def test_results_are_described(connection):
    cursor = connection.cursor()
    cursor.execute("SELECT id, total, placed_at FROM shop.orders")
    described = [(column[0], column[1]) for column in cursor.description]
    assert described == [("id", 20), ("total", 1700), ("placed_at", 1114)]


def test_psycopg_reads_in_binary_and_through_a_named_cursor(sql):
    query = "SELECT total, placed_at FROM shop.orders ORDER BY 1"
    first = (Decimal("3.25"), datetime(2025, 3, 2, 10))
    assert sql.execute(query, binary=True).fetchone() == first
    with sql.transaction(), sql.cursor(name="orders") as cursor:
        assert cursor.execute(query).fetchmany(1) == [first]
        assert len(cursor.fetchall()) == 2


def test_the_connector_lists_metadata(redshift_settings):
    with redshift_connector.connect(**redshift_settings) as connection:
        cursor = connection.cursor()
        assert [row[0] for row in cursor.get_catalogs()] == ["dev"]
        assert [row[0] for row in cursor.get_schemas(schema_pattern="sh%")] == ["shop"]
        tables = cursor.get_tables(schema_pattern="shop", table_name_pattern="%orders")
        assert {(row[2], row[3]) for row in tables} == {("orders", "TABLE"), ("big_orders", "VIEW")}
        columns = cursor.get_columns(schema_pattern="shop", tablename_pattern="orders")
        assert [(row[3], row[5]) for row in columns] == [
            ("id", "int8"),
            ("customer_id", "int4"),
            ("total", "numeric"),
            ("placed_at", "timestamp"),
        ]
        late = cursor.get_columns(schema_pattern="shop", tablename_pattern="names")
        assert [row[3] for row in late] == ["name"]
        keys = cursor.get_primary_keys(schema="shop", table="orders")
        assert [(row[3], row[4]) for row in keys] == [("id", 1)]
        assert not cursor.get_procedures(schema_pattern="shop")


def test_each_kind_of_password_is_checked(redshift_settings):
    for user, password in [("ann", "Ann-secret-1"), ("bob", "Bob-secret-2")]:
        with redshift_connector.connect(**redshift_settings | {"user": user, "password": password}):
            psycopg.connect(user=user, password=password).close()
        with pytest.raises(redshift_connector.Error, match="28P01|password authentication"):
            redshift_connector.connect(**redshift_settings | {"user": user, "password": "wrong"})
    with pytest.raises(psycopg.OperationalError, match="TLS"):
        psycopg.connect(sslmode="disable")
