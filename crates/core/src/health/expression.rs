//! A user's CEL expression over an object as `self`, with a limit to what it may cost.

use std::sync::Arc;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};
use cel::objects::OptionalValue;
use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

use super::cost::Budget;
use crate::text::line;

const LONGEST: usize = 2048;
const DEEPEST: u16 = 24;
/// No expression can spell these names.
const METER: &str = "@meter";
const MATCHES: &str = "@matches";

#[derive(Debug, Clone)]
pub(super) struct Expression(IdedExpr);

/// Each goes on from the name of an expression. The interpreter's own messages may quote the object's values.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("is over its cost limit")]
    TooCostly,
    #[error("reads the field {0}, which is not there yet")]
    MissingField(String),
    #[error("uses the unknown name {0}; the object is `self`")]
    UnknownName(String),
    #[error("gives neither true nor false")]
    NotBoolean,
    #[error("cannot be evaluated on the object as it is now; check the types of the fields that it reads")]
    Other,
}

impl Expression {
    /// The error goes on from the expression's name.
    pub fn compile(source: &str) -> Result<Self, String> {
        compile(source).map(Self)
    }

    pub fn holds(&self, object: &Value) -> Result<bool, Failure> {
        let truth = |value: &cel::Value| if let cel::Value::Bool(truth) = value { Some(*truth) } else { None };
        evaluate_all(&[self], object, truth).pop().unwrap_or(Err(Failure::Other))?.ok_or(Failure::NotBoolean)
    }
}

fn environment() -> Arc<Env> {
    static ENVIRONMENT: std::sync::LazyLock<Arc<Env>> = std::sync::LazyLock::new(|| Arc::new(Env::stdlib()));
    ENVIRONMENT.clone()
}

fn compile(source: &str) -> Result<IdedExpr, String> {
    if source.chars().count() > LONGEST {
        return Err(format!("is longer than {LONGEST} characters"));
    }
    let parse = || {
        let parsed = environment().parser().max_recursion_depth(DEEPEST).enable_optional_syntax(true).parse(source);
        let mut expression = parsed.map_err(|errors| {
            format!("is not valid CEL: {}", line(errors.to_string().lines().next().unwrap_or_default(), 200))
        })?;
        meter(&mut expression, 1 + source.len() as i64 / 16, 0)?;
        Ok(expression)
    };
    contained(parse).unwrap_or_else(|| Err("is not valid CEL".into()))
}

/// The parser and the interpreter recurse with large frames, and may panic. Neither may harm the caller.
fn contained<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    const STACK: usize = 64 << 20;
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work).ok()?.join().ok()
    })
}

/// The interpreter has no cost limit of its own. This routes every variable that is read, and every list that is
/// looped over, through a function that charges for its size. `per_item` is the price of one iteration.
fn meter(expression: &mut IdedExpr, per_item: i64, depth: u16) -> Result<(), String> {
    fn selections(expression: &Expr) -> u16 {
        if let Expr::Select(select) = expression { 1 + selections(&select.operand.expr) } else { 0 }
    }
    if depth + selections(&expression.expr) > 2 * DEEPEST {
        return Err("is nested too deeply".into());
    }
    if let Some(variable) = variable_of(&expression.expr) {
        if !variable.starts_with('@') {
            charge(expression, 1);
        }
        return Ok(());
    }
    let inner: Vec<&mut IdedExpr> = match &mut expression.expr {
        Expr::Select(select) if variable_of(&select.operand.expr).is_some() => Vec::new(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Call(call) => {
            if call.func_name == "matches" {
                call.func_name = MATCHES.into();
                if let Some(text) = call.target.take() {
                    call.args.insert(0, *text);
                }
            }
            let is_namespace = |target: &&mut IdedExpr| matches!(&target.expr, Expr::Ident(name) if name == "optional");
            call.target
                .as_deref_mut()
                .filter(|target| !is_namespace(target))
                .into_iter()
                .chain(&mut call.args)
                .collect()
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Expr::Comprehension(each) => {
            meter(&mut each.iter_range, per_item, depth + 1)?;
            charge(&mut each.iter_range, per_item);
            // `all` and `exists` carry on after an error in their body, but not after one in their condition.
            if !matches!(each.loop_cond.expr, Expr::Literal(_)) {
                charge(&mut each.loop_cond, 1);
            }
            vec![&mut each.loop_step]
        }
        Expr::Struct(_) | Expr::Unspecified => return Err("uses a message type, and there are none".into()),
        Expr::Ident(_) | Expr::Literal(_) => Vec::new(),
    };
    for expression in inner {
        meter(expression, per_item, depth + 1)?;
    }
    Ok(())
}

/// The variable of an expression such as `self.status.phase`. A bare name of a type is none.
fn variable_of(expression: &Expr) -> Option<&str> {
    const TYPES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
    match expression {
        Expr::Ident(name) if !TYPES.contains(&name.as_str()) => Some(name),
        Expr::Select(select) if !select.test => variable_of(&select.operand.expr),
        _ => None,
    }
}

fn charge(expression: &mut IdedExpr, factor: i64) {
    let id = expression.id;
    let factor = IdedExpr { id, expr: Expr::Literal(LiteralValue::Int(factor.into())) };
    let args = vec![std::mem::take(expression), factor];
    *expression = IdedExpr { id, expr: Expr::Call(CallExpr { func_name: METER.into(), target: None, args }) };
}

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => cel::Value::List(Arc::new(items.iter().map(to_cel).collect())),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (name.clone(), to_cel(value)))
            .collect::<std::collections::HashMap<_, _>>()
            .into(),
    }
}

/// There is none for bytes, a type, or a number that JSON lacks. An optional without a value is null.
pub(super) fn to_json(value: &cel::Value) -> Option<Value> {
    Some(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => (*flag).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => i64::try_from(*number).ok()?.into(),
        // The API server gives 2.0 back as 2, and a status that reads back differently is written again.
        cel::Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e18 => (*number as i64).into(),
        cel::Value::Float(number) => serde_json::Number::from_f64(*number)?.into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        cel::Value::Map(map) => {
            let fields = map.map.iter().map(|(name, value)| Some((name.to_string(), to_json(value)?)));
            Value::Object(fields.collect::<Option<_>>()?)
        }
        cel::Value::Opaque(opaque) => {
            opaque.downcast_ref::<OptionalValue>()?.value().map_or(Some(Value::Null), to_json)?
        }
        _ => return None,
    })
}

/// Evaluates each expression within one budget for them all, and has `convert` read its result.
pub(super) fn evaluate_all<T: Send>(
    expressions: &[&Expression],
    object: &Value,
    convert: fn(&cel::Value) -> T,
) -> Vec<Result<T, Failure>> {
    let budget = Arc::new(Budget::default());
    let reading = budget.clone();
    let matching = budget.clone();
    let meter = move |value: cel::Value, factor: i64| reading.read(value, factor);
    let matches = move |text: Arc<String>, pattern: Arc<String>| matching.matches(&text, &pattern);
    let run = || {
        let mut context = Context::with_env(environment());
        context.add_function(METER, meter).ok()?;
        context.add_function(MATCHES, matches).ok()?;
        context.add_variable_from_value("self", to_cel(object));
        let evaluate = |expression: &&Expression| match context.resolve(&expression.0) {
            _ if budget.is_spent() => Err(Failure::TooCostly),
            Ok(value) => Ok(convert(&value)),
            Err(ExecutionError::NoSuchKey(field)) => Err(Failure::MissingField(line(&field, 64))),
            Err(ExecutionError::IndexOutOfBounds(_)) => Err(Failure::MissingField("of an index".into())),
            Err(ExecutionError::UndeclaredReference(name)) => Err(Failure::UnknownName(line(&name, 64))),
            Err(_) => Err(Failure::Other),
        };
        Some(expressions.iter().map(evaluate).collect())
    };
    contained(run).flatten().unwrap_or_else(|| expressions.iter().map(|_| Err(Failure::Other)).collect())
}
