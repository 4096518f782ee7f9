"""An assistant for many tenants, each with a memory of their own, and one handbook that all of them read."""

import atom_memory as am

with am.MemoryHost() as host:

    def memory_of(tenant: str) -> am.Memory:
        """Call it for each request, once your own login has said who the tenant is."""
        own = f"tenant:{tenant}"
        grant = am.Grant(tenant, read=[own, "handbook"], write=[own], can_ingest_source=True, can_purge=True)
        return host.connect(grant, write_policy=own)

    def known_to(tenant: str) -> list[str]:
        return sorted(atom.text for atom in memory_of(tenant).read("How do refunds work?").items)

    rule = host.operate("handbook").write("Refunds take five days.")
    memory_of("acme").ingest([am.Message("Our refunds go through Mei.", id="1", author="user", thread="support")])
    print("acme:", known_to("acme"))
    print("globex:", known_to("globex"))

    try:
        memory_of("acme").revise(rule.ref, "Refunds are instant.")
    except am.NotFound as error:
        print("Changing the handbook:", error.code)

    memory_of("acme").purge_policy()
    print("acme after leaving:", known_to("acme"))
