"""Durable requests."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "durable",
        sa.Column("number", number, primary_key=True),
        sa.Column("secret", sa.String, nullable=False),
        sa.Column("user_name", sa.String, nullable=False),
        sa.Column("submitter", sa.String, nullable=False),
        sa.Column("name", sa.String),
        sa.Column("idempotency_key", sa.String),
        sa.Column("batch", sa.BigInteger),
        sa.Column("queue", sa.String, nullable=False),
        sa.Column("turn", sa.BigInteger, nullable=False),
        sa.Column("arrived_at", sa.Double, nullable=False),
        sa.Column("deadline_at", sa.Double, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("facts", sa.String, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("outcome", sa.String),
    )
    for name, where, unique, *columns in (
        ("durable_by_turn", "ended_at IS NULL", False, "queue", "turn"),
        ("durable_by_deadline", "ended_at IS NULL", False, "deadline_at"),
        ("durable_by_end", "ended_at IS NOT NULL AND batch IS NULL", False, "ended_at"),
        ("durable_by_batch", "batch IS NOT NULL", False, "batch", "number"),
        ("durable_by_name", "name IS NOT NULL", False, "user_name", "name"),
        ("durable_by_key", "idempotency_key IS NOT NULL", True, "idempotency_key", "user_name"),
    ):
        op.create_index(
            name,
            "durable",
            [str(column) for column in columns],
            unique=bool(unique),
            sqlite_where=sa.text(str(where)),
            postgresql_where=sa.text(str(where)),
        )
    op.create_table(
        "payloads",
        sa.Column("number", number, primary_key=True),
        sa.Column("head", sa.String, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
