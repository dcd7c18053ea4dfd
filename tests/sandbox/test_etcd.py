"""etcd's command line suits its version, and syncs when asked to."""

import contextlib
import http.client
import re

import pytest

from applygate.sandbox import commands, processes, programs
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("version", "flag"),
    [
        ("3.4.16", "--experimental-watch-progress-notify-interval=1s"),
        ("3.5.30", "--experimental-watch-progress-notify-interval=1s"),
        ("3.6.0-rc.5", "--watch-progress-notify-interval=1s"),
        ("3.7.1", "--watch-progress-notify-interval=1s"),
    ],
)
def test_the_progress_flag_has_the_name_that_the_version_knows(tmp_path, version, flag):
    """The flag names come from each release's source, since only one release is available to run."""
    (tmp_path / "etcd").write_text(f"#!/bin/sh\necho 'etcd Version: {version}'\necho 'Git SHA: 1a2b3c4'\n")
    (tmp_path / "etcd").chmod(0o755)
    assert [each for each in commands.etcd(tmp_path, tmp_path, 1, 2) if "-notify-" in each] == [flag]


@pytest.mark.external
@pytest.mark.parametrize("fsync", [False, True])
def test_writes_are_synced_only_when_asked(tmp_path, fsync):
    port, log = processes.free_port(), tmp_path / "etcd.log"

    def call(method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", port, 30)
        with contextlib.closing(connection), contextlib.suppress(ConnectionError):
            connection.request(method, path, body)
            return connection.getresponse().read().decode()

    def syncs_after_a_write():
        until(lambda: "revision" in (call("POST", "/v3/kv/put", '{"key": "YQ=="}') or ""), say=log.read_text)
        return int(re.search(r"etcd_disk_wal_fsync_duration_seconds_count (\d+)", call("GET", "/metrics"))[1])

    command = commands.etcd(programs.kubernetes(), tmp_path, port, processes.free_port(), fsync)
    etcd = processes.spawn(command, log, {})
    try:
        before = syncs_after_a_write()
        # etcd may answer a write just before it counts the sync, so more writes follow.
        assert (max(syncs_after_a_write() for _ in range(3)) > before) is fsync
    finally:
        processes.stop(etcd, grace=0)
