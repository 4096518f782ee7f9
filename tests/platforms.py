"""The tests that cannot work on macOS or Windows. Each entry is the start of a test's id."""

import sys

LINUX = ("test_inspector.py",)
POSIX = (
    # A POSIX shell
    "test_docs.py::test_a_shell_session",
    # Signals
    "test_local_embedder.py::test_an_interrupted_download",
    "test_shared_indexing.py::test_a_killed_indexer",
    # Permission bits, named pipes, symbolic links and resource limits
    "test_local_embedder.py::test_a_failure_is_remembered",
    "test_archive.py::test_an_export_is_private_and_never_overwrites",
    "test_archive.py::test_a_backup_of_a_store_in_use_is_whole_and_private",
    "test_import.py::test_a_missing_file_an_empty_folder_and_a_pipe_are_refused",
    "test_import_files.py::test_a_folder_is_mirrored_with_its_edits_deletions_and_returns",
    "test_storage.py::test_a_new_file_and_its_side_files_are_for_their_owner_only",
    "test_storage.py::test_a_file_that_cannot_grow_gives_a_storage_error_and_loses_nothing",
)


def reason_to_skip(item):
    name = item.nodeid.removeprefix("tests/")
    if sys.platform != "linux" and name.startswith(LINUX):
        return "needs Debian's Chromium"
    if sys.platform == "win32" and name.startswith(POSIX):
        return "needs POSIX"
    return None
