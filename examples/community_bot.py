"""A community bot that reads as the channel's audience, follows edits and deletions, and links to its sources."""

from datetime import UTC, datetime

import atom_memory as am

# Where a channel's messages go, and what everyone in that channel may see.
POLICY_OF = {"general": "everyone", "staff": "staff"}
AUDIENCE_OF = {"general": ["everyone"], "staff": ["everyone", "staff"]}


class Bot:
    def __init__(self, host: am.MemoryHost) -> None:
        self._host = host

    def _inbox(self, channel: str) -> am.Memory:
        policy = POLICY_OF[channel]
        grant = am.Grant("bot", [policy], [policy], can_ingest_source=True, can_purge=True)
        return self._host.connect(grant, write_policy=policy, actor="input-adapter")

    def on_message(self, channel: str, id: str, author: str, text: str, edited_at: datetime | None = None) -> None:
        link = {"url": f"https://chat.example/{channel}/{id}"}
        self._inbox(channel).ingest([am.Message(text, id, author, edited_at=edited_at, thread=channel, metadata=link)])

    def on_delete(self, channel: str, id: str) -> None:
        self._inbox(channel).purge(am.Where(thread=channel, message_id=id))

    def context(self, channel: str, asker: str, question: str) -> tuple[am.Recall, list[str]]:
        """`recall.text` goes to the model, and the links go under its answer."""
        memory = self._host.connect(am.Grant("bot", AUDIENCE_OF[channel]))
        recall = memory.read(question, asker=asker, tokens=500)
        messages = [source for atom in recall.items for source in memory.sources(atom.ref) or [atom]]
        return recall, list(dict.fromkeys(atom.metadata["url"] for atom in messages if "url" in atom.metadata))


with am.MemoryHost() as host:
    bot = Bot(host)

    def known_in(channel: str) -> list[str]:
        return sorted(atom.text for atom in bot.context(channel, "Noor", "What about the meetup?")[0].items)

    bot.on_message("general", "1", "Mei", "The meetup is on Saturday.")
    bot.on_message("staff", "2", "Noor", "The meetup budget is 300 euros.")
    print("In #general:", known_in("general"), bot.context("general", "Noor", "When is the meetup?")[1])
    print("In #staff:", known_in("staff"))

    bot.on_message("general", "1", "Mei", "The meetup is on Sunday.", edited_at=datetime.now(UTC))
    print("After an edit:", known_in("general"))
    bot.on_delete("general", "1")
    print("After a deletion:", known_in("general"))
