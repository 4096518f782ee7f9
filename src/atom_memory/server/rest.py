"""The REST API: one route for each method of `Memory`."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool

import atom_memory as am

from . import bodies
from .caller import Caller, check_policy_is_named, check_refs_to_erase
from .responses import Error, answer, json_response, shape_of
from .sizes import check_page, check_refs
from .turns import Turns

_PAGE = shape_of(am.Page)

# The guard checks the token. `HTTPBearer` is here only so that the OpenAPI schema says that one is needed.
router = APIRouter(
    prefix="/v1",
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={"4XX": {"model": Error}, "503": {"model": Error}},
)


class Session(NamedTuple):
    caller: Caller
    memory: am.Memory
    request: Request

    def content(self, body: bodies.Content, changing: Sequence[str] = ()) -> dict[str, Any]:
        """The keywords for the library's call. `changing` are the refs that it revises or corrects."""
        keywords = body.keywords()
        return keywords | self.caller.lineage(self.memory, keywords["sources"] or (), changing, body.named_refs())

    async def in_turn(self, write: Callable[[], object]) -> Response:
        turns: Turns = self.request.app.state.turns
        return await turns.run(self.memory.write_policy, self.request.state.size, lambda: json_response(write()))


async def _session(request: Request, policy: str | None = None) -> Session:
    """A token that may not store sources writes as an agent."""
    grant: am.Grant = request.state.grant
    caller = Caller(request.app.state.host, grant, is_agent=not grant.can_ingest_source)
    return Session(caller, caller.memory(policy), request)


async def _changing(request: Request, policy: str | None = None) -> Session:
    check_policy_is_named(policy)
    return await _session(request, policy)


Using = Annotated[Session, Depends(_session)]
Changing = Annotated[Session, Depends(_changing)]


def _page(method: Callable[..., am.Page | am.Inspection], limit: int, cursor: str | None, **options: Any) -> Response:
    def fetch(limit: int, cursor: str | None) -> am.Page | am.Inspection:
        return method(limit=limit, cursor=cursor, **options)

    check_page(fetch, limit, cursor)
    return answer(fetch(limit, cursor))


@router.get("/status", response_model=dict[str, Any])
def status(using: Using) -> Response:
    """The token's rights, its policies' figures, and the Writer's backlog."""
    memory, grant = using.memory, using.caller.grant
    backlog = memory.backlog().status() if memory.write_policy in set(grant.write) & set(grant.read) else None
    return json_response({"grant": grant, "policies": memory.status(), "backlog": backlog})


@router.post("/read", response_model=shape_of(am.Recall))
def read(using: Using, body: bodies.Read) -> Response:
    """The best context within a token budget."""
    return answer(using.memory.read(**body.keywords()))


@router.post("/search", response_model=_PAGE)
def search(using: Using, body: bodies.Search) -> Response:
    """The best matches, without their conditions."""
    return _page(using.memory.search, **body.keywords())


@router.post("/list", response_model=_PAGE)
def list_atoms(using: Using, body: bodies.Listing) -> Response:
    return _page(using.memory.list, **body.keywords())


@router.post("/get", response_model=_PAGE)
def get(using: Using, body: bodies.Get) -> Response:
    check_refs(lambda refs: using.memory.get(refs, **body.keywords("refs")), body.refs)
    return answer(using.memory.get(**body.keywords()))


@router.get("/atoms/{ref}", response_model=shape_of(am.Inspection))
def inspect(using: Using, ref: str, options: Annotated[dict[str, Any], Depends(bodies.inspect_options)]) -> Response:
    return _page(using.memory.inspect, ref=ref, **options)


@router.get("/atoms/{ref}/revisions", response_model=list[am.Atom])
def revisions(using: Using, ref: str) -> Response:
    return answer(using.memory.revisions(ref))


@router.get("/atoms/{ref}/inputs", response_model=list[am.Atom])
def inputs(using: Using, ref: str) -> Response:
    """All that the model saw when it wrote this revision."""
    return answer(using.memory.inputs(ref))


@router.post("/atoms", response_model=am.Atom)
async def write(using: Changing, body: bodies.Content) -> Response:
    return await using.in_turn(lambda: using.memory.write(**using.content(body)))


@router.post("/atoms/{ref}/revisions", response_model=am.Atom)
async def revise(using: Changing, ref: str, body: bodies.Content) -> Response:
    return await using.in_turn(lambda: using.memory.revise(ref, **using.content(body, [ref])))


@router.post("/atoms/{ref}/retire", response_model=am.Atom)
async def retire(using: Changing, ref: str) -> Response:
    return await using.in_turn(lambda: using.memory.retire(ref, input=using.caller.token(using.memory, [])))


@router.post("/corrections", response_model=am.Atom)
async def correct(using: Changing, body: bodies.Correction) -> Response:
    return await using.in_turn(lambda: using.memory.correct(**using.content(body, body.refs)))


@router.post("/messages", response_model=am.IngestReport)
async def ingest(using: Changing, body: bodies.Ingest) -> Response:
    return await using.in_turn(lambda: using.memory.ingest(**body.arguments()))


@router.post("/purge", response_model=am.PurgeReport)
async def purge(using: Changing, body: bodies.Purge) -> Response:
    """Erase for good, with all that was derived. It needs a token that may purge, even for a dry run."""
    if (body.refs is None) == (body.where is None):
        raise am.InvalidInput("Say what to purge in one way: with `refs` or with `where`.")
    target = body.where.value() if body.where else check_refs_to_erase(body.refs or [])
    options = body.keywords("refs", "where")
    if body.dry_run:
        return await run_in_threadpool(lambda: answer(using.memory.purge(target, **options)))
    return await using.in_turn(lambda: using.memory.purge(target, **options))


@router.post("/uses", response_model=list[str])
async def record_use(using: Changing, body: bodies.Use) -> Response:
    return await using.in_turn(lambda: using.memory.record_use(**body.keywords()))
