"""TPC-H's 22 queries on Bags, as a Python programmer would write them, with no thought for the translator.

Each takes a function from a table's name to its Bag, and returns the answer's rows as tuples.
Mind that `own.join(other, ...)` gives `(other record, own record)`.
"""

import operator
import re
from datetime import date, timedelta
from decimal import Decimal
from operator import add, itemgetter

import daskmr as mr


def revenue(line):
    return line["l_extendedprice"] * (1 - line["l_discount"])


def add_fields(left, right):
    return tuple(a + b for a, b in zip(left, right, strict=True))


def nation_names(table, region=None):
    """The name of each nation by its key, in one region or in all."""
    nations = table("nation")
    if region is not None:
        regions = table("region").filter(lambda r: r["r_name"] == region)
        nations = nations.join(regions, "n_regionkey", "r_regionkey").pluck(1)
    return dict(nations.map(lambda n: (n["n_nationkey"], n["n_name"])).compute())


def nation_key(table, name):
    [key] = table("nation").filter(lambda n: n["n_name"] == name).pluck("n_nationkey").compute()
    return key


def q1(table):
    """Pricing summary."""
    cutoff = date(1998, 12, 1) - timedelta(days=90)

    def add_line(totals, line):
        quantity, base, discounted, charged, discount, count = totals
        price = line["l_extendedprice"] * (1 - line["l_discount"])
        return (
            quantity + line["l_quantity"],
            base + line["l_extendedprice"],
            discounted + price,
            charged + price * (1 + line["l_tax"]),
            discount + line["l_discount"],
            count + 1,
        )

    totals = (
        table("lineitem")
        .filter(lambda line: line["l_shipdate"] <= cutoff)
        .foldby(lambda line: (line["l_returnflag"], line["l_linestatus"]), add_line, (0,) * 6, add_fields)
    )
    return [
        (*key, quantity, base, discounted, charged, quantity / count, base / count, discount / count, count)
        for key, (quantity, base, discounted, charged, discount, count) in sorted(totals.compute())
    ]


def q2(table):
    """Minimum cost supplier."""
    nations = nation_names(table, "EUROPE")
    suppliers = table("supplier").filter(lambda s: s["s_nationkey"] in nations)
    parts = table("part").filter(lambda p: p["p_size"] == 15 and p["p_type"].endswith("BRASS"))
    offers = (
        table("partsupp")
        .join(parts, itemgetter("ps_partkey"), itemgetter("p_partkey"))
        .map(lambda pair: {**pair[0], **pair[1]})
        .join(suppliers, itemgetter("ps_suppkey"), itemgetter("s_suppkey"))
        .map(lambda pair: {**pair[0], **pair[1]})
    )
    lowest = mr.fold_by_key(offers.map(lambda o: (o["p_partkey"], o["ps_supplycost"])), mr.folds.min)

    def answer(_, o):
        return (
            o["s_acctbal"],
            o["s_name"],
            nations[o["s_nationkey"]],
            o["p_partkey"],
            o["p_mfgr"],
            o["s_address"],
            o["s_phone"],
            o["s_comment"],
        )

    best = offers.join(lowest, lambda o: (o["p_partkey"], o["ps_supplycost"]), lambda pair: pair)
    return list(
        mr.sort(best.starmap(answer), key=lambda row: (-row[0], row[2], row[1], row[3])).take(100, warn=False)
    )


def q3(table):
    """Shipping priority."""
    day = date(1995, 3, 15)
    customers = table("customer").filter(lambda c: c["c_mktsegment"] == "BUILDING")
    orders = (
        table("orders")
        .filter(lambda o: o["o_orderdate"] < day)
        .join(customers, lambda o: o["o_custkey"], lambda c: c["c_custkey"])
        .map(lambda pair: pair[1])
    )
    top = (
        table("lineitem")
        .filter(lambda line: line["l_shipdate"] > day)
        .join(orders, lambda line: line["l_orderkey"], lambda o: o["o_orderkey"])
        .foldby(
            lambda pair: (pair[0]["o_orderkey"], pair[0]["o_orderdate"], pair[0]["o_shippriority"]),
            lambda total, pair: total + revenue(pair[1]),
            Decimal(0),
            add,
        )
        .topk(10, key=lambda kv: (kv[1], -kv[0][1].toordinal(), -kv[0][0]))
    )
    return [(key, total, ordered, priority) for (key, ordered, priority), total in top.compute()]


def q4(table):
    """Order priority checking."""
    late = (
        table("lineitem")
        .filter(lambda line: line["l_commitdate"] < line["l_receiptdate"])
        .pluck("l_orderkey")
        .distinct()
    )
    counts = (
        table("orders")
        .filter(lambda o: date(1993, 7, 1) <= o["o_orderdate"] < date(1993, 10, 1))
        .join(late, lambda o: o["o_orderkey"], lambda key: key)
        .starmap(lambda key, order: order["o_orderpriority"])
        .frequencies()
    )
    return sorted(counts.compute())


def q5(table):
    """Local supplier volume."""
    nations = nation_names(table, "ASIA")
    customers = table("customer").filter(lambda c: c["c_nationkey"] in nations)
    orders = (
        table("orders")
        .filter(lambda o: o["o_orderdate"].year == 1994)
        .join(customers, "o_custkey", "c_custkey")
        .starmap(lambda customer, order: {"order": order["o_orderkey"], "nation": customer["c_nationkey"]})
    )
    sales = (
        table("lineitem")
        .join(orders, "l_orderkey", "order")
        .join(
            table("supplier"),
            lambda pair: (pair[1]["l_suppkey"], pair[0]["nation"]),
            lambda s: (s["s_suppkey"], s["s_nationkey"]),
        )
        .starmap(lambda supplier, pair: (nations[supplier["s_nationkey"]], revenue(pair[1])))
    )
    return sorted(mr.fold_by_key(sales, mr.folds.sum).compute(), key=itemgetter(1), reverse=True)


def q6(table):
    """Forecasting revenue change."""
    total = (
        table("lineitem")
        .filter(lambda r: date(1994, 1, 1) <= r["l_shipdate"] < date(1995, 1, 1))
        .filter(lambda r: Decimal("0.05") <= r["l_discount"] <= Decimal("0.07") and r["l_quantity"] < 24)
        .map(lambda r: r["l_extendedprice"] * r["l_discount"])
        .sum()
    )
    return [(total.compute(),)]


def q7(table):
    """Volume shipping."""
    names = {key: name for key, name in nation_names(table).items() if name in ("FRANCE", "GERMANY")}

    def nations_of(rows, key, nation):
        return rows.filter(lambda row: row[nation] in names).map(lambda row: (row[key], names[row[nation]]))

    suppliers = nations_of(table("supplier"), "s_suppkey", "s_nationkey")
    customers = nations_of(table("customer"), "c_custkey", "c_nationkey")
    orders = mr.join(table("orders").map(lambda o: (o["o_custkey"], o["o_orderkey"])), customers).pluck(1)
    lines = (
        table("lineitem")
        .filter(lambda line: line["l_shipdate"].year in (1995, 1996))
        .map(lambda line: (line["l_suppkey"], line))
    )

    def by_order(joined):
        _, (line, seller) = joined
        return line["l_orderkey"], (seller, line["l_shipdate"].year, revenue(line))

    def by_route(joined):
        _, ((seller, year, volume), buyer) = joined
        return (seller, buyer, year), volume

    volumes = (
        mr.join(mr.join(lines, suppliers, broadcast=True).map(by_order), orders)
        .map(by_route)
        .filter(lambda kv: kv[0][0] != kv[0][1])
    )
    return [(*route, volume) for route, volume in mr.fold_by_key(volumes, mr.folds.sum).compute()]


def q8(table):
    """National market share."""
    america, brazil = set(nation_names(table, "AMERICA")), nation_key(table, "BRAZIL")
    parts = table("part").filter(lambda p: p["p_type"] == "ECONOMY ANODIZED STEEL").pluck("p_partkey")
    steel = set(parts.compute())
    customers = table("customer").filter(lambda c: c["c_nationkey"] in america)
    orders = (
        table("orders")
        .filter(lambda o: o["o_orderdate"] >= date(1995, 1, 1) and o["o_orderdate"] <= date(1996, 12, 31))
        .join(customers, "o_custkey", "c_custkey")
        .pluck(1)
    )

    def sale(supplier, pair):
        order, line = pair
        volume = revenue(line)
        return {
            "year": order["o_orderdate"].year,
            "volume": volume,
            "brazil": volume if supplier["s_nationkey"] == brazil else 0,
        }

    totals = (
        table("lineitem")
        .filter(lambda line: line["l_partkey"] in steel)
        .join(orders, "l_orderkey", "o_orderkey")
        .join(table("supplier"), lambda pair: pair[1]["l_suppkey"], lambda s: s["s_suppkey"])
        .starmap(sale)
        .foldby(
            "year",
            lambda acc, s: (acc[0] + s["brazil"], acc[1] + s["volume"]),
            (0, 0),
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
        )
    )
    return sorted((year, share / whole) for year, (share, whole) in totals.compute())


def q9(table):
    """Product type profit."""
    names = nation_names(table)
    homes = dict(table("supplier").map(itemgetter("s_suppkey", "s_nationkey")).compute())
    green = table("part").filter(lambda p: "green" in p["p_name"])
    supplies = table("partsupp").join(green, "ps_partkey", "p_partkey").pluck(1)

    def profit(supply, line):
        amount = revenue(line) - supply["ps_supplycost"] * line["l_quantity"]
        return {"order": line["l_orderkey"], "nation": names[homes[line["l_suppkey"]]], "amount": amount}

    profits = (
        table("lineitem")
        .join(supplies, itemgetter("l_partkey", "l_suppkey"), itemgetter("ps_partkey", "ps_suppkey"))
        .starmap(profit)
        .join(table("orders"), "order", "o_orderkey")
        .foldby(
            lambda pair: (pair[1]["nation"], pair[0]["o_orderdate"].year),
            lambda total, pair: pair[1]["amount"] + total,
            0,
            operator.add,
            0,
        )
    )
    rows = [(nation, year, amount) for (nation, year), amount in profits.compute()]
    return sorted(rows, key=lambda row: (row[0], -row[1]))


def q10(table):
    """Returned item reporting."""
    names = nation_names(table)
    start, end = date(1993, 10, 1), date(1994, 1, 1)
    orders = table("orders").filter(lambda o: start <= o["o_orderdate"] < end)
    losses = (
        table("lineitem")
        .filter(lambda line: line["l_returnflag"] == "R")
        .join(orders, "l_orderkey", "o_orderkey")
        .starmap(lambda order, line: (order["o_custkey"], revenue(line)))
        .foldby(0, lambda total, kv: total + kv[1], 0, add)
    )
    top = (
        table("customer")
        .join(losses, "c_custkey", 0)
        .starmap(lambda loss, customer: dict(customer, lost=loss[1]))
        .topk(20, key=lambda c: (c["lost"], -c["c_custkey"]))
    )
    return [
        (
            c["c_custkey"],
            c["c_name"],
            c["lost"],
            c["c_acctbal"],
            names[c["c_nationkey"]],
            c["c_address"],
            c["c_phone"],
            c["c_comment"],
        )
        for c in top.compute()
    ]


def q11(table):
    """Important stock. TPC-H's fraction, 0.0001 over the scale, is one over the number of suppliers."""
    germany = nation_key(table, "GERMANY")
    suppliers = table("supplier")
    stock = (
        table("partsupp")
        .join(suppliers.filter(lambda s: s["s_nationkey"] == germany), "ps_suppkey", "s_suppkey")
        .starmap(lambda _, ps: (ps["ps_partkey"], ps["ps_supplycost"] * ps["ps_availqty"]))
    )
    important = (
        mr.fold_by_key(stock, mr.folds.sum)
        .map(lambda kv, total, count: (kv, kv[1] * count > total), stock.pluck(1).sum(), suppliers.count())
        .filter(itemgetter(1))
        .pluck(0)
    )
    return mr.sort(important, key=lambda kv: (-kv[1], kv[0])).compute()


def q12(table):
    """Shipping modes and order priority."""

    def arrived_late(line):
        if line["l_shipmode"] not in {"MAIL", "SHIP"}:
            return False
        received = line["l_receiptdate"]
        return line["l_shipdate"] < line["l_commitdate"] < received and received.year == 1994

    def tally(counts, pair):
        high, low = counts
        if pair[0]["o_orderpriority"] in ("1-URGENT", "2-HIGH"):
            return high + 1, low
        return high, low + 1

    counts = (
        table("lineitem")
        .filter(arrived_late)
        .join(table("orders"), "l_orderkey", "o_orderkey")
        .foldby(lambda pair: pair[1]["l_shipmode"], tally, (0, 0), add_fields)
    )
    return sorted((mode, high, low) for mode, (high, low) in counts.compute())


SPECIAL_REQUESTS = re.compile("special.*requests")


def q13(table):
    """Customer distribution."""
    orders_each = (
        table("orders")
        .remove(lambda o: SPECIAL_REQUESTS.search(o["o_comment"]))
        .pluck("o_custkey")
        .frequencies()
    )
    customers = table("customer").map(lambda c: (c["c_custkey"], c["c_name"]))
    counts = mr.join(customers, orders_each, how="left").map(lambda kv: kv[1][1] or 0).frequencies()
    return sorted(counts.compute(), key=lambda kv: (kv[1], kv[0]), reverse=True)


def q14(table):
    """Promotion effect."""

    def add_sale(totals, pair):
        part, line = pair
        promoted, everything = totals
        amount = revenue(line)
        if part["p_type"].startswith("PROMO"):
            promoted += amount
        return promoted, everything + amount

    promoted, everything = (
        table("lineitem")
        .filter(lambda line: (line["l_shipdate"].year, line["l_shipdate"].month) == (1995, 9))
        .join(table("part"), lambda line: line["l_partkey"], lambda part: part["p_partkey"])
        .fold(add_sale, add_fields, initial=(Decimal(0), Decimal(0)))
        .compute()
    )
    return [(100 * promoted / everything,)]


def q15(table):
    """Top supplier."""
    start = date(1996, 1, 1)
    totals = (
        table("lineitem")
        .filter(lambda line: start <= line["l_shipdate"] < start.replace(month=4))
        .foldby("l_suppkey", lambda total, line: total + revenue(line), 0, add)
    )
    best = (
        totals.map(lambda kv, most: {"key": kv[0], "total": kv[1], "most": most}, most=totals.pluck(1).max())
        .filter(lambda row: row["total"] == row["most"])
        .join(table("supplier"), "key", "s_suppkey")
        .starmap(lambda s, row: (s["s_suppkey"], s["s_name"], s["s_address"], s["s_phone"], row["total"]))
    )
    return sorted(best.compute())


def q16(table):
    """Parts and supplier relationship."""
    sizes = [49, 14, 23, 45, 19, 3, 36, 9]
    complaints = table("supplier").filter(lambda s: re.search("Customer.*Complaints", s["s_comment"]))
    shunned = set(complaints.pluck("s_suppkey").compute())
    parts = table("part").filter(
        lambda p: (
            p["p_brand"] != "Brand#45"
            and not p["p_type"].startswith("MEDIUM POLISHED")
            and p["p_size"] in sizes
        )
    )
    counts = (
        table("partsupp")
        .filter(lambda ps: ps["ps_suppkey"] not in shunned)
        .join(parts, "ps_partkey", "p_partkey")
        .starmap(lambda p, ps: (p["p_brand"], p["p_type"], p["p_size"], ps["ps_suppkey"]))
        .distinct()
        .map(lambda row: row[:3])
        .frequencies()
        .starmap(lambda kind, count: (*kind, count))
    )
    return mr.sort(counts, key=lambda row: (-row[3], row[0], row[1], row[2])).compute()


def q17(table):
    """Small-quantity-order revenue."""
    parts = table("part").filter(lambda p: (p["p_brand"], p["p_container"]) == ("Brand#23", "MED BOX"))
    lines = table("lineitem").join(parts, "l_partkey", "p_partkey").pluck(1)
    stats = mr.folds.together(quantity=mr.folds.sum.of("l_quantity"), lines=mr.folds.count)
    limits = {
        part: Decimal("0.2") * s["quantity"] / s["lines"]
        for part, s in mr.fold_by_key(lines, stats, key="l_partkey").compute()
    }
    small = lines.filter(lambda line: line["l_quantity"] < limits[line["l_partkey"]])
    return [(small.pluck("l_extendedprice").sum().compute() / 7,)]


def q18(table):
    """Large volume customer."""
    large = (
        table("lineitem")
        .foldby(lambda line: line["l_orderkey"], lambda total, line: total + line["l_quantity"], 0, add, 0)
        .filter(lambda kv: kv[1] > 300)
    )

    def answer(customer, pair):
        (key, quantity), order = pair
        who = (customer["c_name"], customer["c_custkey"])
        return (*who, key, order["o_orderdate"], order["o_totalprice"], quantity)

    rows = (
        table("orders")
        .join(large, lambda o: o["o_orderkey"], lambda kv: kv[0])
        .join(table("customer"), lambda pair: pair[1]["o_custkey"], lambda c: c["c_custkey"])
        .starmap(answer)
    )
    return list(mr.sort(rows, key=lambda row: (-row[4], row[3], row[2])).take(100, warn=False))


def q19(table):
    """Discounted revenue."""

    def qualifies(pair):
        part, line = pair
        brand, container, size = part["p_brand"], part["p_container"], part["p_size"]
        quantity = line["l_quantity"]
        if brand == "Brand#12" and container in ("SM CASE", "SM BOX", "SM PACK", "SM PKG"):
            return 1 <= quantity <= 11 and 1 <= size <= 5
        elif brand == "Brand#23" and container in ("MED BAG", "MED BOX", "MED PKG", "MED PACK"):
            return 10 <= quantity <= 20 and 1 <= size <= 10
        elif brand == "Brand#34" and container in ("LG CASE", "LG BOX", "LG PACK", "LG PKG"):
            return 20 <= quantity <= 30 and 1 <= size <= 15
        return False

    total = (
        table("lineitem")
        .filter(lambda r: r["l_shipmode"] in ["AIR", "AIR REG"])
        .filter(lambda r: r["l_shipinstruct"] == "DELIVER IN PERSON")
        .join(table("part"), "l_partkey", "p_partkey")
        .filter(qualifies)
        .pluck(1)
        .map(revenue)
        .fold(add)
    )
    return [(total.compute(),)]


def q20(table):
    """Potential part promotion."""
    canada = nation_key(table, "CANADA")
    parts = table("part").filter(lambda p: p["p_name"].startswith("forest"))
    forest = frozenset(parts.pluck("p_partkey").compute())
    lines = table("lineitem").filter(lambda r: r["l_partkey"] in forest and r["l_shipdate"].year == 1994)
    shipped = mr.fold_by_key(lines, mr.folds.sum.of("l_quantity"), key=["l_partkey", "l_suppkey"])
    stock = table("partsupp").map(lambda ps: ((ps["ps_partkey"], ps["ps_suppkey"]), ps["ps_availqty"]))
    overstocked = (
        mr.join(stock, shipped)
        .filter(lambda kv: kv[1][0] > kv[1][1] * Decimal("0.5"))
        .map(lambda kv: kv[0][1])
        .distinct()
    )
    suppliers = (
        table("supplier")
        .filter(lambda s: s["s_nationkey"] == canada)
        .join(overstocked, "s_suppkey", lambda key: key)
        .map(lambda pair: (pair[1]["s_name"], pair[1]["s_address"]))
    )
    return mr.sort(suppliers).compute()


def q21(table):
    """Suppliers who kept orders waiting: each was the only late one in an order that had several."""
    saudi = nation_key(table, "SAUDI ARABIA")
    suppliers = table("supplier").filter(lambda s: s["s_nationkey"] == saudi)
    finished = table("orders").filter(lambda o: o["o_orderstatus"] == "F")
    lines = table("lineitem")
    late = lines.filter(lambda line: line["l_receiptdate"] > line["l_commitdate"])

    def suppliers_by_order(some):
        return (
            some.map(lambda line: (line["l_orderkey"], line["l_suppkey"])).distinct().pluck(0).frequencies()
        )

    shared = suppliers_by_order(lines).filter(lambda kv: kv[1] > 1)
    one_late = suppliers_by_order(late).filter(lambda kv: kv[1] == 1)
    suspects = (
        late.join(suppliers, "l_suppkey", "s_suppkey")
        .starmap(lambda supplier, line: (line["l_orderkey"], supplier["s_name"]))
        .join(finished, itemgetter(0), itemgetter("o_orderkey"))
        .pluck(1)
    )
    waits = mr.join(mr.join(suspects, one_late), shared).map(lambda kv: kv[1][0][0]).frequencies()
    return list(mr.sort(waits, key=lambda kv: (-kv[1], kv[0])).take(100, warn=False))


def q22(table):
    """Global sales opportunity."""
    codes = ("13", "31", "23", "29", "30", "18", "17")
    customers = table("customer").filter(lambda c: c["c_phone"][:2] in codes)
    balances = customers.pluck("c_acctbal").filter(lambda balance: balance > 0)
    total, count = mr.compute((balances.sum(), balances.count())).value
    average = total / count
    rich = customers.filter(lambda c: c["c_acctbal"] > average).map(lambda c: (c["c_custkey"], c))
    buyers = table("orders").pluck("o_custkey").distinct().map(lambda key: (key, True))
    totals = (
        mr.join(rich, buyers, "left")
        .filter(lambda kv: kv[1][1] is None)
        .map(lambda kv: kv[1][0])
        .foldby(
            lambda c: c["c_phone"].split("-")[0],
            lambda acc, c: [acc[0] + 1, acc[1] + c["c_acctbal"]],
            [0, 0],
            lambda a, b: [x + y for x, y in zip(a, b, strict=True)],
        )
    )
    return sorted((code, count, balance) for code, (count, balance) in totals.compute())


QUERIES = {number: globals()[f"q{number}"] for number in range(1, 23)}
