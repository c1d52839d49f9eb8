"""The Bureau's bytes as text."""


def decode(raw: bytes) -> str:
    """Text from the Bureau is UTF-8 (data.census.gov, the API) or Latin-1 (everything older)."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")
