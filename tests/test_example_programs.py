import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
OUTPUTS = {
    "community_bot.py": [
        "In #general: ['The meetup is on Saturday.'] ['https://chat.example/general/1']",
        "In #staff: ['The meetup budget is 300 euros.', 'The meetup is on Saturday.']",
        "After an edit: ['The meetup is on Sunday.']",
        "After a deletion: []",
    ],
    "multi_tenant_assistant.py": [
        "acme: ['Our refunds go through Mei.', 'Refunds take five days.']",
        "globex: ['Refunds take five days.']",
        "Changing the handbook: NOT_FOUND",
        "acme after leaving: ['Refunds take five days.']",
    ],
    "langgraph_store.py": ["Mei is allergic to peanuts."],
    "pydantic_ai_agent.py": ["From memory: user: I am allergic to peanuts."],
    "openai_agents_agent.py": ["From memory: user: I am allergic to peanuts."],
    "invitation_procedure.py": [
        "Roles: ['申込者', '承認者', '承認者']",
        "With room: True True",
        "Without: False",
        "Search finds the old and the new: False True",
        "As seen: 招待リンクは発行から一日で失効する。",
        "Latest: 招待リンクは発行から三日で失効する。",
        "Then: ['この手順は失効の決まりに従う。', '招待リンクは発行から一日で失効する。']",
        "Now: ['新しい段取りも失効の決まりに従う。', '招待リンクは発行から三日で失効する。']",
    ],
    "period_writer.py": [
        "Revisions: 2. Topic: 火曜: 招待リンクは一日で失効させたい。 / 金曜: ゲストの参加には会長の了承も要る。",
        "After an edit: pending. The old figure is read: False",
        "Organised again: ready. "
        "Topic: 火曜: 招待リンクは三日で失効させたい。 / 金曜: ゲストの参加には会長の了承も要る。",
        "Forgetting the first message erases 2 atoms.",
    ],
}


@pytest.mark.parametrize("embedder", ["default", "none"])
@pytest.mark.parametrize("name", OUTPUTS)
def test_an_example_prints_what_it_sets_out_to_show(name, embedder, monkeypatch, capsys):
    monkeypatch.setenv("ATOM_MEMORY_EMBEDDER", embedder)
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == OUTPUTS[name]
