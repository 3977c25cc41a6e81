"""Functions that a file defines, written out in the expressions that call them."""

from collections.abc import Mapping
from itertools import count
from xml.etree.ElementTree import Element

from treedump.parsers.pmml.document import deeper, parts
from treedump.schema.limits import check_limit

_MAX_ELEMENTS = 10_000


def written_out(expression: Element, functions: Mapping[str, Element]) -> Element:
    """The expression with each call replaced by its function's body. A call that casts stays as it is."""
    made = count(1)

    def expanded(element: Element, arguments: Mapping[str, Element], depth: int) -> Element:
        check_limit("elements in an expression", next(made), _MAX_ELEMENTS)
        if element.tag == "FieldRef" and len(element.attrib) == 1 and element.get("field") in arguments:
            return expanded(arguments[element.attrib["field"]], {}, depth)
        if element.tag != "Apply":
            return Element("use of a parameter") if _reads(element, arguments) else element
        depth, call = deeper(depth, "expressions"), Element("Apply", element.attrib)
        call.extend([expanded(one, arguments, depth) for one in parts(element)])
        function = functions.get(element.get("function", ""))
        if function is None or len(element.attrib) > 1 or function.get("dataType") != "double":
            return call
        *parameters, body = parts(function) or [call]
        if len(parameters) != len(call) or any("dataType" in one.attrib for one in parameters):
            return call
        given = {one.get("name", ""): argument for one, argument in zip(parameters, call, strict=True)}
        return _as_double(expanded(body, given, depth))

    return expanded(expression, {}, 0) if functions else expression


def _reads(element: Element, names: Mapping[str, Element]) -> bool:
    return bool(names) and any(one.get("field") in names for one in element.iter())


def _as_double(expression: Element) -> Element:
    """Return the expression times the double 1, which is how PMML can spell a cast."""
    product, one = Element("Apply", function="*"), Element("Constant", dataType="double")
    one.text = "1"
    product.extend([expression, one])
    return product
