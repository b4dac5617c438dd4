"""Devices that activate themselves."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "devices",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("fingerprint", sa.Text, nullable=False, unique=True),
        sa.Column("mac", sa.Text, nullable=False),
        sa.Column("board", sa.Text, nullable=False),
        sa.Column("base_url", sa.Text, nullable=False),
        sa.Column("seen_s", sa.BigInteger, nullable=False),
        sa.Column("code", sa.Text, unique=True),
        sa.Column("expires_s", sa.BigInteger),
        sa.Column("character_id", key, sa.ForeignKey("characters.id", ondelete="CASCADE")),
    )
    op.create_index("devices_by_character", "devices", ["character_id"])
    op.create_index("devices_by_expiry", "devices", ["expires_s"])
