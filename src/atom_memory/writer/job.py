"""Takes one period, which is a batch of messages, through its steps.

The steps are "extract" (messages to facts), "consolidate" (facts to topics) and "flush" (finishing). A job never calls
a model: it sets `request`, and its owner brings the reply to `answer`.
"""

from typing import Literal

from .changes import batch_for, carried_citations
from .context import related
from .exchange import Exchange
from .library import Atom, Backlog, InvalidInput, LeaseLost, NotFound, Page, Period, RevisionConflict
from .model import ModelReply, ModelRequest
from .options import Options
from .plans import InvalidPlan, Plan, parse_plan
from .prompts import in_transcript_order

Outcome = Literal["done", "failed", "left"]
# A period whose inputs keep changing is left for a later run, so that it cannot eat the budget.
_RESTARTS = 4


class Job:
    def __init__(self, backlog: Backlog, period: Period, options: Options) -> None:
        self.backlog = backlog
        self.period = period
        self.request: ModelRequest | None = None
        self.outcome: Outcome | None = None
        self._memory = backlog.memory
        self._options = options
        self._exchange: Exchange | None = None
        self._shown: list[Atom] = []
        self._plan: Plan | None = None
        self._restarts = 0
        if period.step != "extract":
            backlog.index(period)

    def proceed(self, *, leading: bool) -> None:
        """Go on until it needs the model, has to wait, or ends.

        Only the leading job, the earliest unfinished one of its policy, commits. The others get their extraction
        answered and wait, so the memory comes out the same however many calls are in flight.
        """
        while self.request is None and self.outcome is None:
            try:
                if not self._advance(leading):
                    return
            except (RevisionConflict, NotFound, LeaseLost):
                self._restart()

    def recheck(self) -> None:
        """Withdraw a waiting request if what it shows has been revised or purged since it was made."""
        try:
            if self.request is None or self._exchange is None or self._current(self._exchange) is not None:
                return
        except NotFound:
            pass  # Purged, which withdraws it too.
        self.request = None
        self._restart()

    def answer(self, reply: ModelReply) -> None:
        """Saves the reply before anything else is done with it."""
        assert self._exchange is not None
        self.request = None
        self._exchange.reply = reply.text.encode(errors="replace").decode()
        self._exchange.truncated = reply.truncated
        try:
            self.backlog.save(self.period, self._exchange.dump(), self._exchange.refs)
        except (NotFound, LeaseLost):
            self._restart()

    def fail(self, reason: str) -> None:
        self.request = None
        reason = reason.replace("\0", " ").encode(errors="replace").decode()
        try:
            self.backlog.fail(self.period, reason, [atom.ref for atom in self._shown])
            self.outcome = "failed"
        except (NotFound, LeaseLost):
            self._restart()

    def _restart(self) -> None:
        self._restarts += 1
        self._reload()
        if self._restarts > _RESTARTS:
            self.backlog.release(self.period)
            self.outcome = "left"

    def _reload(self) -> None:
        self._exchange = self._plan = None
        try:
            self.period = self.backlog.refresh(self.period)
        except LeaseLost:
            self.outcome = "left"

    def _advance(self, leading: bool) -> bool:
        """Do one thing. False when there is nothing to do but wait."""
        if not leading and (self.period.step != "extract" or self._plan is not None):
            return False
        if self.period.step == "flush":
            if self.backlog.finish(self.period):
                self.outcome = "done"
            else:
                self._restart()
        elif self._exchange is None:
            if self.period.step == "consolidate" and not self.backlog.begin_consolidation(self.period):
                return False
            self._exchange = self._begin()
        elif self._plan is not None:
            self._commit(self._exchange, self._plan)
        elif not self._shown:
            self._plan = Plan(changes=[], lookups=None)
        elif self._exchange.reply is None:
            self.request = self._exchange.request(self._shown, self._options)
        else:
            self._consider(self._exchange, self._exchange.reply)
        return True

    def _own_atoms(self) -> list[Atom]:
        if self.period.step == "extract":
            return in_transcript_order(self.backlog.atoms(self.period, "messages").items)
        return [atom for atom in self.backlog.atoms(self.period, "extracts").items if not atom.stale]

    def _begin(self) -> Exchange:
        """Resumes the saved exchange if all that the model was shown is still current, or else starts a new one."""
        own = self._own_atoms()
        refs = [atom.ref for atom in own]
        saved = None if self.period.checkpoint is None else Exchange.load(self.period.checkpoint)
        is_same = saved is not None and (saved.step, saved.refs[: saved.new]) == (self.period.step, refs)
        if saved and is_same and (page := self._current(saved)):
            self._shown = page.items
            return saved
        if self.period.step == "extract":
            self._shown = own
            return Exchange("extract", refs, len(own))
        self._shown = own + related(self._memory, [atom.text for atom in own], own) if own else []
        return Exchange("consolidate", [atom.ref for atom in self._shown], len(own))

    def _current(self, exchange: Exchange) -> Page | None:
        """The atoms that the model was shown, or None if any has since changed or gone stale."""
        page = self._memory.get(exchange.refs, version="latest")
        unmoved = all(atom.ref == ref and atom.active for atom, ref in zip(page.items, exchange.refs, strict=True))
        return page if unmoved else None

    def _consider(self, exchange: Exchange, reply: str) -> None:
        try:
            plan = parse_plan(
                reply, exchange.truncated, exchange.step, self._shown, exchange.may_look_up(self._options)
            )
        except InvalidPlan as error:
            self._reject(exchange, error)
            return
        if plan.lookups and not plan.changes:
            self._shown = self._shown + related(self._memory, plan.lookups, self._shown)
            exchange.refs = [atom.ref for atom in self._shown]
            exchange.lookups += 1
            exchange.reply = exchange.rejected = exchange.error = None
        else:
            self._plan = plan

    def _reject(self, exchange: Exchange, error: Exception) -> None:
        if exchange.error is not None:
            self.fail(f"The model's reply was still unusable after one repair. {error}")
        exchange.reply, exchange.rejected, exchange.error = None, exchange.reply, str(error)
        self._plan = None

    def _commit(self, exchange: Exchange, plan: Plan) -> None:
        memory = self._memory
        self.period = self.backlog.refresh(self.period)
        page = self._current(exchange)
        if page is None or self.period.step != exchange.step:
            raise RevisionConflict("What the model was shown has changed.")
        # A revised topic keeps its old citations. They are observed as historical, since the topic was shown and
        # already depends on them.
        cited = memory.observe(memory.get(carried_citations(plan, page.items)).receipt, basis="historical")
        token = memory.observe(page.receipt, basis=self._options.basis, inherit=cited)
        earlier = self.backlog.atoms(self.period, "extracts" if exchange.step == "extract" else "topics").items
        try:
            self.backlog.commit(self.period, batch_for(plan, page.items, earlier, token))
        except InvalidInput as error:
            # The plan broke one of the store's limits. The reply is saved, so raising would fail every later run too.
            self._reject(exchange, error)
        else:
            self._reload()
