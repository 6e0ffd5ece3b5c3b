"""A process that writes the index on another core while `imp index` analyses, so documents are found early too."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from reservoir.process import calm_collector
from reservoir.project import Project


@contextmanager
def follower(project: Project) -> Iterator[Callable[[], None]]:
    """Yield a way to say that more is stored. Call `update_index` afterwards: it does, or reports, what is left."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        process_group=0,  # Ctrl-C is for the parent
    ) as process:

        def tell(news: bytes = b".") -> None:
            assert process.stdin
            with suppress(BrokenPipeError):
                process.stdin.write(news)

        try:
            tell(pickle.dumps((project.root, project.settings)))
            yield tell
        except BaseException:
            process.kill()
            raise


if __name__ == "__main__":
    from reservoir_imp.search.indexing import update_index

    calm_collector()
    followed = Project(*pickle.load(sys.stdin.buffer))
    while sys.stdin.buffer.read(1):
        update_index(followed)
