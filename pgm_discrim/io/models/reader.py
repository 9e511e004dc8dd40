"""Checking the fields of a saved file, and building the function, model or estimator that they describe.

Each Struct lists the fields of one object in docs/model-format.md, and msgspec checks their types. Its
``__post_init__`` then checks that the fields agree, and leaves the object in ``built``. msgspec adds the place in the
file to any ``ValueError`` or ``TypeError`` raised on the way.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, ValidationError, convert, structs

from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.core.function import function_over
from pgm_discrim.core.table import Table
from pgm_discrim.errors import FileError, InputError, TooLargeError
from pgm_discrim.inference import Distribution, LatentDistribution
from pgm_discrim.io.models.json_values import decode
from pgm_discrim.io.models.numbers import SavedNumber
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.model.adapters.pgmpy.network_graphs import is_dag
from pgm_discrim.model.classifier import as_model
from pgm_discrim.rows.domain import Domain, StateSpace, checked_states, class_array
from pgm_discrim.rows.reading import Reading
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Floats

# Integers are left as they are: msgspec 0.19 mishandles one that is too large for a float.
_Numbers = list[int | float | Literal["inf", "-inf"]]
# What msgspec writes between a fault and its place, as in "Expected `int` - at `$.g[0].scope`".
_AT = " - at `$"


class _Value:
    """A name or an option, of any type that ``json_values.encode`` writes."""

    def __init__(self, node: Any) -> None:
        self.value = decode(node)


class _Name(_Value):
    """A value that can name a variable, a state or a class, because it can be hashed."""

    def __init__(self, node: Any) -> None:
        super().__init__(node)
        hash(self.value)


class _Mapping(_Value):
    """A value that is a dict."""

    def __init__(self, node: Any) -> None:
        super().__init__(node)
        if not isinstance(self.value, dict):
            raise InputError(f"Expected a dict, got {type(self.value).__name__}")


class _Marks(_Mapping):
    """A network file's marks: for each kind, a dict by node or a list of nodes."""

    def __init__(self, node: Any) -> None:
        super().__init__(node)
        convert(self.value, _MarkKinds)


class _MarkKinds(Struct):
    """The type of each kind of mark. It serves only to check them."""

    labels: dict[Any, str] = {}
    faults: dict[Any, list[Any]] = {}
    untestable: list[Any] = []
    unranked: list[Any] = []
    mandatory: list[Any] = []
    defaults: dict[Any, Any] = {}
    costs: dict[Any, float] = {}


class _SavedVariable(Struct):
    name: _Name
    states: list[_Name]

    def state_names(self) -> list[Any]:
        return [state.value for state in self.states]


class _PackedNumbers(Struct):
    dtype: Literal["<f4", "<f8"]
    base64: bytes


class _SavedTable(Struct):
    scope: list[Annotated[int, Meta(ge=0)]]
    origin: str
    values: _Numbers | _PackedNumbers

    def __post_init__(self) -> None:
        if isinstance(self.values, _PackedNumbers) and len(self.values.base64) % np.dtype(self.values.dtype).itemsize:
            raise InputError("the bytes end in the middle of a number")

    def array(self) -> Floats:
        """The values as a flat array of doubles."""
        with np.errstate(invalid="ignore"):
            if isinstance(self.values, list):
                return np.array(self.values, np.float64)
            return np.array(np.frombuffer(self.values.base64, self.values.dtype), np.float64)


def _checked_tables(entries: list[_SavedTable], key: str, space: StateSpace, depth: int) -> list[Table]:
    """The tables listed under ``key``, checked against the variables. Each has ``depth`` values per cell."""
    tables = []
    for t, entry in enumerate(entries):
        scope = tuple(entry.scope)
        place = f"{_AT}.{key}[{t}]`"
        if len(set(scope)) < len(scope) or any(i >= len(space) for i in scope):
            raise InputError(f"a scope lists different positions below {len(space)}{place}")
        space.require_table(scope, depth, "Check the file")

        values = entry.array()
        n_expected = space.cells(scope) * depth
        if values.size != n_expected or not values.max() < np.inf:  # The negation also catches NaN.
            raise InputError(f"expected {n_expected:,} values, each finite or -inf; found {values.size:,}{place}")
        tables.append(Table(scope, values.reshape(*space.shape(scope), depth), entry.origin))
    return tables


class _SavedReading(Struct):
    missing_values: list[_Name] = []
    counts: list[_Name] = []
    medians: list[tuple[_Name, list[int | float]]] = []
    columns: list[_Name] = []
    upcast: bool = False
    unnamed: bool = False
    informative: list[_Name] = []
    ranges: list[tuple[_Name, tuple[int | float, int | float, int | float]]] = []
    units: list[tuple[_Name, str]] = []
    left_out: list[_Name] = []
    latent: list[_Name] = []
    deterministic: list[tuple[_Name, list[_Name]]] = []
    marks: _Marks | None = None
    named_positive: bool = False
    is_margin: bool = False
    numbers: list[SavedNumber] = []

    def build(self) -> Reading:
        return Reading(
            missing_values=_values(self.missing_values),
            counts=_values(self.counts),
            medians={name.value: tuple(map(float, medians)) for name, medians in self.medians},
            columns=_values(self.columns),
            upcast=self.upcast,
            unnamed=self.unnamed,
            informative=_values(self.informative),
            ranges={name.value: tuple(map(float, ends)) for name, ends in self.ranges},
            units={name.value: unit for name, unit in self.units},
            left_out=_values(self.left_out),
            latent=_values(self.latent),
            deterministic=tuple((node.value, _values(parents)) for node, parents in self.deterministic),
            marks={} if self.marks is None else self.marks.value,
            named_positive=self.named_positive,
            is_margin=self.is_margin,
            numbers=dict(entry.build() for entry in self.numbers),
        )


def _values(names: list[_Name]) -> tuple[Any, ...]:
    return tuple(name.value for name in names)


class _SavedFunction(Struct, dict=True):
    target: _Name
    classes: list[_Name]
    variables: list[_SavedVariable]
    tolerance: int | float
    tables: list[_SavedTable]
    reading: _SavedReading | None = None

    def __post_init__(self) -> None:
        states = {variable.name.value: variable.state_names() for variable in self.variables}
        self.predictors = StateSpace.of(states, self.reading.build() if self.reading else None)
        reading = self.predictors.reading
        for name, medians in reading.medians.items():
            n_missing_states = int(name in reading.informative)  # The state for a missing value has no median.
            if name in states and len(medians) != len(states[name]) - n_missing_states:
                raise InputError(f"expected one median per state{_AT}.reading`")
        for name, term in reading.numbers.items():
            if name in states and len(term.bin_logs) != len(states[name]) - int(name in reading.informative):
                raise InputError(f"expected a value of the curve or density of {name!r} per bin{_AT}.reading`")
        if len(self.predictors) < len(self.variables):
            raise InputError(f"two variables have one name{_AT}.variables`")

        classes = checked_states("classes", [label.value for label in self.classes])
        tables = _checked_tables(self.tables, "tables", self.predictors, len(classes))
        tolerance = require_number("tolerance", self.tolerance)
        domain = Domain.join(self.predictors, self.target.value, classes)
        self.built = function_over(domain, tables, tolerance)


class _SavedReport(Struct, dict=True):
    converged: bool
    n_iter: Annotated[int, Meta(ge=1)]
    log_likelihood: _Numbers
    marginal_errors: _Numbers
    n_rows: int
    n_incomplete: int
    n_labelled: int
    method: str
    n_impossible: int = 0

    def __post_init__(self) -> None:
        log_likelihood = tuple(map(float, self.log_likelihood))
        marginal_errors = tuple(map(float, self.marginal_errors))
        if not len(log_likelihood) == len(marginal_errors) == self.n_iter:
            raise InputError("expected one value per iteration")

        fields = structs.asdict(self)
        fields["log_likelihood"] = log_likelihood
        fields["marginal_errors"] = marginal_errors
        fields["marginal_error"] = marginal_errors[-1]
        self.built = FitReport(**fields)


class _SavedModel(Struct, dict=True):
    function: _SavedFunction
    centered: bool
    g: list[_SavedTable]
    report: _SavedReport | None
    hidden: _SavedVariable | None = None
    n_latent: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        f = self.function.built.coded
        space = self.function.predictors
        hidden = None
        if self.hidden is not None:
            hidden = StateSpace.of({self.hidden.name.value: self.hidden.state_names()})
            if f.domain.has(hidden.variables[0]):
                raise InputError(f"two variables have one name{_AT}.hidden`")
            space = StateSpace(space.variables + hidden.variables, space.states + hidden.states)

        g = _checked_tables(self.g, "g", space, 1)
        report = self.report.built if self.report else None
        distribution = Distribution(f, g, self.centered, hidden)
        if self.n_latent:
            if hidden is not None or self.n_latent > len(space):
                raise InputError(f"expected at most {len(space)} latent variables, and no mixture{_AT}.n_latent`")
            distribution = LatentDistribution(distribution, self.n_latent)
        self.built = as_model(distribution, report)


class _SavedEstimator(Struct, dict=True):
    options: dict[str, _Value]
    columns: list[_Name]
    dropped: _Mapping
    selection: _Mapping
    averaged: bool
    models: list[_SavedModel]
    boosted: bool = False

    def __post_init__(self) -> None:
        models = [model.built for model in self.models]
        columns = [name.value for name in self.columns]
        if len({model.coded.domain for model in models}) != 1 or (len(models) > 1 and not self.averaged):
            raise InputError("expected one model, or an average of models with the same variables")
        if self.averaged and any(model.hidden for model in models):
            raise InputError("the members of an average have no hidden variable")
        if len(set(columns)) < len(columns) or not set(models[0].discrimination.variables) <= set(columns):
            raise InputError("the columns must differ, and include every predictor")

        self.parameters = {key: option.value for key, option in self.options.items()}
        classes = class_array(models[0].classes)
        state = FittedState(models, classes, columns, self.dropped.value, self.selection.value, self.averaged)
        if not state.domain.reading and not self.boosted:
            state = state.knowing_gaps(self.parameters.get("missing_values"))
        self.coded = state

    def estimator(self, name: str) -> Any:
        """The estimator itself, which loads scikit-learn."""
        from pgm_discrim.learning.estimators.base_classifier import restore_fit
        from pgm_discrim.learning.estimators.boosted_classifier import BoostedDiscriminationClassifier
        from pgm_discrim.learning.estimators.classifier import FixedDiscriminationClassifier

        estimator_class = BoostedDiscriminationClassifier if self.boosted else FixedDiscriminationClassifier
        try:
            estimator = estimator_class(**self.parameters)
        except TypeError as error:
            raise FileError(f"{name} is damaged at estimator.options: {error}. Save it again.") from error
        structure = self.parameters.get("structure")
        if structure is not None and is_dag(structure):  # The file has its arcs, and the model knows its latent nodes.
            structure.latents = set(self.coded.models[0].hidden)
        restore_fit(estimator, self.coded)
        return estimator


class _SavedFile(Struct, tag_field="kind"):
    """The top of a file. ``kind`` picks the subclass, and is also the key that holds the object."""

    format_version: Annotated[int, Meta(ge=1)]


class _FunctionFile(_SavedFile, tag="function"):
    function: _SavedFunction


class _ModelFile(_SavedFile, tag="model"):
    model: _SavedModel


class _EstimatorFile(_SavedFile, tag="estimator"):
    estimator: _SavedEstimator


def restored(root: dict[str, Any], name: str, scorer_only: bool) -> Any:
    """The object that a file's parsed JSON describes, or with ``scorer_only`` just its ``coded`` side.

    Damage raises ``FileError`` with ``name`` and the place.
    """
    try:
        file = convert(root, _FunctionFile | _ModelFile | _EstimatorFile, dec_hook=lambda kind, node: kind(node))
    # msgspec gives no place for a number that overflows, or for a lone surrogate where no text belongs.
    except (ValidationError, TooLargeError, UnicodeError, ArithmeticError) as error:
        for cause in (error, error.__cause__):
            if isinstance(cause, TooLargeError):
                raise TooLargeError(f"{name}: {cause}") from error
        raise _damage_error(str(error), name) from error

    saved = getattr(file, root["kind"])
    if isinstance(saved, _SavedEstimator):
        return saved.coded if scorer_only else saved.estimator(name)
    return saved.built.coded if scorer_only else saved.built


def _damage_error(message: str, name: str) -> FileError:
    """The error for one of msgspec's messages, with the places that it lists joined into one path."""
    fault, *places = message.split(_AT)  # The innermost place comes first.
    path = "".join(place.rstrip("`") for place in reversed(places)).lstrip(".")
    where = f" at {path}" if path else ""
    return FileError(f"{name} is damaged{where}: {fault.rstrip('.')}. Save it again.")
