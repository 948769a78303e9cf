import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from yourturn.config.state import StateDir
from yourturn.store.database import open_database
from yourturn.store.keys import KeyStore
from yourturn.store.tables import metadata
from yourturn.types.errors import ConfigError
from yourturn.types.keys import KeyRequest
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
