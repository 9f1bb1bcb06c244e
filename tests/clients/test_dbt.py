"""The example dbt project."""

import json
import shutil
import signal
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/dbt"


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "project")


def dbt(project, *arguments):
    run = subprocess.run(
        ["dbt", *arguments], cwd=project, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_it_builds_twice_and_documents_itself(project, sql):
    def rows(query):
        return sql.execute(query).fetchall()

    dbt(project, "build", "--threads=4")
    # A customer moves, an order changes, and another comes.
    customers, orders = project / "seeds/raw_customers.csv", project / "seeds/raw_orders.csv"
    customers.write_text(customers.read_text().replace("Lisbon", "Porto"))
    changed = orders.read_text().replace("4,3,8.00,open", "4,3,9.00,paid")
    orders.write_text(changed + "5,2,100.00,open,2025-03-03 18:00:00\n")
    dbt(project, "build", "--threads=4")

    for model in ("orders_merged", "orders_replaced", "orders_batched"):
        totals = rows(f"SELECT count(*), sum(total) FROM analytics.{model}")
        assert totals == [(5, Decimal("164.75"))], model
    assert rows("SELECT sum(total) FROM analytics.orders_appended") == [(Decimal("163.75"),)]
    assert rows("SELECT sum(revenue) FROM analytics.city_revenue") == [(Decimal("164.75"),)]
    cities = "SELECT city, dbt_valid_to IS NULL FROM analytics.customer_history WHERE id = 1"
    assert sorted(rows(cities)) == [("Lisbon", False), ("Porto", True)]
    assert rows("SELECT has_table_privilege('bob', 'analytics.customers', 'select')") == [(True,)]

    dbt(project, "docs", "generate")
    nodes = json.loads((project / "target/catalog.json").read_text())["nodes"]
    customers = nodes["model.shop.customers"]
    assert customers["metadata"]["comment"] == "Each customer, with what they have spent."
    assert customers["columns"]["spent"]["type"] == "numeric(38,2)"
    assert customers["stats"]["diststyle"]["value"] == "KEY(id)"
    assert list(nodes["model.shop.open_orders"]["columns"]) == ["id", "total"]


def test_an_interrupt_ends_the_running_query(project, sql, once_it_runs):
    (project / "models/slow.sql").write_text(
        "{{ config(materialized='table') }} select count(*) as n from shop.endless"
    )
    with (
        subprocess.Popen(["dbt", "run", "--select=slow"], cwd=project) as run,
        once_it_runs(lambda _: run.send_signal(signal.SIGINT)),
    ):
        try:
            assert run.wait(timeout=120) != 0
        finally:
            run.kill()
    last = "SELECT status FROM sys_query_history WHERE query_text ~ 'as n from shop[.]endless'"
    assert sql.execute(last).fetchall() == [("canceled",)]
