"""The token that an `alluvium serve` with no tokens of its own leaves for the user who started it."""

import ipaddress
import os
import sys
from pathlib import Path


def folder() -> Path:
    """The same whatever HOME and TMPDIR are, so that a service or a cron job finds it too."""
    return Path(f"/tmp/alluvium-{os.geteuid()}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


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
            with os.fdopen(os.open(str(port), os.O_RDONLY, dir_fd=opened), "rb") as file:
                found = file.read().strip()
        finally:
            os.close(opened)
    except OSError:
        return None
    return found.decode() if found and all(0x21 <= byte <= 0x7E for byte in found) else None
