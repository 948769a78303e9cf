"""Jobs, and the Unix user of a key."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("keys", sa.Column("unix_user", sa.String))
    job_ids = op.create_table("job_ids", sa.Column("latest", sa.BigInteger, nullable=False))
    op.bulk_insert(job_ids, [{"latest": 0}])
    op.create_table(
        "submissions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("user_name", sa.String, nullable=False),
        sa.Column("unix_user", sa.String, nullable=False),
        sa.Column("name", sa.String),
        sa.Column("submitted_at", sa.Double, nullable=False),
        sa.Column("request", sa.String, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("state", sa.String),
        sa.Column("ticket", sa.String),
    )
    op.create_index("submissions_by_end", "submissions", ["ended_at"])
    op.create_table(
        "commands",
        sa.Column("submission", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("arguments", sa.JSON, nullable=False),
        sa.Column("environment", sa.JSON, nullable=False),
    )
    op.create_table(
        "jobs",
        sa.Column("submission", sa.BigInteger, primary_key=True),
        sa.Column("member", sa.BigInteger, primary_key=True),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("tier", sa.String, nullable=False),
        sa.Column("team", sa.String),
        sa.Column("arrived_at", sa.Double, nullable=False),
        sa.Column("time_limit_s", sa.Double),
        sa.Column("preemptible", sa.Boolean, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("progress", sa.String),
    )
    op.create_table(
        "attempts",
        sa.Column("submission", sa.BigInteger, primary_key=True),
        sa.Column("member", sa.BigInteger, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("user_name", sa.String, nullable=False),
        sa.Column("team", sa.String),
        sa.Column("milli_gpus", sa.BigInteger, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double, nullable=False),
    )
    op.create_index("attempts_by_end", "attempts", ["ended_at"])
