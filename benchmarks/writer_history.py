"""A small invented history: eight periods of five messages, in English and Japanese.

Each period has a condition, a negation, a dissent and a relative date.
"""

from datetime import UTC, datetime, timedelta

import atom_memory as am

PERIOD_MESSAGES = 5
_START = datetime(2026, 3, 2, 9, tzinfo=UTC)
_PERIODS = [
    """Mara: Morning all!
    Mara: We ship version 2 tomorrow, but only if the backup test passes.
    Tom: I disagree, I'd wait another week.
    Ines: The backup test has not run yet.
    Tom: ok, thanks""",
    """葵: おはようございます
    葵: 明日の花見は、雨が降らなければ上野公園でやります。
    健: 僕は反対です。上野は混みすぎます。
    美咲: 私はお酒を飲みません。
    健: 了解です""",
    """Ines: I moved the database to Frankfurt yesterday.
    Tom: Can contractors have access?
    Ines: Yes, provided that they have signed the NDA. They never get write access.
    Mara: I'm against giving contractors any access.
    Tom: lol fair""",
    """美咲: 昨日、新しい冷蔵庫を注文しました。
    健: 経費で落とせますか？
    葵: 領収書がある場合に限り、経費にできます。現金では払いません。
    健: 冷蔵庫は要らないと思うけどなあ。
    美咲: ありがとう""",
    """Mara: The backup test failed yesterday, so version 2 did not ship.
    Mara: The new release date is 20 March, unless Ines finds data loss.
    Ines: I don't think that is enough time.
    Tom: Maybe we could drop the export feature?
    Mara: No, export stays.""",
    """葵: 花見の場所を代々木公園に変更します。来週の土曜日です。
    葵: 予算は一人3000円。ただし学生は無料です。
    美咲: 3000円は高すぎると思います。
    健: 僕は車を出せません。
    葵: はーい""",
    """Tom: I start working from Lisbon next Monday.
    Mara: Remote work is fine as long as you join the 10:00 stand-up.
    Tom: I can't do Fridays.
    Ines: I object to a daily stand-up, twice a week would do.
    Mara: brb, coffee""",
    """健: 一昨日、猫を飼い始めました。名前はムギです。
    美咲: 私は猫アレルギーではないです。
    葵: 全員が同意すれば、事務所に連れてきてもいいですよ。
    美咲: 私は賛成できません。仕事に集中できないので。
    健: なるほど""",
]


def history(periods: int = len(_PERIODS)) -> list[am.Message]:
    messages = []
    for period, lines in enumerate(_PERIODS[:periods]):
        for place, line in enumerate(lines.splitlines()):
            author, text = line.strip().split(": ", 1)
            time = _START + timedelta(days=period, minutes=place)
            messages.append(am.Message(text, id=f"{period}-{place}", author=author, time=time, thread="team"))
    return messages
