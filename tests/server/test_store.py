import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from yourturn.config.state import StateDir
from yourturn.store.boosts import BoostStore
from yourturn.store.database import open_database
from yourturn.store.drains import DrainStore
from yourturn.store.keys import KeyStore
from yourturn.store.tables import metadata
from yourturn.types.errors import ConfigError
from yourturn.types.keys import Key, KeyRequest
from yourturn.types.names import digest


@pytest.fixture
def state(folder):
    return StateDir(folder / "odd %s?name")


def test_the_migrations_lead_to_the_present_schema(state):
    with open_database(state) as database, database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_key_outlives_a_restart_and_is_stored_only_as_a_hash(state):
    with open_database(state) as database:
        key = KeyStore(database).add(KeyRequest("o'brien; --", admin=True))
    assert key.key.encode() not in state.database.read_bytes()
    with open_database(state) as database:
        found = KeyStore(database).by_hash()[digest(key.key)]
    assert (found.id, found.user, found.admin, found.proxy) == (key.id, "o'brien; --", True, False)


@pytest.mark.parametrize("cause", ["newer yourturn", "not a database"])
def test_a_database_that_cannot_be_opened_is_left_untouched(state, cause):
    with open_database(state), closing(sqlite3.connect(state.database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    if cause == "not a database":
        state.database.write_bytes(b"x" * 4096)
    before = state.database.read_bytes()
    with pytest.raises(ConfigError, match=cause), open_database(state):
        pass
    assert state.database.read_bytes() == before


def test_a_database_of_the_first_format_opens_with_its_keys(state):
    state.path.mkdir()
    with closing(sqlite3.connect(state.database)) as connection:
        connection.executescript("""
            CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY);
            INSERT INTO alembic_version VALUES ('0001');
            CREATE TABLE keys (
                id VARCHAR NOT NULL, sha256 VARCHAR NOT NULL, user_name VARCHAR NOT NULL,
                admin BOOLEAN NOT NULL, proxy BOOLEAN NOT NULL, created_at VARCHAR NOT NULL,
                PRIMARY KEY (id), UNIQUE (sha256)
            );
            INSERT INTO keys VALUES ('a', 'h1', 'ann', 1, 0, '2025-01-01');
            INSERT INTO keys VALUES ('b', 'h2', 'ui', 0, 1, '2025-01-02');
        """)
    with open_database(state) as database:
        assert KeyStore(database).by_hash() == {
            "h1": Key(id="a", user="ann", admin=True, created_at="2025-01-01"),
            "h2": Key(id="b", user="ui", proxy=True, created_at="2025-01-02"),
        }
        with database.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_spent_credits_are_replaced_by_account_and_outlive_a_restart(state):
    times = [1_750_000_000.125, 1_750_000_000.125, 3.0]
    with open_database(state) as database:
        for account, spent_at in (("ann", [1.0]), ("bob", [2.0]), ("cy", [2.5]), ("ann", times), ("cy", [])):
            BoostStore(database).save(account, spent_at)
    with open_database(state) as database:
        assert BoostStore(database).load() == {"ann": times, "bob": [2.0]}


def test_drains_outlive_a_restart_and_may_be_repeated(state):
    with open_database(state) as database:
        for target, drained in (("a", True), ("a", True), ("b", True), ("b", False), ("c", False)):
            DrainStore(database).save(target, drained)
    with open_database(state) as database:
        assert DrainStore(database).load() == {"a"}


def test_threads_that_read_and_then_write_take_turns(state):
    def add_one(_):
        with database.begin() as connection:
            count = connection.exec_driver_sql("SELECT count(*) FROM drains").scalar()
            connection.exec_driver_sql(f"INSERT INTO drains VALUES ('{count}')")

    with open_database(state) as database, ThreadPoolExecutor(4) as threads:
        list(threads.map(add_one, range(12)))
        assert len(DrainStore(database).load()) == 12
