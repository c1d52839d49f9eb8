"""Jobs on a CSV file of sales."""

import csv
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from operator import add, itemgetter

from corpora import sales

import daskmr as mr
from real_jobs.case import PLAIN, Case, csv_rows, job_in_a_loop, lines

COLUMNS = ["order", "time", "store", "region", "product", "quantity", "price", "status"]
SALES = f"""read_csv($input, header=true, {PLAIN}, columns={{
    'order': 'VARCHAR', 'time': 'VARCHAR', 'store': 'VARCHAR', 'region': 'VARCHAR', 'product': 'VARCHAR',
    'quantity': 'INTEGER', 'price': 'DOUBLE', 'status': 'VARCHAR'}})"""


def describe_store(group):
    store, rows = group
    counts = Counter(row["product"] for row in rows)
    _, best = counts.most_common(1)[0]
    return store, len(counts), best / len(rows)


def best_sellers_share(source):
    return mr.read_csv(source).groupby(lambda row: row["store"]).map(describe_store)


def best_sellers_share_loop(source):
    by_store = defaultdict(list)
    for row in csv_rows(source):
        by_store[row["store"]].append(row)
    return map(describe_store, by_store.items())


def takings(partition):
    for row in csv.DictReader(partition, fieldnames=COLUMNS):
        if row["order"] == "order":
            continue
        month = datetime.strptime(row["time"], "%Y-%m-%d %H:%M:%S").strftime("%b %Y")
        yield (row["region"].title(), month), int(row["quantity"]) * float(row["price"])


def monthly_takings(source):
    pairs = mr.read_text(source).map_partitions(takings)
    return pairs.foldby(itemgetter(0), lambda total, pair: total + pair[1], 0.0, add, 0.0)


def monthly_takings_loop(source):
    totals = defaultdict(float)
    for key, amount in takings(lines(source)):
        totals[key] += amount
    return totals.items()


class Status(Enum):
    SHIPPED = "shipped"
    PENDING = "pending"
    RETURNED = "returned"


@dataclass
class Sale:
    product: str
    quantity: int
    price: float
    status: Status

    @classmethod
    def from_line(cls, line):
        *_, product, quantity, price, status = line.split(",")
        return cls(product, int(quantity), float(price), Status(status))

    @property
    def cents(self):
        return self.quantity * round(self.price * 100)


def league_line(product, cents):
    return f"{product:<16}{cents / 100:>14.2f}"


def refunds_league(source):
    sold = mr.read_text(source).filter(lambda line: not line.startswith("order,")).map(Sale.from_line)
    returned = sold.filter(lambda sale: sale.status is Status.RETURNED)
    totals = returned.foldby(lambda sale: sale.product, lambda total, sale: total + sale.cents, 0, add, 0)
    return mr.sort(totals, key=lambda pair: pair[1], reverse=True).starmap(league_line)


def refunds_league_loop(source):
    totals = Counter()
    for line in lines(source):
        if not line.startswith("order,"):
            sale = Sale.from_line(line)
            if sale.status is Status.RETURNED:
                totals[sale.product] += sale.cents
    return [league_line(*pair) for pair in totals.most_common()]


class PriceSummary(mr.Job):
    def mapper(self, row):
        if row["status"] != "returned":
            yield row["store"], float(row["price"])

    def reducer(self, store, prices):
        prices = sorted(prices)
        yield store, (statistics.mean(prices), statistics.median(prices), prices[-1] - prices[0])


def median_prices(source):
    return PriceSummary()(mr.read_csv(source))


def median_prices_loop(source):
    return job_in_a_loop(PriceSummary(), csv_rows(source))


CASES = [
    Case(
        sales,
        best_sellers_share,
        best_sellers_share_loop,
        f"""SELECT store, count(*), max(n) / sum(n)
        FROM (SELECT store, product, count(*) AS n FROM {SALES} GROUP BY ALL) GROUP BY ALL""",
    ),
    Case(
        sales,
        monthly_takings,
        monthly_takings_loop,
        f"""SELECT upper(region[1]) || region[2:], strftime(time::TIMESTAMP, '%b %Y'), sum(quantity * price)
        FROM {SALES} GROUP BY ALL""",
    ),
    Case(
        sales,
        refunds_league,
        refunds_league_loop,
        f"""SELECT printf('%-16s%14.2f', product, cents / 100) FROM (
            SELECT product, sum(quantity * round(price * 100)) AS cents FROM {SALES}
            WHERE status = 'returned' GROUP BY ALL
        ) ORDER BY cents DESC""",
        writes="text",
    ),
    Case(
        sales,
        median_prices,
        median_prices_loop,
        f"""SELECT store, avg(price), median(price), max(price) - min(price) FROM {SALES}
        WHERE status <> 'returned' GROUP BY ALL""",
    ),
]
