"""The archive function."""


def handler(event: dict[str, str]) -> str:
    return f"archive {event['key']}"
