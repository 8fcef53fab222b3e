"""Writes src/alluvium/v1 from the public files of proto/. With --check it only says whether that is up to date."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROTO, STUBS = HERE.parent.parent / "proto", HERE / "src/alluvium/v1"
PUBLIC = ("alluvium/v1/catalog.proto", "alluvium/v1/pipeline.proto")
# A program's statements are run by a ticket of the services' own, so the package must be of their release for those.
INTERNAL = ("alluvium/v1/flight.proto", "alluvium/v1/change.proto", "alluvium/v1/scheduler.proto")
# dbt needs protobuf 6. For these files, its protoc writes the same code, but for the version that the code asks for.
OLDEST_PROTOBUF = (6, 31, 1)


def for_oldest_protobuf(code: str) -> str:
    version = "".join(f"    {number},\n" for number in OLDEST_PROTOBUF)
    return re.sub(r"(?<=Domain\.PUBLIC,\n)(    \d+,\n){3}", version, code)


def generated() -> dict[str, str]:
    plugin = Path(sys.executable).with_name("protoc-gen-mypy_grpc")
    with tempfile.TemporaryDirectory() as folder:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={PROTO}"]
        subprocess.run([*protoc, f"--python_out={folder}", f"--pyi_out={folder}", *PUBLIC, *INTERNAL], check=True)
        service = [f"--grpc_python_out={folder}", f"--plugin={plugin}", f"--mypy_grpc_out=quiet:{folder}"]
        subprocess.run([*protoc, *service, PUBLIC[0]], check=True)
        return {file.name: for_oldest_protobuf(file.read_text()) for file in Path(folder, "alluvium/v1").iterdir()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    only_check = parser.parse_args().check
    files = generated()
    stale = sorted(
        name for name, text in files.items() if not (STUBS / name).exists() or (STUBS / name).read_text() != text
    )
    if stale and only_check:
        sys.exit(f"{', '.join(stale)}: not what proto/ gives; run libs/python/generate_stubs.py")
    for name in stale:
        (STUBS / name).write_text(files[name])


if __name__ == "__main__":
    main()
