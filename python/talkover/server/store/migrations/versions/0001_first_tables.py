"""Characters, their history and their images."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "characters",
        sa.Column("id", key, primary_key=True),
        sa.Column("npcid", sa.Text, nullable=False, unique=True),
        sa.Column("purpose", sa.Text, unique=True),
        *(sa.Column(name, sa.Text) for name in ("name", "instructions", "voice", "engine")),
    )

    def create_owned(table: str, **columns: type[sa.types.TypeEngine[Any]]) -> None:
        op.create_table(
            table,
            sa.Column("id", key, primary_key=True),
            sa.Column(
                "character_id", key, sa.ForeignKey("characters.id", ondelete="CASCADE"), nullable=False
            ),
            *(sa.Column(name, kind, nullable=False) for name, kind in columns.items()),
        )
        op.create_index(f"{table}_by_character", table, ["character_id", "id"])

    create_owned("messages", at_us=sa.BigInteger, role=sa.Text, text=sa.Text, interrupted=sa.Boolean)
    create_owned("images", name=sa.Text, at_us=sa.BigInteger, jpeg=sa.LargeBinary)
    op.create_index("images_by_age", "images", ["at_us"])
