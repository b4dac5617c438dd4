"""Devices in order of MAC address, and when each task was spoken."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_index("devices_by_mac", "devices", ["mac", "id"])
    op.add_column("tasks", sa.Column("spoken_us", sa.BigInteger))
    # The true times are unknown. From now, none is deleted too early.
    op.execute(f"UPDATE tasks SET spoken_us = {time.time_ns() // 1000} WHERE due_us IS NULL")
    op.create_index("tasks_by_spoken", "tasks", ["spoken_us"])
