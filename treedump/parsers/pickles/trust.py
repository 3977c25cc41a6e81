"""Tell which names in a pickle are foreign: what `pickle.load` would reach beyond a model's ordinary parts.

A package's name proves little, since NumPy, pandas and scikit-learn all have functions that read files or
run code. So whatever the file calls must be on an exact list. A class of a known package may be named
without being called: pickle then only fills in an empty instance. It must not get called by a detour
either, as the argument of a function that calls it, or as an attribute that pickle takes for a method.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeGuard

from treedump.errors import TreedumpError
from treedump.parsers.record import Record
from treedump.text import quoted

_MAX_REPORTED = 200
_OLD_SPELLINGS = (
    (r"^__builtin__\.", "builtins."),
    (r"^copy_reg\.", "copyreg."),
    (r"^numpy\._core\.", "numpy.core."),
    (r"^numpy\.core\._multiarray_umath\.(?=_reconstruct$|scalar$)", "numpy.core.multiarray."),
    (r"^dill\.dill\.", "dill._dill."),
    (r"^sklearn\.externals\.joblib\.", "joblib."),
)

_CALLED = r"""
    builtins\.(set|frozenset|slice|x?range|bytes|bytearray|complex|object|list|tuple|dict)
  | builtins\.(str|unicode|int|long|float|bool)
  | copyreg\.(_reconstructor|__newobj__) | _codecs\.encode | functools\.partial | types\.SimpleNamespace
  | collections\.(OrderedDict|defaultdict|deque|Counter) | decimal\.Decimal | fractions\.Fraction
  | datetime\.(date|time|datetime|timedelta|timezone) | pathlib\.(_local\.)?(Pure)?(Posix|Windows)?Path
  | numpy\.(dtype|core\.multiarray\.(_reconstruct|scalar)|core\.numeric\._frombuffer|ma\.core\._mareconstruct)
  | numpy\.random\.(_pickle\.)?__(RandomState|randomstate|generator|bit_generator)_ctor
  | numpy\.random\.bit_generator\.(SeedSequence|__pyx_unpickle_SeedSequence)
  | pandas\.(core\.)?indexes\.\w+\._new_(Datetime|Period|Interval)?Index
  | pandas\._libs\.(internals\._unpickle_block|arrays\.__pyx_unpickle_NDArrayBacked|interval\.Interval)
  | pandas\._libs\.tslibs\.\w+\.(_unpickle_timestamp|_timedelta_unpickle|_?_nat_unpickle|Timestamp)
  | pandas\._libs\.tslibs\.offsets\.[A-Z]\w+
  | pandas\.core\.internals\.(managers\.BlockManager|blocks\.new_block)
  | pandas\.(core\.arrays\.string_\.)?StringDtype | pandas\.(Period|Interval) | re\._compile
  | pyarrow\.lib\.(_restore_array|type_for_alias|py_buffer|chunked_array)
  | sklearn\.tree\._tree\.Tree
  | sklearn\.tree\._criterion\.(Gini|Entropy|MSE|MAE|FriedmanMSE|Poisson)
  | (sklearn\._loss\.)?_loss\.(__pyx_unpickle_)?Cy\w+
  | sklearn\.(neighbors|metrics)\._?(kd_tree|ball_tree|dist_metrics)\.newObj
  | sklearn\.linear_model\._?sgd_fast\.[A-Z]\w+
  | catboost\.core\.(EFstrType|EShapCalcType) | zoneinfo\.ZoneInfo | pytz\.(_UTC|_p)
"""
_NAMED = r"""
    (sklearn|xgboost|lightgbm|catboost|_catboost|imblearn|pandas|scipy\.sparse|scipy\.stats|numpy\.random)
        (?!.*\.(tests?|testing|_testing|externals|io|computation)\.) (\.\w+)* \._?[A-Z]\w*
  | (category_encoders|feature_engine) (\.\w+)* \._?[A-Z]\w*
  | dill\._dill\._(create_array|load_type|create_namedtuple|import_module|get_attr)
  | joblib\.(numpy_pickle\.NumpyArrayWrapper|memory\.Memory) | argparse\.Namespace | uuid\.UUID
  | numpy\.(ndarray|matrix|recarray|record|ma\.(core\.)?MaskedArray)
  | numpy\.((u?int|float|complex)\d*|u?longlong|intc|bool_?|str_|object_|(datetime|timedelta)64)
  | numpy\.(core\.(_multiarray_umath|umath)\.)?
        (log|log1p|log2|log10|exp|expm1|sqrt|square|cbrt|reciprocal|absolute|negative|sign|floor|ceil
         |sin|cos|tanh|arcsinh|clip|(as)?array)
  | numpy\.core\._ufunc_reconstruct
  | numpy\.(number|integer|floating|vectorize) | scipy\._lib\.array_api_compat\.numpy\._aliases\.asarray
  | scipy\.interpolate\._bsplines\._?BSpline | xgboost\.(collective\.communicator|rabit\.tracker)_print
  | numpy\.(mean|median|sum|a?min|a?max|std|ravel|nan_to_num) | scipy\.special\.(_ufuncs\.)?(expit|logit)
  | scipy\.(stats\._(continuous|discrete)_distns\.\w+_gen|stats\._distn_infrastructure\.rv_\w*frozen)
  | scipy\.sparse\._?(csr|csc|coo)\.(csr|csc|coo)_(matrix|array)
  | sklearn\.metrics\.(\w+\.)*(\w+_(score|error|loss|deviance|ratio)|matthews_corrcoef|_passthrough_scorer)
  | sklearn\.feature_selection\.(\w+\.)?(f_classif|[fr]_regression|chi2|mutual_info_(classif|regression))
  | sklearn\.(utils\.validation\.check_array|preprocessing\._function_transformer\._identity)
  | sklearn\.compose\._column_transformer\.(make_column_selector|_feature_names_out_with_str_format)
"""
_GENERATORS = re.compile(r"numpy\.random\.(\w+\.)?(MT19937|PCG64(DXSM)?|Philox|SFC64|__bit_generator_ctor)")
# Pickle looks these up on the instance, so a state that sets one chooses what the next opcode calls.
_HOOKS = frozenset({"__setstate__", "__class__", "__dict__", "append", "extend", "add"})
_METHODS = re.compile(r"predict(_\w+)?|decision_function|(inverse_)?transform|score(_samples)?")
_MAY_BE_CALLED = re.compile(_CALLED, re.VERBOSE)
_MAY_BE_NAMED = re.compile(rf"{_CALLED} | {_NAMED} | builtins\.getattr", re.VERBOSE)


def canonical(module: str, name: str) -> str:
    """Return the dotted name as today's Python, NumPy, dill and joblib spell it."""
    dotted = f"{module}.{name}"
    for old, new in _OLD_SPELLINGS:
        dotted = re.sub(old, new, dotted)
    return dotted


class ForeignNames:
    """Collects the foreign names of one file."""

    def __init__(self) -> None:
        self._foreign: dict[str, None] = {}
        self._judged: set[tuple[str, str]] = set()

    def add(self, what: str) -> None:
        """Record one foreign name, or a phrase for a suspicious act."""
        if len(self._foreign) < _MAX_REPORTED:
            self._foreign[what] = None

    def named(self, module: str, name: str) -> None:
        """Check a class or function that the file imports."""
        # A dot in the name walks through attributes, to whatever the module has imported.
        if "." in name or not _MAY_BE_NAMED.fullmatch(canonical(module, name)):
            self.add(f"{module}.{name}")

    def called(self, module: str, name: str, args: tuple[object, ...]) -> None:
        """Check a class or function that the file calls."""
        if name.endswith("_ctor"):  # NumPy's makers of random generators call their arguments.
            for given in args:
                if _is_callable(given) and not _GENERATORS.fullmatch(f"{given.module}.{given.name}"):
                    self.add(f"{given.module}.{given.name}")
        if (module, name) in self._judged or (name == "getattr" and _is_method(args)):
            return
        if name != "getattr":
            self._judged.add((module, name))
        if not _MAY_BE_CALLED.fullmatch(canonical(module, name)):
            self.add(f"{module}.{name}")

    def built(self, target: object, state: Any) -> None:
        """Check that an object's state does not replace a method that pickle itself would call."""
        for attributes in state if type(state) is tuple and len(state) == 2 else (state,):
            if type(attributes) is dict and not attributes.keys().isdisjoint(_HOOKS):
                for hook in sorted(attributes.keys() & _HOOKS):
                    if hook.startswith("__") or isinstance(attributes[hook], Record):
                        self.add(f"a replaced {hook} of {getattr(target, 'name', type(target).__name__)}")

    def foreign(self) -> tuple[str, ...]:
        """Return all that was recorded, in the order in which it was met."""
        return tuple(self._foreign)


@contextmanager
def reporting(foreign: Callable[[], Sequence[str]]) -> Iterator[None]:
    """Add the foreign names to any error in the block.

    Pickle makes its calls as it reads, so a file that treedump refuses may still be dangerous to unpickle.
    """
    try:
        yield
    except TreedumpError as error:
        if names := foreign():
            error.args = (
                f"{error} Unpickling it would import or call {quoted(name[:100] for name in names)}.",
            )
        raise


def _is_method(args: tuple[object, ...]) -> bool:
    """Pickle stores a bound method as a `getattr` on its instance. Calling the result is still foreign."""
    match args:
        case (Record(state=state, module=module), str(name)) if state is not None:
            # SciPy's distributions keep many of their own methods, which only compute.
            is_distribution = module.startswith("scipy.stats.") and not name.startswith("__")
            return is_distribution or _METHODS.fullmatch(name) is not None
    return False


def _is_callable(value: object) -> TypeGuard[Record]:
    """A class, a function, a partial or a method."""
    return isinstance(value, Record) and (value.state is None or value.name in ("partial", "getattr"))
