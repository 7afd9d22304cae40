//! Expressions and filters as text: for people to read, and in [`super::sql`] for SQL to read again.

use furldb_codecs::Value;
use furldb_codecs::expression::{JsonOperation, Operation};

use super::expr::{Expr, Form};
use super::filter::{Filter, Node, Test};

/// What differs between the two ways to write them.
pub(crate) trait Spelling {
    fn column(&self, name: &str) -> String;

    /// A constant that something is tested against.
    fn literal(&self, value: &Value) -> String;

    /// A constant that is computed with, whose type therefore counts.
    fn operand(&self, value: &Value) -> String {
        self.literal(value)
    }

    fn list(&self, items: Vec<String>, separator: &str) -> String {
        items.join(separator)
    }

    /// A test of patterns or by a caller's predicate, or an `IN` with no values.
    fn special_test(&self, tested: &Expr, test: &Test) -> String;

    /// A call that is not written as [`Self::expression`] would.
    fn special_call(&self, _: Operation, _arguments: &[Expr]) -> Option<String> {
        None
    }

    fn expression(&self, expr: &Expr) -> String {
        match expr.form() {
            Form::Column(name) => self.column(name),
            Form::Literal(value) => self.operand(value),
            Form::Call(operation, arguments) => {
                self.special_call(*operation, arguments).unwrap_or_else(|| call(self, *operation, arguments))
            }
            Form::Case(branches, otherwise) => {
                let mut text = String::from("CASE");
                for branch in branches {
                    text += &format!(" WHEN {} THEN {}", self.filter(&branch.when), self.expression(&branch.then));
                }
                if *otherwise.form() != Form::Literal(Value::Null) {
                    text += &format!(" ELSE {}", self.expression(otherwise));
                }
                text + " END"
            }
            Form::Condition(condition) => format!("({})", self.filter(condition)),
            Form::LookUp(look_up) => {
                let keys: Vec<_> = look_up.keys.iter().map(|key| self.expression(key)).collect();
                format!("{}[{}].{}", self.column(&look_up.table), keys.join(", "), self.side(&look_up.value))
            }
            Form::TooLarge => "...".into(),
        }
    }

    /// An expression that stands beside an operator.
    fn side(&self, expr: &Expr) -> String {
        let text = self.expression(expr);
        let has_operator = match expr.form() {
            Form::Call(Operation::Json(operation), _) => {
                !matches!(operation, JsonOperation::Type | JsonOperation::SortKey)
            }
            form => matches!(form, Form::Call(Operation::Arithmetic(_) | Operation::Concat, _)),
        };
        if has_operator || text.starts_with('-') { format!("({text})") } else { text }
    }

    fn filter(&self, filter: &Filter) -> String {
        match &filter.node {
            Node::Join { all, parts } if parts.is_empty() => all.to_string(),
            Node::Join { all, parts } => {
                let parts = parts.iter().map(|part| self.filter(part)).collect();
                format!("({})", self.list(parts, if *all { " AND " } else { " OR " }))
            }
            Node::Not(inner) => format!("NOT {}", self.filter(inner)),
            Node::IsTrue(inner) => format!("(({}) IS TRUE)", self.filter(inner)),
            Node::Test(tested, test) => self.test(tested, test),
            Node::TooDeep => "...".into(),
        }
    }

    fn test(&self, tested: &Expr, test: &Test) -> String {
        let (operator, value) = match test {
            Test::IsNull => return format!("{} IS NULL", self.side(tested)),
            Test::In(values) if values.len() > 1 => {
                let values = values.iter().map(|value| self.literal(value)).collect();
                return format!("{} IN ({})", self.side(tested), self.list(values, ", "));
            }
            Test::In(values) if values.len() == 1 => ("=", &values[0]),
            Test::Above { value, or_equal } => (if *or_equal { ">=" } else { ">" }, value),
            Test::Below { value, or_equal } => (if *or_equal { "<=" } else { "<" }, value),
            _ => return self.special_test(tested, test),
        };
        match tested.form() {
            Form::Call(Operation::Compare, sides) if let ([left, right], Value::Int64(0)) = (&sides[..], value) => {
                format!("{} {operator} {}", self.side(left), self.side(right))
            }
            _ => format!("{} {operator} {}", self.side(tested), self.literal(value)),
        }
    }
}

fn call(spelling: &(impl Spelling + ?Sized), operation: Operation, arguments: &[Expr]) -> String {
    let whole = |expr| spelling.expression(expr);
    match (operation, arguments) {
        (Operation::Arithmetic(operator), [left, right]) => {
            format!("{} {operator} {}", spelling.side(left), spelling.side(right))
        }
        (Operation::Concat, [left, right]) => format!("{} || {}", spelling.side(left), spelling.side(right)),
        (Operation::Negate, [number]) => format!("-{}", spelling.side(number)),
        (Operation::Cast(to), [value]) => format!("CAST({} AS {})", whole(value), to.sql_name()),
        (Operation::FitBits(16), [value]) => format!("CAST({} AS SMALLINT)", whole(value)),
        (Operation::FitBits(32), [value]) => format!("CAST({} AS INTEGER)", whole(value)),
        (Operation::Shorten, [value]) => format!("CAST({} AS NUMERIC)", whole(value)),
        (Operation::Part(part), [time]) => format!("extract({} FROM {})", part.name(), whole(time)),
        (Operation::Bucket(grain), [time, zone]) => format!("date_trunc('{grain}', {}, {})", whole(time), whole(zone)),
        (Operation::WallClock, [time, zone]) => format!("timezone({}, {})", whole(zone), whole(time)),
        (Operation::Json(operation), _) if let Some(text) = json_operator(spelling, operation, arguments) => text,
        _ => format!("{}({})", operation.name(), arguments.iter().map(whole).collect::<Vec<_>>().join(", ")),
    }
}

fn json_operator(spelling: &(impl Spelling + ?Sized), operation: JsonOperation, arguments: &[Expr]) -> Option<String> {
    use JsonOperation::{Contains, Get, HasKey, Step, Text};
    let value = arguments.first()?;
    let (operation, sides, arrow) = match (operation, value.form()) {
        (Text, Form::Call(Operation::Json(inner @ (Get | Step)), sides)) => (*inner, &sides[..], ">>"),
        _ => (operation, arguments, ">"),
    };
    // A path reads from left to right, with no brackets.
    let left = match sides.first()?.form() {
        Form::Call(Operation::Json(Get | Step), _) => spelling.expression(&sides[0]),
        _ => spelling.side(&sides[0]),
    };
    Some(match (operation, &sides[1..]) {
        (Get, [key]) => format!("{left} -{arrow} {}", spelling.side(key)),
        (Step, [step]) => format!("{left} #{arrow} ARRAY[{}]", spelling.expression(step)),
        (Text, []) => format!("{left} #>> '{{}}'"),
        (HasKey, [key]) => format!("{left} ? {}", spelling.side(key)),
        (Contains, [part]) => format!("{left} @> {}", spelling.side(part)),
        _ => return None,
    })
}

/// For people to read. A long list is cut short.
pub(crate) struct Plain;

impl Spelling for Plain {
    fn column(&self, name: &str) -> String {
        name.into()
    }

    fn literal(&self, value: &Value) -> String {
        value.to_string()
    }

    fn list(&self, mut items: Vec<String>, separator: &str) -> String {
        const SHOWN: usize = 12;
        let more = items.len().saturating_sub(SHOWN);
        items.truncate(SHOWN);
        items.extend((more > 0).then(|| format!("{more} more")));
        items.join(separator)
    }

    fn special_test(&self, tested: &Expr, test: &Test) -> String {
        let tested = self.side(tested);
        match test {
            Test::StartsWith(prefix) => format!("{tested} starts with {prefix}"),
            Test::Like { pattern, ignore_case } => {
                format!("{tested} {}LIKE {pattern:?}", if *ignore_case { "I" } else { "" })
            }
            Test::Matches(expression) => format!("{tested} ~ {expression:?}"),
            Test::Satisfies(_) => format!("{tested} satisfies a predicate"),
            _ => format!("{tested} IN ()"),
        }
    }
}
