//! Prints layers and cases as the Rust that makes them.

use core::any::type_name;
use core::fmt::{self, Debug};
use std::format;
use std::string::String;
use std::vec::Vec;

use crate::Padding;

/// The name of each field, and its expression.
pub type Fields = Vec<(&'static str, String)>;

/// Lists fields of a struct, each with the function that gives its expression.
macro_rules! fields {
    ($of:expr => $($field:ident: $expression:expr),* $(,)?) => {
        std::vec![$((stringify!($field), $expression(&$of.$field))),*]
    };
}

pub(super) use fields;

/// Writes `name { fields, ..base }`, without the fields that `base` has as they are.
pub fn write(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    [fields, of_base]: [Fields; 2],
    base: fmt::Arguments<'_>,
) -> fmt::Result {
    if fields == of_base {
        return write!(f, "{base}");
    }
    let [gap, end] = if f.alternate() { ["\n    ", "\n"] } else { [" "; 2] };
    write!(f, "{name} {{")?;
    for (field, expression) in fields.iter().filter(|field| !of_base.contains(field)) {
        write!(f, "{gap}{field}: {expression},")?;
    }
    write!(f, "{gap}..{base}{end}}}")
}

pub fn plain(value: &dyn Debug) -> String {
    format!("{value:?}")
}

pub fn list(values: &dyn Debug) -> String {
    format!("vec!{values:?}")
}

pub fn named_padding(padding: &Option<Padding<'_>>) -> String {
    padding.map_or("None".into(), |name| format!("Some(Padding::{name:?})"))
}

/// For what holds numbers of type `T`, which need not be finite.
pub fn numbers<T>(value: &dyn Debug) -> String {
    let name = type_name::<T>().rsplit("::").next().unwrap_or_default();
    plain(value)
        .replace("NaN", &format!("{name}::NAN"))
        .replace("inf", &format!("{name}::INFINITY"))
}

pub fn tensor<T>(values: &dyn Debug) -> String {
    format!("vec!{}", numbers::<T>(values))
}
