"""The MCP server in a xiaozhi device's firmware."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import orjson

_PAGE_BYTES = 8000
_TYPES = {int: "integer", bool: "boolean", str: "string"}


class McpServer:
    """A tool's parameters are integers, booleans or strings, by their annotations."""

    def __init__(self, tools: Mapping[str, Callable[..., object]]) -> None:
        self._tools = tools
        self.requests: list[dict[str, Any]] = []
        self.listed = False
        """The last page of its tools has been fetched."""

    def answer(self, request: dict[str, Any]) -> bytes | None:
        self.requests.append(request)
        if type(number := request.get("id")) is not int:
            return None
        try:
            result = self._result(request["method"], request.get("params", {}))
        except Exception as error:
            # As in the firmware, an error has no code and its message is not escaped.
            return f'{{"jsonrpc":"2.0","id":{number},"error":{{"message":"{error}"}}}}'.encode()
        return orjson.dumps({"jsonrpc": "2.0", "id": number, "result": result})

    def _result(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if method == "initialize":
            about = {"name": "model-board", "version": "2.5.0"}
            return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": about}
        if method == "tools/list":
            return self._page(params.get("cursor"))
        value = self._tools[params["name"]](**params.get("arguments", {}))
        text = value if isinstance(value, str) else orjson.dumps(value).decode()
        return {"content": [{"type": "text", "text": text}], "isError": False}

    def _page(self, cursor: str | None) -> dict[str, Any]:
        names = list(self._tools)
        page: list[dict[str, Any]] = []
        for name in names[names.index(cursor) if cursor else 0 :]:
            tool = self._tools[name]
            parameters = inspect.signature(tool, eval_str=True).parameters.values()
            properties = {each.name: {"type": _TYPES.get(each.annotation, "string")} for each in parameters}
            schema = {"type": "object", "properties": properties}
            entry = {"name": name, "description": tool.__doc__ or "", "inputSchema": schema}
            if page and len(orjson.dumps([*page, entry])) > _PAGE_BYTES:
                return {"tools": page, "nextCursor": name}
            page.append(entry)
        self.listed = True
        return {"tools": page}
