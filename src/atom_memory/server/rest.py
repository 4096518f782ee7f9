"""The REST API: one route for each method of `Memory`."""

from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import HTTPBearer

import atom_memory as am

from . import bodies
from .caller import Caller
from .responses import Error, json_response, shape_of

# Vectors for more messages than this are left to the background, so that the request returns soon.
_EMBEDDED_AT_ONCE = 32
_PAGE = shape_of(am.Page)

# The guard has checked the token by now. This puts it into the schema.
router = APIRouter(
    prefix="/v1",
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={"4XX": {"model": Error}, "503": {"model": Error}},
)


class Session(NamedTuple):
    caller: Caller
    memory: am.Memory


async def _session(request: Request, policy: str | None = None) -> Session:
    """A token that may not store sources writes as an agent."""
    grant: am.Grant = request.state.grant
    caller = Caller(request.app.state.host, grant, is_agent=not grant.can_ingest_source)
    return Session(caller, caller.memory(policy))


Using = Annotated[Session, Depends(_session)]


@router.get("/status", response_model=dict[str, Any])
def status(using: Using) -> Response:
    """The token's rights, its policies' figures, and the Writer's backlog."""
    memory, grant = using.memory, using.caller.grant
    backlog = memory.backlog().status() if memory.write_policy in set(grant.write) & set(grant.read) else None
    return json_response({"grant": grant, "policies": memory.status(), "backlog": backlog})


@router.post("/read", response_model=shape_of(am.Recall))
def read(using: Using, body: bodies.Read) -> Response:
    """The best context within a token budget."""
    return json_response(using.memory.read(**body.keywords()))


@router.post("/search", response_model=_PAGE)
def search(using: Using, body: bodies.Search) -> Response:
    """The best matches, without their conditions."""
    return json_response(using.memory.search(**body.keywords()))


@router.post("/list", response_model=_PAGE)
def list_atoms(using: Using, body: bodies.Listing) -> Response:
    return json_response(using.memory.list(**body.keywords()))


@router.post("/get", response_model=_PAGE)
def get(using: Using, body: bodies.Get) -> Response:
    return json_response(using.memory.get(**body.keywords()))


@router.get("/atoms/{ref}", response_model=shape_of(am.Inspection))
def inspect(
    using: Using,
    ref: str,
    version: Literal["observed", "latest"] = "observed",
    depth: int = 1,
    limit: int = 20,
    cursor: str | None = None,
) -> Response:
    return json_response(using.memory.inspect(ref, version=version, depth=depth, limit=limit, cursor=cursor))


@router.get("/atoms/{ref}/revisions", response_model=list[am.Atom])
def revisions(using: Using, ref: str) -> Response:
    return json_response(using.memory.revisions(ref))


@router.get("/atoms/{ref}/inputs", response_model=list[am.Atom])
def inputs(using: Using, ref: str) -> Response:
    """All that the model saw when it wrote this revision."""
    return json_response(using.memory.inputs(ref))


@router.post("/atoms", response_model=am.Atom)
def write(using: Using, body: bodies.Content) -> Response:
    return json_response(using.memory.write(**body.content(), **using.caller.lineage(using.memory, body.sources)))


@router.post("/atoms/{ref}/revisions", response_model=am.Atom)
def revise(using: Using, ref: str, body: bodies.Content) -> Response:
    lineage = using.caller.lineage(using.memory, body.sources, [ref])
    return json_response(using.memory.revise(ref, **body.content(), **lineage))


@router.post("/atoms/{ref}/retire", response_model=am.Atom)
def retire(using: Using, ref: str) -> Response:
    return json_response(using.memory.retire(ref, input=using.caller.token(using.memory, [])))


@router.post("/corrections", response_model=am.Atom)
def correct(using: Using, body: bodies.Correction) -> Response:
    lineage = using.caller.lineage(using.memory, body.sources, body.refs)
    return json_response(using.memory.correct(**body.content(), **lineage))


@router.post("/messages", response_model=am.IngestReport)
def ingest(using: Using, body: bodies.Ingest) -> Response:
    messages = [am.Message(**message.keywords()) for message in body.messages]
    return json_response(using.memory.ingest(messages, embed=len(messages) <= _EMBEDDED_AT_ONCE))


@router.post("/purge", response_model=am.PurgeReport)
def purge(using: Using, body: bodies.Purge) -> Response:
    """Erase for good, with all that was derived. It needs a token that may purge, even for a dry run."""
    if (body.refs is None) == (body.where is None):
        raise am.InvalidInput("Say what to purge in one way: with `refs` or with `where`.")
    target = body.where.where() if body.where else body.refs or []
    return json_response(using.memory.purge(target, dry_run=body.dry_run))


@router.post("/uses", response_model=list[str])
def record_use(using: Using, body: bodies.Use) -> Response:
    return json_response(using.memory.record_use(**body.keywords()))
