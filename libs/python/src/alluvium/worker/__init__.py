"""The process in which a worker has users' functions run. `libs/interpreter` is the other side."""
