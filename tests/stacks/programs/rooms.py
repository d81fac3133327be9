"""The tools of every program here. Each program is an ordinary one: none but the recipes knows of otel_toolcheck."""

import os

URL = os.environ.get("MODEL_URL")
QUESTION = "Book Focus."
SCHEMAS = {
    "get_quote": {"type": "object", "properties": {"room": {"type": "string"}, "hours": {"type": "integer"}}},
    "book_room": {"type": "object", "properties": {"room": {"type": "string"}}},
}


def get_quote(room: str, hours: int) -> str:
    """Price a room."""
    return "50"


def book_room(room: str) -> str:
    """Book a room."""
    raise LookupError("no room")


def run_tool(name, arguments):
    """The result, and whether it is a failure."""
    try:
        return {"get_quote": get_quote, "book_room": book_room}[name](**arguments), False
    except LookupError as error:
        return f"Error: {error}", True


def done(mode, answer):
    """Each program prints one such line for each run."""
    assert "Done" in str(answer), (mode, answer)
    print(f"ran {mode}")


if __name__ == "__main__":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("rooms")
    server.add_tool(get_quote)
    server.add_tool(book_room)
    server.run()
