"""The notify function."""


def handler(event: dict[str, str]) -> str:
    return f"notify {event['key']}"
