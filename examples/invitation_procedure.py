"""A procedure made of linked atoms: conditions, roles, revisions, and a successor that keeps its history."""

import atom_memory as am


def texts(inspection: am.Inspection) -> list[str]:
    return [neighbor.atom.text for neighbor in inspection.neighbors]


with am.open() as memory:
    # A rule joins a procedure through a relation, so sharing it changes neither of them.
    expiry = memory.write("招待リンクは発行から一日で失効する。")
    guests = memory.write("ゲストを迎えるときの手順")
    speakers = memory.write("登壇者を迎えるときの手順")
    for procedure in (guests, speakers):
        memory.write("この手順は失効の決まりに従う。", links={"手順": procedure.ref, "規則": expiry.ref})

    # One relation can have several roles, and one role several targets.
    newcomer, chair, deputy = (memory.write(name) for name in ("新しく入る人", "会長", "副会長"))
    approval = memory.write(
        "ゲストの参加は会長か副会長が認めた場合に限る。",
        links={"申込者": newcomer.ref, "承認者": [chair.ref, deputy.ref]},
    )
    print("Roles:", [link.role for link in approval.links])

    # A claim is read with its condition, or not at all.
    claim = memory.write("会員は誰でもゲストを呼べる。", links={"条件": am.Link(approval.ref, required=True)})
    roomy, tight = (memory.read("会員はゲストを呼べる?", tokens=tokens) for tokens in (400, 40))
    print("With room:", claim.ref in roomy.refs, approval.ref in roomy.refs)
    print("Without:", claim.ref in tight.refs)

    # The old procedure gets a successor, and what it was composed of is retained.
    with memory.edit() as draft:
        renewed = draft.write("来場者を受け付けるときの新しい段取り")
        draft.write("新しい段取りも失効の決まりに従う。", links={"手順": renewed.ref, "規則": expiry.ref})
        draft.supersede(guests.ref, renewed.ref, composition=[am.Compose("手順", ["規則"])])
    found = [atom.ref for atom in memory.search("ゲストを迎えるときの手順").items]
    print("Search finds the old and the new:", guests.ref in found, renewed.ref in found)

    # A ref remembers the revision that was seen, and so does retained history.
    memory.revise(expiry.ref, "招待リンクは発行から三日で失効する。")
    print("As seen:", memory.inspect(expiry.ref).atom.text)
    print("Latest:", memory.inspect(expiry.ref, version="latest").atom.text)
    print("Then:", texts(memory.inspect(guests.ref, history="retained")))
    print("Now:", texts(memory.inspect(renewed.ref, composition=[am.Compose("手順", ["規則"])])))
