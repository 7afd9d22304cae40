//! A scalar function as a table of plain functions.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, StringArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExpressionPlacement, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

use super::INTERNAL;
use super::operator_of;
use crate::error::refuse;
use crate::interrupt::check_planning;
use crate::value::types::{Kind, instant_in, type_name, zone_of};

#[derive(Debug)]
pub(crate) struct Scalar {
    pub name: &'static str,
    /// A call, to show in an error.
    pub(super) usage: &'static str,
    /// The types to cast the arguments to, unless they do not suit.
    pub(super) coerce: fn(&[DataType]) -> Option<Vec<DataType>>,
    /// Given the types after those casts.
    pub(super) returns: fn(&[DataType]) -> DataType,
    pub(super) run: fn(ScalarFunctionArgs) -> Result<ArrayRef>,
}

/// The links of a chain of operators that are named afresh each time.
const LONG_CHAIN: usize = 16;

/// The other names of functions.
const ALIASES: &[(&str, &[&str])] = &[
    ("ceil", &["ceiling"]),
    ("coalesce", &["nvl", "ifnull"]),
    ("date_part", &["datepart"]),
    ("date_trunc", &["datetrunc"]),
    ("jsonb_array_length", &["json_array_length"]),
    ("jsonb_typeof", &["json_typeof"]),
    ("power", &["pow"]),
    ("to_char", &["date_format"]),
];

impl Scalar {
    pub fn udf(&'static self) -> ScalarUDF {
        self.udf_in("UTC")
    }

    /// The function for a session in `zone`. An instant that it makes of anything but another instant is shown there.
    pub(super) fn udf_in(&'static self, zone: &str) -> ScalarUDF {
        ScalarUDF::new_from_impl(self.function_in(zone))
    }

    fn function_in(&'static self, zone: &str) -> Function {
        let aliases = ALIASES.iter().filter(|(name, _)| *name == self.name).flat_map(|(_, aliases)| *aliases);
        Function {
            scalar: self,
            signature: Signature::user_defined(Volatility::Immutable),
            aliases: aliases.map(ToString::to_string).collect(),
            instant: instant_in(zone),
            call_name: CallName(None),
        }
    }

    pub fn call(&'static self, arguments: Vec<Expr>) -> Expr {
        self.udf().call(arguments)
    }

    /// A call of an operator's function. DataFusion names every link of a chain whenever it asks for a type, which it
    /// does for every link. So in a long chain each is named once, here.
    pub fn link(&'static self, left: Expr, right: Expr) -> Expr {
        let mut function = self.function_in("UTC");
        if let Some(operator) = operator_of(self.name)
            && links_of(&left).nth(LONG_CHAIN).is_some()
        {
            function.call_name = CallName(Some(Link { left: &left, operator, right: &right }.name()));
        }
        ScalarUDF::new_from_impl(function).call(vec![left, right])
    }

    /// The arguments of an expression that is a call of this function.
    pub fn arguments_of<'a>(&self, expr: &'a Expr) -> Option<&'a [Expr]> {
        match expr {
            Expr::ScalarFunction(call) if call.name() == self.name => Some(&call.args),
            _ => None,
        }
    }
}

/// Whether a function is one of these.
pub(crate) fn is_own(function: &ScalarUDF) -> bool {
    function.inner().is::<Function>()
}

/// A call of a function, if it is one of these.
pub(crate) fn usage_of(function: &ScalarUDF) -> Option<&'static str> {
    Some(function.inner().downcast_ref::<Function>()?.scalar.usage)
}

/// Argument `at`, with a value for each row.
pub(super) fn argument(call: &ScalarFunctionArgs, at: usize) -> Result<ArrayRef> {
    call.args[at].to_array(call.number_rows)
}

/// The same, for an argument that has been coerced to `T`.
pub(super) fn values<T: ArrowPrimitiveType>(call: &ScalarFunctionArgs, at: usize) -> Result<PrimitiveArray<T>> {
    Ok(argument(call, at)?.as_primitive::<T>().clone())
}

pub(super) fn texts(call: &ScalarFunctionArgs, at: usize) -> Result<StringArray> {
    Ok(argument(call, at)?.as_string::<i32>().clone())
}

/// The rows in which any argument is NULL.
pub(super) fn null_rows(call: &ScalarFunctionArgs) -> Option<NullBuffer> {
    let nulls = call.args.iter().map(|argument| match argument {
        ColumnarValue::Array(array) => array.logical_nulls(),
        ColumnarValue::Scalar(value) => value.is_null().then(|| NullBuffer::new_null(call.number_rows)),
    });
    nulls.fold(None, |all, next| NullBuffer::union(all.as_ref(), next.as_ref()))
}

/// The result of a call: `compute` of each row in which no argument is NULL.
#[inline]
pub(super) fn each_value<T: ArrowPrimitiveType>(
    call: &ScalarFunctionArgs,
    mut compute: impl FnMut(usize) -> Result<T::Native>,
) -> Result<ArrayRef> {
    let nulls = null_rows(call);
    let mut results = vec![T::Native::default(); call.number_rows];
    let mut fill = |row: usize| compute(row).map(|result| results[row] = result);
    match &nulls {
        Some(nulls) => nulls.valid_indices().try_for_each(&mut fill)?,
        None => (0..call.number_rows).try_for_each(&mut fill)?,
    }
    Ok(Arc::new(PrimitiveArray::<T>::new(results.into(), nulls).with_data_type(call.return_type().clone())))
}

/// The same, for results that may be NULL and that any kind of array collects.
pub(super) fn each_row<A: FromIterator<Option<T>>, T>(
    call: &ScalarFunctionArgs,
    mut compute: impl FnMut(usize) -> Result<Option<T>>,
) -> Result<A> {
    let nulls = null_rows(call);
    let is_null = |row: usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    let results = (0..call.number_rows).map(|row| if is_null(row) { Ok(None) } else { compute(row) });
    // Some arrays are built only from an iterator of known length.
    Ok(results.collect::<Result<Vec<_>>>()?.into_iter().collect())
}

pub(super) fn each_text<T: AsRef<str>>(
    call: &ScalarFunctionArgs,
    compute: impl FnMut(usize) -> Result<Option<T>>,
) -> Result<ArrayRef> {
    Ok(Arc::new(each_row::<StringArray, T>(call, compute)?))
}

/// Has one of DataFusion's functions answer a call, with other arguments.
pub(super) fn delegate(function: &ScalarUDF, call: ScalarFunctionArgs, args: Vec<ColumnarValue>) -> Result<ArrayRef> {
    let rows = call.number_rows;
    let arg_fields = args.iter().map(|argument| Field::new("", argument.data_type(), true).into()).collect();
    function.invoke_with_args(ScalarFunctionArgs { args, arg_fields, ..call })?.into_array(rows)
}

/// The first of `wanted`, if at least `least` arguments are given and each converts to its type without being asked.
pub(super) fn takes(given: &[DataType], least: usize, wanted: &[DataType]) -> Option<Vec<DataType>> {
    let wanted = wanted.get(..given.len()).filter(|_| given.len() >= least)?;
    let converts = |(given, wanted): (&DataType, &DataType)| match (Kind::of(given), Kind::of(wanted)) {
        (Kind::Null, _) | (Kind::Integer | Kind::Decimal, Kind::Float) => true,
        (Kind::Decimal, Kind::Integer) => matches!(given, DataType::Decimal128(_, 0)),
        (Kind::Text, Kind::Bytes | Kind::Interval | Kind::Timestamp) | (Kind::Date, Kind::Timestamp) => true,
        (given, wanted) => given == wanted,
    };
    given.iter().zip(wanted).all(converts).then(|| wanted.to_vec())
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    scalar: &'static Scalar,
    signature: Signature,
    aliases: Vec<String>,
    /// The type of the session's instants. A worker's copy has UTC, so `run` goes by the types of its call.
    instant: DataType,
    call_name: CallName,
}

/// The name of the one call that a function was made for. It has no bearing on what the function does.
#[derive(Debug)]
struct CallName(Option<String>);

impl PartialEq for CallName {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for CallName {}

impl Hash for CallName {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Function {
    fn coerced(&self, given: &[DataType]) -> Option<Vec<DataType>> {
        let mut types = (self.scalar.coerce)(given)?;
        if given.iter().all(|given| zone_of(given).is_none()) {
            for made in types.iter_mut().filter(|made| zone_of(made).is_some()) {
                *made = self.instant.clone();
            }
        }
        Some(types)
    }

    fn result_type(&self, given: &[DataType], constants: &[Option<&ScalarValue>]) -> Result<DataType> {
        let Some(types) = self.coerced(given) else {
            let names = given.iter().map(type_name).collect::<Vec<_>>();
            match operator_of(self.name()) {
                Some(operator) => {
                    refuse!("there is no operator {}; cast one side", names.join(&format!(" {operator} ")))
                }
                None => {
                    let name = self.name().trim_start_matches(INTERNAL);
                    refuse!("{name} does not take ({}); call it as {}", names.join(", "), self.scalar.usage)
                }
            }
        };
        let result = super::type_by_constants(self.name(), &types, constants).unwrap_or((self.scalar.returns)(&types));
        let makes_instant = zone_of(&result).is_some() && types.iter().all(|given| zone_of(given).is_none());
        Ok(if makes_instant { self.instant.clone() } else { result })
    }
}

/// One operation of a chain such as `a + b - c`.
pub(super) struct Link<'a> {
    pub left: &'a Expr,
    operator: Operator,
    pub right: &'a Expr,
}

/// From the last to the first.
pub(super) fn links_of(chain: &Expr) -> impl Iterator<Item = Link<'_>> {
    std::iter::successors(as_link(chain), |link| as_link(link.left))
}

fn as_link(expr: &Expr) -> Option<Link<'_>> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let [left, right] = &call.args[..] else { return None };
    Some(Link { left, operator: operator_of(call.name())?, right })
}

impl Link<'_> {
    fn name(&self) -> String {
        format!("({} {} {})", self.left.schema_name(), self.operator, self.right.schema_name())
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.scalar.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    /// A rewrite must not rename the column that it is in, so its functions leave no trace.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        if let CallName(Some(name)) = &self.call_name {
            return Ok(name.clone());
        }
        if let (Some(operator), [left, right]) = (operator_of(self.name()), arguments) {
            return Ok(Link { left, operator, right }.name());
        }
        let mut names: Vec<_> = arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
        if [super::CAST.name, super::CANONICAL.name].contains(&self.name()) && !names.is_empty() {
            return Ok(names.swap_remove(0));
        }
        Ok(format!("{}({})", self.name().trim_start_matches(INTERNAL), names.join(",")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Types that do not suit are refused with the result's, since DataFusion would bury an error from here in its own.
    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.coerced(types).unwrap_or_else(|| types.to_vec()))
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.result_type(types, &[])
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        check_planning()?;
        let types: Vec<_> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let nullable = !self.name().starts_with(INTERNAL) || call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Field::new(self.name(), self.result_type(&types, call.scalar_arguments)?, nullable).into())
    }

    fn placement(&self, arguments: &[ExpressionPlacement]) -> ExpressionPlacement {
        super::json::placement(self.name(), arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.scalar.run)(call).map(ColumnarValue::Array)
    }
}
