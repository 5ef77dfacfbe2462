//! The values that identify a list's items.

use std::{cmp::Ordering, fmt};

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::json::{Json, quote};

/// A JSON value that sorts as the API server sorts it: by type in the order below, then by value.
/// So port `80` comes before `443`, which as text it would not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Literal {
    Number(Number),
    Text(String),
    Bool(bool),
    List(Vec<Literal>),
    /// Sorted by key.
    Map(Vec<(String, Literal)>),
    Null,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Number(serde_json::Number);

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        let rounded = |number: &Self| number.0.as_f64().unwrap_or_default();
        // Large integers can round to the same float.
        rounded(self).total_cmp(&rounded(other)).then_with(|| self.0.as_i128().cmp(&other.0.as_i128()))
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Literal {
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str::<Value>(json).ok().map(Self::from)
    }

    /// What nests too deeply to be parsed is told apart by its text.
    pub fn of(json: Json<'_>) -> Self {
        Self::parse(json.raw()).unwrap_or_else(|| Self::Text(json.raw().into()))
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl From<Value> for Literal {
    fn from(value: Value) -> Self {
        match value {
            Value::Number(number) => Self::Number(Number(number)),
            Value::String(text) => Self::Text(text),
            Value::Bool(flag) => Self::Bool(flag),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Value::Object(members) => {
                let mut members: Vec<_> = members.into_iter().map(|(key, value)| (key, value.into())).collect();
                members.sort();
                Self::Map(members)
            }
            Value::Null => Self::Null,
        }
    }
}

impl Serialize for Literal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) => number.0.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Bool(flag) => flag.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(members) => serializer.collect_map(members.iter().map(|(key, value)| (key, value))),
            Self::Null => serializer.serialize_unit(),
        }
    }
}

/// As JSON.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.0.fmt(f),
            Self::Text(text) => f.write_str(&quote(text)),
            Self::Bool(flag) => flag.fmt(f),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(",")),
            Self::Map(members) => {
                let members: Vec<String> =
                    members.iter().map(|(key, value)| format!("{}:{value}", quote(key))).collect();
                write!(f, "{{{}}}", members.join(","))
            }
            Self::Null => f.write_str("null"),
        }
    }
}
