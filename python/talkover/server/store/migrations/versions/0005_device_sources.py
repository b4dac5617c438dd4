"""Where a waiting device asked from, so that the places can be shared out."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("devices", sa.Column("source", sa.Text))
