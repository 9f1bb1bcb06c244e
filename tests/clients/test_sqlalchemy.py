"""sqlalchemy-redshift, over both of its drivers."""

import os
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
import sqlalchemy as sa


@pytest.fixture(params=["psycopg2", "redshift_connector"])
def engine(request):
    url = "redshift+{}://{PGUSER}:{PGPASSWORD}@{PGHOST}:{PGPORT}/{PGDATABASE}"
    own_authority = {"sslrootcert": os.environ["PGSSLROOTCERT"]}
    arguments = own_authority if request.param == "psycopg2" else {}
    engine = sa.create_engine(url.format(request.param, **os.environ), connect_args=arguments)
    yield engine
    engine.dispose()


def test_reflection(engine):
    inspector = sa.inspect(engine)
    assert {"public", "shop"} <= set(inspector.get_schema_names())
    assert sorted(inspector.get_table_names("shop")) == ["customers", "kinds", "orders"]
    assert sorted(inspector.get_view_names("shop")) == ["big_orders", "endless", "names"]
    assert "total > 10" in str(inspector.get_view_definition("big_orders", "shop"))
    assert [column["name"] for column in inspector.get_columns("names", "shop")] == ["name"]
    assert inspector.has_table("orders", "shop") and not inspector.has_table("missing", "shop")
    (unique,) = inspector.get_unique_constraints("customers", "shop")
    assert unique["column_names"] == ["email"]

    orders = sa.Table("orders", sa.MetaData(), schema="shop", autoload_with=engine)
    types = [str(column.type) for column in orders.columns]
    assert types == ["BIGINT", "INTEGER", "NUMERIC(9, 2)", "TIMESTAMP"]
    assert [column.name for column in orders.primary_key] == ["id"]
    assert [key.target_fullname for key in orders.foreign_keys] == ["shop.customers.id"]
    assert orders.c.total.comment == "With tax"
    options = orders.dialect_options["redshift"]
    assert (options["diststyle"], options["distkey"]) == ("KEY", "customer_id")
    assert options["sortkey"] == ("placed_at",)


def test_a_table_is_made_filled_and_read(engine):
    values = {
        "flag": (sa.Boolean, False),
        "small": (sa.SmallInteger, 7),
        "medium": (sa.Integer, -8),
        "big": (sa.BigInteger, 2**62),
        "exact": (sa.Numeric(12, 3), Decimal("1.250")),
        "wide": (sa.Double, 0.1),
        "words": (sa.String(30), "a ' and a \\"),
        "on_day": (sa.Date, date(2024, 2, 29)),
        "at_time": (sa.Time, time(1, 2, 3)),
        "moment": (sa.DateTime, datetime(2025, 1, 2, 3, 4, 5, 6)),
        "instant": (sa.DateTime(timezone=True), datetime(2025, 1, 2, tzinfo=UTC)),
    }
    columns = [sa.Column(name, kind) for name, (kind, _) in values.items()]
    table = sa.Table(
        "made", sa.MetaData(), *columns, redshift_distkey="medium", redshift_sortkey="on_day"
    )
    row = {name: value for name, (_, value) in values.items()}
    table.create(engine)
    with engine.connect() as connection:
        connection.execute(table.insert(), [row, row])
        connection.rollback()
        connection.execute(table.insert(), row)
        connection.commit()
        assert connection.execute(table.select().where(table.c.small == 7)).mappings().all() == [
            row
        ]
        with pytest.raises(sa.exc.DBAPIError, match="division by zero"):
            connection.execute(sa.select(table.c.small % 0))
    table.drop(engine)


def test_cancel(engine, sql, once_it_runs):
    with (
        engine.connect() as connection,
        once_it_runs(lambda pid: sql.execute(f"CANCEL {pid}")),
        pytest.raises(sa.exc.DBAPIError, match="cancel"),
    ):
        connection.execute(sa.text("SELECT count(*) FROM shop.endless"))
