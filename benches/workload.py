"""A suite's files and queries, as the `write-workload` program makes them."""

import argparse
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from differences import ADAPTED_TEXTS

ROOT = Path(__file__).resolve().parent.parent
DEFAULT_SUITES = ("ssb", "tpch")
SUITES = (*DEFAULT_SUITES, "tpcds")


def target_dir() -> Path:
    """Cargo's target directory, which `benches/python` looks up."""
    return Path(os.environ["CARGO_TARGET_DIR"])


def build_release(package: str, program: str) -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked", "-p", package], cwd=ROOT, check=True)
    return target_dir() / "release" / program


def add_programs(parser: argparse.ArgumentParser, generator: bool = True) -> None:
    """The options that name programs which are built already."""
    parser.add_argument("--binary", type=Path, help="use this slipher, and do not build one")
    if generator:
        parser.add_argument("--generator", type=Path, help="likewise, this write-workload")


def slipher_binary(given: Path | None) -> Path:
    return given.resolve() if given else build_release("slipher", "slipher")


@dataclass(frozen=True)
class Table:
    name: str
    columns: str
    sort_key: str
    file: Path


@dataclass(frozen=True)
class Query:
    suite: str
    name: str
    sql: str

    @property
    def number(self) -> int:
        return int(re.sub(r"\D", "", self.name) or 0)


@dataclass(frozen=True)
class Workload:
    suite: str
    dir: Path

    def schema(self) -> str:
        return (self.dir / "schema.sql").read_text()

    def tables(self) -> list[Table]:
        definition = r"CREATE TABLE (\w+) \((.*?)\n\).*? SORTKEY \((.*?)\);"
        return [
            Table(name, columns, sort_key, self.dir / f"{name}.tbl")
            for name, columns, sort_key in re.findall(definition, self.schema(), re.DOTALL)
        ]

    def queries(self) -> list[Query]:
        if self.suite == "tpcds":
            return tpcds_queries()
        files = sorted((self.dir / "queries").glob("*.sql"))
        return [Query(self.suite, file.stem, file.read_text()) for file in files]


@functools.cache
def tpcds_queries() -> list[Query]:
    """The texts that the `datafusion-distributed` crate ships for its own tests."""
    command = ["cargo", "metadata", "--locked", "--format-version=1"]
    metadata = subprocess.check_output([*command, "--filter-platform=host-tuple"], cwd=ROOT)
    packages = {package["name"]: package for package in json.loads(metadata)["packages"]}
    crate = Path(packages["datafusion-distributed"]["manifest_path"]).parent
    queries = []
    for number in range(1, 100):
        sql = (crate / f"testdata/tpcds/queries/q{number}.sql").read_text()
        if adaptation := ADAPTED_TEXTS.get(number):
            sql = re.sub(*adaptation, sql)
        queries.append(Query("tpcds", f"q{number:02}", sql))
    return queries


def generate(suite: str, scale: float, generator: Path | None = None) -> Workload:
    """Writes the suite under the target directory, unless this generator already has."""
    generator = generator or build_release("slipher-workloads", "write-workload")
    version = hashlib.sha256(generator.read_bytes()).hexdigest()
    folder = target_dir() / "benches" / f"{suite}-{scale:g}"
    stamp = folder / "generator.sha256"
    if not (stamp.exists() and stamp.read_text() == version):
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([generator, suite, str(scale), folder], check=True)
        stamp.write_text(version)
    return Workload(suite, folder)
