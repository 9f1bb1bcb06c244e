"""One cluster and one S3 server for all the clients, which find them by libpq's variables."""

import os
import signal
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
from seaweed import KEY, SECRET, seaweedfs

HERE = Path(__file__).parent
ADMIN_PASSWORD = "Admin-secret-0"

# A shell's background job ignores SIGINT, and so would the clients that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID=KEY,
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_DEFAULT_REGION="us-east-1",
    )
    with seaweedfs(os.environ["WEED_BINARY"], folder) as s3:
        os.environ["AWS_ENDPOINT_URL"] = s3.meta.endpoint_url
        command = [os.environ["SLIPHER_BINARY"], "start", "--data=data", "--listen=127.0.0.1:0"]
        command += ["--nodes=2", "--slices=2", "--require-tls"]
        environment = {**os.environ, "SLIPHER_PASSWORD": ADMIN_PASSWORD, "SLIPHER_LOG": "warn"}
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                ready = next(line for line in server.stdout if line.startswith("ready: "))
                authority = str(folder / "data/tls/ca.crt")
                os.environ.update(
                    PGHOST="localhost",
                    PGPORT=str(urlsplit(ready.split()[1]).port),
                    PGDATABASE="dev",
                    PGUSER="ann",
                    PGPASSWORD="Ann-secret-1",
                    PGSSLMODE="verify-full",
                    PGSSLROOTCERT=authority,
                    SSL_CERT_FILE=authority,
                )
                with psycopg.connect(user="admin", password=ADMIN_PASSWORD) as admin:
                    admin.execute((HERE / "shop.sql").read_text())
                yield
            finally:
                server.terminate()


@pytest.fixture
def redshift_settings():
    """The arguments of `redshift_connector.connect`."""
    return {
        "host": os.environ["PGHOST"],
        "port": int(os.environ["PGPORT"]),
        "database": os.environ["PGDATABASE"],
        "user": os.environ["PGUSER"],
        "password": os.environ["PGPASSWORD"],
    }


@pytest.fixture
def sql():
    """A connection beside the client's, to see what that has done."""
    with psycopg.connect(autocommit=True) as connection:
        yield connection


@pytest.fixture
def once_it_runs(sql):
    """Calls `act` with the process id of the query on `shop.endless`, once that has begun."""

    def watch(act, done):
        running = (
            "SELECT pid FROM stv_recents WHERE status = 'Running' AND query ~ 'shop[.]endless'"
        )
        while not done.wait(0.05):
            if found := sql.execute(running).fetchone():
                act(found[0])
                return

    @contextmanager
    def watching(act):
        done = threading.Event()
        watcher = threading.Thread(target=watch, args=[act, done])
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()

    return watching
