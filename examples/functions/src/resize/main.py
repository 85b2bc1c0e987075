"""The resize function."""


def handler(event: dict[str, str]) -> str:
    return f"resize {event['key']}"
