"""Two ways to leave a local lake without room."""

import errno
import shutil
import subprocess
from contextlib import contextmanager

import psutil

_ROOMY = "size=50%"


class MountedDisk:
    """The lake lies on a tmpfs of its own, which is shrunk and then really filled."""

    title = "a tmpfs, really filled"

    def __init__(self, lake):
        """Raises CalledProcessError where mounting is not allowed."""
        self._lake = lake
        self._mount("-t", "tmpfs", "-o", _ROOMY, "tmpfs")

    @contextmanager
    def full(self, workers):
        ballast = self._lake / ".ballast"
        self._mount("-o", f"remount,size={shutil.disk_usage(self._lake).used + 2**25}")
        try:
            with ballast.open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(2**16))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        try:
            yield
        finally:
            ballast.unlink()
            self._mount("-o", f"remount,{_ROOMY}")

    def close(self):
        """Leave the lake's files in its folder, on the ordinary disk."""
        try:
            copy = shutil.copytree(self._lake, f"{self._lake}.copy")
        finally:
            subprocess.run(["umount", "--lazy", self._lake], check=True)
        self._lake.rmdir()
        shutil.move(copy, self._lake)

    def _mount(self, *arguments):
        subprocess.run(["mount", *arguments, self._lake], check=True, capture_output=True)


class LimitedDisk:
    """Workers may write no file past its first bytes."""

    title = "RLIMIT_FSIZE on each worker"

    @contextmanager
    def full(self, workers):
        before = [(worker.process, worker.process.rlimit(psutil.RLIMIT_FSIZE)) for worker in workers]
        for process, (_, hard) in before:
            process.rlimit(psutil.RLIMIT_FSIZE, (256, hard))
        yield
        for process, limits in before:
            process.rlimit(psutil.RLIMIT_FSIZE, limits)

    def close(self):
        pass


def local_disk(lake, mount):
    lake.mkdir()
    try:
        return MountedDisk(lake) if mount else LimitedDisk()
    except (subprocess.CalledProcessError, FileNotFoundError):
        return LimitedDisk()
