"""A small MCP server. The gateway starts it, as `talkover.toml` says."""

from mcp.server import MCPServer

server = MCPServer("shopping")
items: list[str] = []


@server.tool()
def add(item: str) -> list[str]:
    """Put an item on the shopping list, and return the whole list."""
    items.append(item)
    return items


if __name__ == "__main__":
    server.run()
