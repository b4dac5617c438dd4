"""Two tools for a voice model. `talkover.toml` names them."""

from typing import Annotated

from pydantic import Field

from talkover.errors import ToolError

Hour = Annotated[int, Field(ge=17, le=22, description="On the 24-hour clock")]

SEATS = {"window": 2, "garden": 4, "cellar": 8}
bookings: dict[tuple[str, int], str] = {}


async def free_tables(guests: int, hour: Hour) -> list[str]:
    """List the tables that are free tonight and large enough."""
    return [table for table, seats in SEATS.items() if seats >= guests and (table, hour) not in bookings]


async def book_table(name: str, guests: int, hour: Hour) -> str:
    """Book a table for tonight, in the guest's name."""
    if not (tables := await free_tables(guests, hour)):
        raise ToolError("No table is free then. Offer another hour.")
    bookings[tables[0], hour] = name
    return f"Booked the {tables[0]} table."
