"""An agent of your own that keeps one topic up to date, period by period, with its lineage recorded.

`summarise` stands where a model would. `am.Writer` does all of this for a real history, with a durable queue.
"""

import atom_memory as am

PERIODS = ["火曜: 招待リンクは一日で失効させたい。", "金曜: ゲストの参加には会長の了承も要る。"]


def summarise(sources: list[am.Atom]) -> str:
    return " / ".join(source.text for source in sources)


def organise(agent: am.Memory, source_refs: list[str], topic: am.Atom | None, key: str) -> am.Atom:
    shown = agent.get(source_refs + ([topic.ref] if topic else []), version="latest")
    sources = shown.items[: len(source_refs)]
    token = agent.observe(shown.receipt, payload="\n".join(atom.text for atom in shown.items))

    text, cited = summarise(sources), [source.ref for source in sources]
    links = {"根拠": [am.Link(ref, required=True, at="observed") for ref in cited]}
    if topic is None:
        change: am.Create | am.Revise = am.Create(text, id="topic", links=links, sources=cited, input=token)
    else:
        change = am.Revise(topic.ref, text, id="topic", links=links, sources=cited, input=token)
    # With the key, a retry after a lost answer returns the first result instead of writing twice.
    return agent.write_batch([change], idempotency_key=key).changes["topic"]


authority = am.LocalAuthority()
auth = authority.issue("club-bot", read=["club"], write=["club"], can_ingest_source=True, can_purge=True)
with am.MemoryHost(authority=authority) as host:
    inbox = host.connect(auth, write_policy="club", actor="input-adapter")
    agent = host.connect(auth, write_policy="club", actor="agent")

    refs: list[str] = []
    topic = None
    for number, said in enumerate(PERIODS):
        refs.append(inbox.write(said, idempotency_key=f"said:{number}").ref)
        topic = organise(agent, refs, topic, f"topic:{number}")
    assert topic is not None
    print(f"Revisions: {len(agent.revisions(topic.ref))}. Topic: {topic.text}")

    inbox.revise(refs[0], "火曜: 招待リンクは三日で失効させたい。")
    recall = agent.read("招待リンクの失効")
    print(f"After an edit: {recall.diagnostics.derived}. The old figure is read: {'一日' in recall.text}")

    topic = organise(agent, refs, topic, "topic:after the edit")
    print(f"Organised again: {agent.read('招待リンクの失効').diagnostics.derived}. Topic: {topic.text}")

    print(f"Forgetting the first message erases {len(inbox.purge(refs[0]).erased)} atoms.")
