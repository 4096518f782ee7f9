"""MCP, the REST API and the inspector. They need the `mcp` or the `server` extra."""
