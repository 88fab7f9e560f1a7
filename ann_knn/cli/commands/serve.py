"""`ann-knn serve`."""

from typing import Annotated

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.output import say
from ann_knn.cli.running import running


def serve(
    path: o.IndexFile,
    host: Annotated[
        str,
        Option(metavar="ADDRESS", help="127.0.0.1 by default. Beyond loopback, set a token."),
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="8000 by default; 0 takes a free one.")
    ] = 8000,
    writable: Annotated[
        bool, Option("--writable", help="Allow /add, /update and /remove.")
    ] = False,
    threads: o.Threads = None,
) -> None:
    """Answer searches and predictions over HTTP.

    If ANN_KNN_TOKEN is set, requests must send it as a bearer token.

    \b
    Examples:
      ann-knn serve indexes/digits.knn
      ann-knn serve indexes/digits.knn --port 9000 --writable
    """
    with running(threads, interactive=False):
        from ann_knn.support.extras import extra

        for library in ("fastapi", "uvicorn"):
            extra(library, "server")
        from ann_knn.server import process

        process.serve(path, host, port, writable, say)
