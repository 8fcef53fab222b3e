"""The token that an `alluvium serve` with no tokens of its own leaves for the user who started it."""

import ipaddress
import os
import sys
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl


def folder() -> Path:
    """The same whatever HOME and TMPDIR are, so that a service or a cron job finds it too."""
    return Path(f"/tmp/alluvium-{os.geteuid()}")


def exact(host: str) -> str:
    """The name `localhost` may also lead to [::1], where someone else can listen on the same port."""
    return "127.0.0.1" if host.lower() == "localhost" else host


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(exact(host).strip("[]")).is_loopback
    except ValueError:
        return False


def token(host: str, port: int) -> str | None:
    """That of this user's server at the address, if there is one."""
    if sys.platform == "win32" or not is_loopback(host):
        return None
    try:
        # Anyone can make a folder or a link of this name. The folder that is judged is the one that is read.
        opened = os.open(folder(), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            status = os.fstat(opened)
            if status.st_uid != os.geteuid() or status.st_mode & 0o077:
                return None
            with os.fdopen(os.open(_file_name(host, port), os.O_RDONLY, dir_fd=opened), "rb") as file:
                found = file.read().strip() if _is_held(file) else b""
        finally:
            os.close(opened)
    except OSError:
        return None
    return found.decode() if found and all(0x21 <= byte <= 0x7E for byte in found) else None


def _file_name(host: str, port: int) -> str:
    address = str(ipaddress.ip_address(exact(host).strip("[]")))
    return str(port) if address == "127.0.0.1" else f"{address}-{port}"


def _is_held(file: BinaryIO) -> bool:
    """A server locks its file for as long as it lives. After a kill the file stays, and anyone may take the port."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
