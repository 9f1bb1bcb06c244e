"""The clients that are not in Python. Each program checks itself."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PROGRAMS = {
    "psql": ["bash", HERE / "psql.sh"],
    "jdbc": ["java", "-ea", "-cp", "/usr/share/java/postgresql.jar", HERE / "Jdbc.java"],
    "active_record": ["ruby", HERE / "active_record.rb"],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, tmp_path):
    subprocess.run(PROGRAMS[name], cwd=tmp_path, check=True, timeout=300)
