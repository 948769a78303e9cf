"""History, usage, burst credits and drains."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "history",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("arrived_ms", sa.BigInteger, nullable=False),
        sa.Column("user_name", sa.String, nullable=False),
        sa.Column("team", sa.String),
        sa.Column("tier", sa.String, nullable=False),
        sa.Column("model", sa.String),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger),
        sa.Column("stream", sa.Boolean, nullable=False),
        sa.Column("max_wait_s", sa.Double),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("reason", sa.String),
        sa.Column("wait_s", sa.Double, nullable=False),
        sa.Column("run_s", sa.Double),
    )
    op.create_index("history_by_arrival", "history", ["arrived_ms", "id"])
    op.create_table(
        "history_dropped",
        sa.Column("until_ms", sa.BigInteger, primary_key=True, autoincrement=False),
    )
    op.create_table(
        "usage",
        sa.Column("hour", sa.Integer, primary_key=True),
        sa.Column("user_name", sa.String, primary_key=True),
        sa.Column("team", sa.String, primary_key=True),
        sa.Column("requests", sa.BigInteger, nullable=False),
        sa.Column("done", sa.BigInteger, nullable=False),
        sa.Column("refused", sa.BigInteger, nullable=False),
        sa.Column("tokens_in", sa.BigInteger, nullable=False),
        sa.Column("tokens_out", sa.BigInteger, nullable=False),
        sa.Column("started", sa.BigInteger, nullable=False),
        sa.Column("wait_ms", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "boosts",
        sa.Column("account", sa.String, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("spent_at", sa.Double, nullable=False),
    )
    op.create_table(
        "drains",
        sa.Column("target", sa.String, primary_key=True),
    )
