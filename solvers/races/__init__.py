"""One module a topic, each with ``run() -> list[Figure]``."""
