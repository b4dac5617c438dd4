"""Tasks and pushes."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "tasks",
        sa.Column("id", key, primary_key=True),
        sa.Column("character_id", key, sa.ForeignKey("characters.id", ondelete="CASCADE"), nullable=False),
        sa.Column("task_id", sa.Text, nullable=False, unique=True),
        sa.Column("request", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("due_us", sa.BigInteger),
    )
    op.create_index("tasks_by_character", "tasks", ["character_id", "id"])
    op.create_index("tasks_by_due", "tasks", ["due_us"])
