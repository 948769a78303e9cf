"""The present schema. A test checks that the migrations lead to it."""

import sqlalchemy as sa

metadata = sa.MetaData()

keys = sa.Table(
    "keys",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("sha256", sa.String, nullable=False, unique=True),
    sa.Column("user_name", sa.String, nullable=False),
    sa.Column("admin", sa.Boolean, nullable=False),
    sa.Column("proxy", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.String, nullable=False),  # RFC 3339, in UTC.
)
