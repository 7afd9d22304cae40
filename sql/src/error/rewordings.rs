//! DataFusion's and Arrow's commonest messages, and what furl says in their place.

/// `from` matches the start of a message. Each `{}` in it takes as little text as it can, or at the end all the rest,
/// and `{0}`, `{1}` ... put that text in the other fields.
pub(super) struct Rewording {
    from: &'static str,
    to: &'static str,
    /// The tokens in the statement that it is about, if any.
    subject: &'static str,
}

const fn reword(from: &'static str, to: &'static str, subject: &'static str) -> Rewording {
    Rewording { from, to, subject }
}

const OPERATOR: &str = "there is no operator {0}; cast one side to the other's type";
const FAULT: &str = "furl cannot run this statement, through a fault of its own; please report it";

#[rustfmt::skip]
const REWORDINGS: &[Rewording] = &[
    // Types
    reword("Cannot coerce arithmetic expression {} to valid types", OPERATOR, OPERAND_TYPES),
    reword("Cannot get result type for {} operation {}: ", "there is no operator {1}; cast one side to a type that has it", OPERAND_TYPES),
    reword("Cannot infer common argument type for comparison operation {}", OPERATOR, OPERAND_TYPES),
    reword("Cannot infer common argument type for logical boolean operation {}", "there is no operator {0}; both sides must be BOOLEAN", OPERAND_TYPES),
    reword("Cannot infer common {} operation {}", "there is no operator {1}; cast one side to a type that has it", OPERAND_TYPES),
    reword("Unary operator 'NOT' requires a boolean expression, got {}", "NOT needs a BOOLEAN, not {0}; write a comparison", "NOT"),
    reword("Unary operator '{}' only supports", "the sign {0} needs a number or an interval; cast the value to one", "{0}"),
    reword("Can not find compatible types to compare {} with [{}]", "IN cannot compare {0} with {1}; cast them to one type", "IN"),
    reword("Failed to coerce types {} in BETWEEN", "BETWEEN cannot compare {0}; cast them to one type", "BETWEEN"),
    reword("Failed to coerce then ({}) and else ({}) to common", "the results of CASE are {0} and {1}; cast them to one type", "CASE"),
    reword("Failed to coerce then ({}) to common", "the results of CASE are {0}; cast them to one type", "CASE"),
    reword("Failed to coerce case ({}) and when ({}) to common", "CASE cannot compare {0} with {1}; cast them to one type", "CASE"),
    reword("WHEN expressions in CASE couldn't be", "WHEN needs a BOOLEAN; write a comparison", "WHEN"),
    reword("There isn't a common type to coerce {} in {} expression", "{1} cannot match {0}; cast both to VARCHAR", "{1}"),
    reword("Incompatible inputs for Union: Previous inputs were of type {}, but got incompatible type {} on", "UNION cannot mix {0} and {1} in a column; cast them to one type", "UNION"),
    reword("Inconsistent data type across values list at {}. Was {} but found {}", "VALUES cannot mix {1} and {2} in a column; cast them to one type", "VALUES"),
    reword("Cannot create filter with non-boolean predicate '{}' returning {}", "a condition must be BOOLEAN, not {1}; write a comparison", "WHERE"),
    reword("Expected {} to be an integer or null, but got {}", "{0} needs a whole number, not {1}", "{0}"),
    reword("Unsupported SQL type {}", "there is no type {0}; the usual ones are BIGINT, DOUBLE, DECIMAL, VARCHAR, BOOLEAN and TIMESTAMP", "{0}"),
    reword("Unsupported CAST from {} to {}", "there is no cast from {0} to {1}", "CAST"),
    reword("Casting from {} to {} not supported", "there is no cast from {0} to {1}", "CAST"),
    reword("Cannot automatically convert {} to {}", "there is no cast from {0} to {1}", ""),
    reword("Cannot access field at argument {}: type {} is not", "a value of type {1} has no fields", ""),
    reword("Failed to coerce arguments to satisfy a call to 'cardinality' function: coercion from {} to the", "ANY and ALL need an array or a subquery, not {0}; write an array as ARRAY['a', 'b']", ""),
    reword("Failed to coerce arguments to satisfy a call to '{}' function: coercion from {} to the", "{0} cannot take ({1}); check their number, or cast them", "{0} ("),
    reword("NYI: Attempting to write an Arrow interval", "Parquet cannot hold an INTERVAL; select its extract(epoch FROM ...), or cast it to VARCHAR", ""),
    reword("Cannot merge sorted runs", "one group needs more than the memory limit; raise furl.memory_limit", ""),
    // Values
    reword("Divide by zero error", "division by zero; to get NULL instead, divide by nullif(x, 0)", ""),
    reword("Cannot cast string '{}' to value of {} type", "'{0}' is not a valid {1}; to get NULL instead, use try_cast", "'{0}'"),
    reword("Cannot cast value '{}' to value of {} type", "'{0}' is not a valid {1}; to get NULL instead, use try_cast", "'{0}'"),
    reword("Can't cast value {} to type {}", "{0} is out of range for {1}; cast it to a wider type", ""),
    reword("{} is too {} to store in a {} of precision {}. M", "{0} does not fit a DECIMAL of {3} digits; cast it to one with more", ""),
    reword("Arithmetic overflow: Overflow happened on: {}", "{0} is out of range; cast it to a wider type", ""),
    reword("Arithmetic overflow: {}", "a result is out of range; cast it to a wider type", ""),
    reword("Signed integer overflow in {}", "{0} is out of range for BIGINT", ""),
    reword("Error parsing timestamp from '{}': ", "'{0}' is not a time; write one such as '2024-05-06 12:30:00'", "'{0}'"),
    reword("Invalid input syntax for type interval: \"{}\"", "'{0}' is not an interval; write one such as '1 day 12 hours'", "'{0}'"),
    reword("{}failed to find time zone `{}`", "there is no time zone '{1}'; write a name such as 'Europe/Oslo'", "'{1}'"),
    reword("Date part '{}' not supported", "a time has no part {0}; write one such as year, day, hour or epoch", "{0}"),
    reword("{}regex parse error:{}\nerror: {}", "the regular expression is not valid: {2}", ""),
    reword("Regular expression did not compile: {}", "the regular expression is not valid", ""),
    reword("Scalar subquery returned more than one row", "a subquery that is used as a value has more than one row; aggregate it or add LIMIT 1", ""),
    reword("Placeholder '{}' was not provided", "the parameter {0} has no value; write the value in its place", "{0}"),
    // Clauses
    reword("Column in {} must be in GROUP BY or an aggregate function: {}column \"{}\" must appear", "{0} uses {2}, which is not grouped; add it to GROUP BY or put it in an aggregate", "{2}"),
    reword("HAVING clause references: ", "HAVING needs groups; add GROUP BY, or use WHERE", "HAVING"),
    reword("Cannot find column with position {} in SELECT clause. Valid columns: {}", "there is no column {0} to group by; write a number from {1}", "{0}"),
    reword("Order by column out of bounds, specified: {}, max: {}", "there is no column {0} to sort by; write a number from 1 to {1}", "{0}"),
    reword("Order by index starts at 1", "there is no column 0 to sort by; the first is 1", "0"),
    reword("For SELECT DISTINCT, ORDER BY expressions {} must appear", "SELECT DISTINCT can only sort by its own columns; select {0} too", "ORDER BY"),
    reword("Aggregate functions are not allowed in the WHERE clause", "WHERE cannot have an aggregate; use HAVING", "WHERE"),
    reword("Aggregate function calls cannot be nested", "an aggregate cannot stand inside another; compute the inner one in a subquery", NESTED_CALL),
    reword("Physical plan does not support logical expression WindowFunction", "a window function can only stand in SELECT or ORDER BY; compute it in a subquery", "OVER"),
    reword("Physical plan does not support logical expression AggregateFunction", "an aggregate can only stand in SELECT, HAVING or ORDER BY; compute it in a subquery", ""),
    reword("Physical plan does not support logical expression Wildcard", "* is not a value; name a column", "*"),
    reword("Physical plan does not support logical expression {}ubquery", "a subquery of this form cannot stand here; write it as a join", "( SELECT"),
    reword("Too many columns! The subquery should only return one column", "this subquery must have one column; select only one", "( SELECT"),
    reword("{} queries have different number of columns", "the two sides of {0} have different numbers of columns; select as many on each", "{0}"),
    reword("Inconsistent data length across values list: got {} values in row {} but expected {}", "a row of VALUES has {0} values; give it {2}", "VALUES"),
    reword("Source table contains {} columns but only {} names", "an alias names {1} columns of a table that has {0}; name each once", ""),
    reword("Projections require unique expression names", "two wildcards select the same column; name the columns instead", "*"),
    reword("Windows require unique expression names", "two window functions here cannot be told apart; compute one in a subquery", "OVER"),
    reword("WITH query name {} specified more than once", "two WITH queries are named {0}; rename one", ""),
    reword("The window {} is not defined", "there is no window {0}; define it with WINDOW {0} AS (...)", "{0}"),
    reword("Invalid qualifier {}", "FROM has no table {0}; add it there, or use the table's alias", "{0} ."),
    reword("table function '{}' not found", "there is no table function {0}", "{0} ("),
    reword("Substring without for/from is not valid", "substr needs a start; write substr(text, start [, length])", "substr ("),
    reword("LIMIT must be >= 0", "LIMIT cannot be negative; leave it out to get all rows", "LIMIT"),
    // Syntax that has no meaning here
    reword("Unsupported SQL statement: {} ", "furl has no such {0} statement", "{0}"),
    reword("Unsupported ast node", "this syntax is not supported", ""),
    reword("Binary operator '{}' is not supported", "this operator is not supported for these types", ""),
    reword("{}not supported by ExprPlanner", "this syntax is not supported", ""),
    // Faults, whose own words are the error's source
    reword("Internal error: ", FAULT, ""),
    reword("Assertion failed: ", FAULT, ""),
    reword("Physical plan does not support", FAULT, ""),
    reword("Plan: [", FAULT, ""),
    reword("Expects PARTITION BY expression to be ordered", FAULT, ""),
    reword("column types must match schema types", FAULT, ""),
];

/// The subject of a message that ends in two types and the operator between them.
const OPERAND_TYPES: &str = "<operator>";
/// The subject of a message that quotes a call, and then the call around it.
const NESTED_CALL: &str = "<outer call>";

pub(super) struct Reworded {
    pub text: String,
    pub subject: String,
}

pub(super) fn fault() -> Reworded {
    Reworded { text: FAULT.into(), subject: String::new() }
}

/// What one of furl's own messages is about: what it says there is none of, or else the call that its first word may be.
pub(super) fn subject_of(message: &str) -> String {
    if message.starts_with("there is no cast from") {
        return "CAST".into();
    }
    if let Some(parts) = parts_of("{} has no column {} ", message) {
        return parts[1].into();
    }
    match parts_of("there is no {} {};", message).as_deref() {
        Some(["operator", operation]) => {
            let is_operator = |word: &&str| !word.contains(char::is_alphanumeric) || ["AND", "OR"].contains(word);
            operation.split(' ').find(is_operator).unwrap_or_default().into()
        }
        Some([_, name]) => (*name).into(),
        _ => format!("{} (", message.split(' ').next().unwrap_or_default()),
    }
}

pub(super) fn find(message: &str) -> Option<Reworded> {
    REWORDINGS.iter().find_map(|rewording| {
        let parts = parts_of(rewording.from, message)?;
        let subject = match rewording.subject {
            OPERAND_TYPES => operator_in(parts.last()?),
            NESTED_CALL => format!("{} (", parts_of("{}nested inside '{}(", message)?[1]),
            other => filled(other, &parts),
        };
        Some(Reworded { text: filled(rewording.to, &parts), subject })
    })
}

/// What the `{}`s of `template` stand for, if it matches the start of `message`.
pub(super) fn parts_of<'a>(template: &str, message: &'a str) -> Option<Vec<&'a str>> {
    let mut literals = template.split("{}");
    let mut rest = message.strip_prefix(literals.next()?)?;
    let mut parts = Vec::new();
    for literal in literals {
        let part;
        (part, rest) = if literal.is_empty() { (rest, "") } else { rest.split_once(literal)? };
        parts.push(part);
    }
    Some(parts)
}

fn filled(template: &str, parts: &[&str]) -> String {
    let mut pieces = template.split(['{', '}']);
    let mut text = String::from(pieces.next().unwrap_or_default());
    while let (Some(place), Some(after)) = (pieces.next(), pieces.next()) {
        text.extend(place.parse().ok().and_then(|place: usize| parts.get(place).copied()));
        text += after;
    }
    text
}

/// The `+` of `Decimal128(8, 2) + Boolean`: the words that are neither a type's name nor in its brackets.
fn operator_in(operation: &str) -> String {
    let is_operator = |word: &&str| !word.contains(|letter: char| letter.is_lowercase() || "(),".contains(letter));
    operation.split(' ').filter(is_operator).collect::<Vec<_>>().join(" ")
}
