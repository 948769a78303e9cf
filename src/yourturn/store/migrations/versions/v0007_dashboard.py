"""The dashboard: its sessions, and the last day's figures."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for name in ("sessions", "pulse"):
        op.create_table(
            name,
            sa.Column("name", sa.String, primary_key=True),
            sa.Column("expires_at", sa.Double, nullable=False),
            sa.Column("record", sa.String, nullable=False),
        )
