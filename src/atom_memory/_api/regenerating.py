"""Calls the host's generator for a stale atom during one `read`."""

from .._lineage.regeneration import current_inputs
from .._model.checks import check_text
from .._model.results import Regeneration
from .._model.revision import Revision
from .._recall.packing import Regenerate
from .._recall.present import present_all
from .._storage.snapshot import Snapshot
from .store import Store

# A generator is usually a model, and each call keeps the reader waiting.
_CALLS_IN_A_READ = 4


def regenerator(store: Store, warnings: list[str]) -> Regenerate | None:
    generator, calls = store.generator, 0
    if generator is None:
        return None

    def regenerate(snapshot: Snapshot, stale: Revision, tokens: int) -> tuple[str, list[Revision]] | None:
        nonlocal calls
        if calls == _CALLS_IN_A_READ or not (inputs := current_inputs(snapshot, stale)):
            return None
        calls += 1
        previous, *atoms = present_all(snapshot, [stale, *inputs], store.calendar)
        try:
            text = generator(Regeneration(previous, atoms, tokens))
            text = check_text(text, "The generated text", store.limits.text_bytes)
        except Exception as error:  # noqa: BLE001 - the caller's own code; reported in the diagnostics and the log
            warnings.append(store.warn(f"The generator failed, so sources stand in: {error!r}", "generator"))
            return None
        store.recovered("generator")
        return text, inputs

    return regenerate
