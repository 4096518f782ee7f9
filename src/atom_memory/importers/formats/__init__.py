"""Every format that can be imported. A module here both recognises its files and reads them."""

from . import chatgpt, claude, discord, documents, knowledge_graph, line, mem0, messages, own_export, slack, table

# The first that recognises a file reads it, so a particular format stands above a general one.
FORMATS = (
    line.FORMAT,
    documents.MARKDOWN,  # by its suffix, even when it opens like JSON or a table
    own_export.FORMAT,
    chatgpt.FORMAT,
    claude.FORMAT,
    discord.FORMAT,
    knowledge_graph.FORMAT,
    mem0.FORMAT,
    slack.FORMAT,
    messages.FORMAT,  # any other JSON
    table.FORMAT,
    documents.PLAIN_TEXT,
)
