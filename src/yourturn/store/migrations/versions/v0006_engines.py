"""Managed engines: their load times, and the GPU time of requests."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("usage", sa.Column("gpu_ms", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "loads",
        sa.Column("engine", sa.String, primary_key=True),
        sa.Column("seconds", sa.Double, nullable=False),
    )
