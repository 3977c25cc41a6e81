"""The hash under which CatBoost stores category labels."""

# ClickHouse keeps CityHash 1.0, as CatBoost does. Later versions give other values.
from clickhouse_cityhash.cityhash import CityHash64


def category_hash(text: str) -> int:
    """The low 32 bits of the CityHash64 of the text's UTF-8, unsigned."""
    return int(CityHash64(text.encode(errors="surrogatepass"))) & 0xFFFFFFFF
