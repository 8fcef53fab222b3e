"""A program for Sail's own environment. It prints its version when it is ready, and then answers each request.

A request is a line of JSON with a Parquet file, which becomes the view `changes`, and a statement.
"""

import json
import sys
from importlib.metadata import version

from pysail.spark import SparkConnectServer  # type: ignore[import-not-found, unused-ignore]
from pyspark.sql import SparkSession


def main() -> None:
    server = SparkConnectServer(ip="127.0.0.1", port=0)
    server.start(background=True)
    session = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").create()
    try:
        session.sql("SELECT 1").collect()
        print(f"pysail {version('pysail')}", flush=True)
        for line in sys.stdin:
            file, statement = json.loads(line)
            session.read.parquet(file).createOrReplaceTempView("changes")
            session.sql(statement).collect()
            print("done", flush=True)
    finally:
        session.stop()
        server.stop()


if __name__ == "__main__":
    main()
