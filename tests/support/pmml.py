"""Small PMML documents, random trees of every shape, and a scorer that follows the standard word for word."""

import operator
from itertools import count, product
from xml.etree.ElementTree import fromstring

import pandas as pd

FIELDS = (
    '<DataField name="x" optype="continuous" dataType="double"/>'
    '<DataField name="y" optype="continuous" dataType="double"/>'
    '<DataField name="c" optype="categorical" dataType="string">'
    '<Value value="a"/><Value value="b b"/><Value value="d"/></DataField>'
    '<DataField name="target" optype="continuous" dataType="double"/>'
)
SCHEMA = (
    '<MiningSchema><MiningField name="target" usageType="target"/>'
    '<MiningField name="x"/><MiningField name="y"/><MiningField name="c"/></MiningSchema>'
)
NUMBERS = [0.5, 1.0, 1.5, 2.0, 3.0, 3.5, None]
ROWS = [dict(zip("xyc", row, strict=True)) for row in product(NUMBERS, NUMBERS, ["a", "b b", "d", None])]
OPERATORS = {
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
    "equal": operator.eq,
    "notEqual": operator.ne,
}
OPPOSITES = [
    ("lessThan", "greaterOrEqual"),
    ("lessOrEqual", "greaterThan"),
    ("equal", "notEqual"),
    ("isMissing", "isNotMissing"),
]


def frame(rows):
    return pd.DataFrame(rows, columns=["x", "y", "c"]).astype({"x": float, "y": float, "c": object})


def document(model):
    return (
        '<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/>'
        f"<DataDictionary>{FIELDS}</DataDictionary>{model}</PMML>"
    ).encode()


def simple(field, name, value=None):
    constant = "" if value is None or name.endswith("Missing") else f' value="{value}"'
    return f'<SimplePredicate field="{field}" operator="{name}"{constant}/>'


def compound(name, tests):
    return f'<CompoundPredicate booleanOperator="{name}">{"".join(tests)}</CompoundPredicate>'


def tree(root, settings="", heads=""):
    return f'<TreeModel functionName="regression" {settings}>{SCHEMA}{heads}{root}</TreeModel>'


def stump(test, low=0, high=1, heads=""):
    root = f'<Node><True/><Node score="{low}">{test}</Node><Node score="{high}"><True/></Node></Node>'
    return tree(root, heads=heads)


def ensemble(method, models, heads=""):
    segments = "".join(f"<Segment><True/>{model}</Segment>" for model in models)
    body = f'<Segmentation multipleModelMethod="{method}">{segments}</Segmentation>'
    return f'<MiningModel functionName="regression">{SCHEMA}{heads}{body}</MiningModel>'


def random_test(random, fields, depth=2):
    """A predicate, and its opposite."""
    if depth and random.random() < 0.3:
        name, dual = random.choice([("and", "or"), ("or", "and"), ("surrogate",) * 2, ("xor",) * 2])
        tests = [random_test(random, fields, depth - 1) for _ in range(random.randint(2, 3))]
        tests += [("<True/>", "<False/>")] if random.random() < 0.15 else []
        return compound(name, [one for one, _ in tests]), compound(dual, [one for _, one in tests])
    if (field := random.choice(fields)) == "c":
        labels = " ".join(random.sample(["a", '"b b"', "d"], random.randint(1, 2)))
        array = f'<Array type="string">{labels}</Array></SimpleSetPredicate>'
        names = random.sample(["isIn", "isNotIn"], 2)
        return [f'<SimpleSetPredicate field="c" booleanOperator="{name}">{array}' for name in names]
    value = random.randint(1, 3)
    return [simple(field, name, value) for name in random.sample(random.choice(OPPOSITES), 2)]


def random_tree(random):
    numbers = count()

    def node(test, depth):
        own, children, default = next(numbers), [], ""
        if depth and (depth == 2 or random.random() < 0.6):
            fields = random.choice(["x", "c", "xyc"])
            tests = [random_test(random, fields)[0] for _ in range(random.randint(1, 3))]
            tests = random.choice([tests, [*tests, "<True/>"], random_test(random, fields)])
            children = [node(one, depth - 1) for one in tests]
            default = f' defaultChild="{random.choice(children)[0]}"'
        inside = "".join(text for _, text in children)
        return own, f'<Node id="{own}" score="{own}"{default}>{test}{inside}</Node>'

    missing = random.choice(["none", "defaultChild", "lastPrediction", "nullPrediction"])
    otherwise = random.choice(["returnLastPrediction", "returnLastPrediction", "returnNullPrediction"])
    return tree(node("<True/>", 2)[1], f'missingValueStrategy="{missing}" noTrueChildStrategy="{otherwise}"')


def outcome(test, row):
    """True, False, or None for unknown."""
    if test.tag in ("True", "False"):
        return test.tag == "True"
    if test.tag == "CompoundPredicate":
        parts, name = [outcome(one, row) for one in test], test.get("booleanOperator")
        known = [one for one in parts if one is not None]
        if name == "surrogate":
            return known[0] if known else None
        if (name == "and" and False in known) or (name == "or" and True in known):
            return name == "or"
        return None if None in parts else sum(known) % 2 == 1 if name == "xor" else name == "and"
    value, name = row[test.get("field")], test.get("operator") or test.get("booleanOperator")
    if name.endswith("Missing"):
        return (value is None) == (name == "isMissing")
    if value is None:
        return None
    if name in OPERATORS:
        return OPERATORS[name](value, float(test.get("value")))
    return (value in test[0].text) == (name == "isIn")


def answers(text):
    """A tree's score for each of `ROWS`, or None where it has none."""
    model = fromstring(text)
    strategy = model.get("missingValueStrategy")

    def score(node, row):
        children = node.findall("Node")
        for child in children:
            if holds := outcome(child[0], row):
                return score(child, row)
            if holds is None and strategy == "defaultChild":
                return score(node.find(f"Node[@id='{node.get('defaultChild')}']"), row)
            if holds is None and strategy != "none":
                return float(node.get("score")) if strategy == "lastPrediction" else None
        has_answer = not children or model.get("noTrueChildStrategy") == "returnLastPrediction"
        return float(node.get("score")) if has_answer else None

    return [score(model.find("Node"), row) for row in ROWS]
