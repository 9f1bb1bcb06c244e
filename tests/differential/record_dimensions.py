"""Records PostgreSQL's answers to the job in examples/dimensions, for tests/dimensions.rs."""

import re
from pathlib import Path

import psycopg
from postgres import postgres

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/dimensions"


def schema() -> str:
    text = (EXAMPLE / "schema.sql").read_text()
    text = text.replace("IDENTITY(1, 1)", "GENERATED ALWAYS AS IDENTITY")
    return re.sub(r"\) (DISTSTYLE|DISTKEY).*;", ");", text)


def run_night(url: str, day: str) -> list[str]:
    job = (EXAMPLE / "nightly.sql").read_text().replace("day-1", day)
    with psycopg.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        for statement in job.split(";"):
            if load := re.match(r"\s*COPY (\w+) FROM '(.+)'", statement):
                with cursor.copy(f"COPY {load[1]} FROM STDIN CSV HEADER") as copy:
                    copy.write((ROOT / load[2]).read_bytes())
            else:
                cursor.execute(statement)
        rows = cursor.execute((EXAMPLE / "report.sql").read_text()).fetchall()
    return ["|".join(map(text_form, row)) for row in rows]


def text_form(value: object) -> str:
    if isinstance(value, bool):
        return "t" if value else "f"
    return "NULL" if value is None else str(value)


def main() -> None:
    lines = []
    with postgres() as url:
        with psycopg.connect(url) as connection:
            connection.execute(schema())
        for day in ["day-1", "day-2", "day-3"]:
            lines += [day, *run_night(url, day)]
    (ROOT / "tests/answers/dimensions.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
