from dataclasses import dataclass

import plain

import daskmr as mr


@dataclass(frozen=True)
class Sale:
    city: str
    cents: int


def parse(line: str) -> Sale:
    city, cents = line.split()
    return Sale(city, int(cents))


result = mr.compute(mr.read_text("sales").map(parse), cache="cache", workers=2)
assert result.value == [Sale(order["city"], order["cents"]) for order in plain.ORDERS]
plain.check_reuse(result)
