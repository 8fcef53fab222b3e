"""Files beyond a stated limit are refused by name."""

import gzip

import pytest

from lakes import Lake

TOO_LARGE = {
    "16 million values": ("json", lambda: b'{"a":[' + b"1," * 16_000_001 + b"1]}\n"),
    "2 million fields": ("csv", lambda: b"a,b\n1,2\n" + b"," * 2_000_001 + b"\n"),
    "4000 different field names": ("json", lambda: b"".join(b'{"k%d":1}\n' % number for number in range(4001))),
}


@pytest.mark.parametrize("limit", TOO_LARGE)
def test_a_file_beyond_a_limit_is_refused(lake: Lake, limit: str) -> None:
    form, content = TOO_LARGE[limit]
    (lake.folder / "landing").mkdir()
    (lake.folder / "landing/file").write_bytes(gzip.compress(content(), compresslevel=1))
    lake.define(f"CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('landing', format => '{form}')")
    assert limit in lake.command("run", "pipeline.sql", status=1).stderr
